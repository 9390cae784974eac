"""A job made ready to evaluate: its users, its model, its cells and its shards."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import pyarrow as pa

from distfair import __version__
from distfair.cells import Cell
from distfair.data.dataset import Dataset
from distfair.data.population import populate
from distfair.engine.inputs import Plan
from distfair.engine.sources import GivenScores
from distfair.execution.worker import Setup, Task
from distfair.job.schema import Job
from distfair.models import obtain
from distfair.models.model import traits
from distfair.models.obtain import ReadyModel
from distfair.planning import cost
from distfair.planning.columns import metrics_of as columns
from distfair.planning.plan import check_settings, code_digest, make_plan
from distfair.runs.record import Definitions
from distfair.storage.digests import digest


def metrics_of(job: Job) -> tuple[str, ...]:
    return columns(job)[0]


def read_inputs(job: Job) -> tuple[Dataset, ReadyModel | None]:
    model = obtain.load(job) if job.model.path else None
    check_settings(job, model.scorer.traits if model else traits(job.model))
    dataset = Dataset(job)
    return dataset, obtain.of_scores(dataset) if dataset.scores else model


class Evaluation:
    def __init__(self, dataset: Dataset, model: ReadyModel) -> None:
        self.job, self.facts, self.model = dataset.job, dataset.facts, model
        self.population = populate(dataset, model.items, model.label)
        self.segments, self.membership = self.population.segments()
        self.source, scores = model.scorer or GivenScores(), self.population.everyone.scores
        self.most = len(model.items) if scores is None else int(scores.sizes.max())
        self.baseline_setup = self.setup_for([])

    def plan(self, **options: object) -> Plan:
        people = self.population
        return make_plan(self.job, self.source, people.catalogue, lambda n: people.everyone[:n], self.most, **options)

    def setup_for(self, cells: Iterable[Cell]) -> Setup:
        return Setup(self.plan(cells=list(cells)), self.source, self.population.catalogue)

    def sweep(self) -> list[Cell]:
        plan = self.plan()
        self.automatic = list(plan.automatic)
        return list(plan.cells)

    @property
    def definitions(self) -> Definitions:
        given = self.job.evaluate.model_dump(include={"rounds", "candidates", "patience"}) | {"k": self.job.evaluate.k}
        given |= self.job.data.model_dump(include={"min_rating", "truth_share"})
        return Definitions(**given, relevance=self.baseline_setup.plan.relevance)

    @cached_property
    def hashes(self) -> dict[str, str]:
        job, people = self.job, self.population
        data = digest(people.users, people.everyone, people.items, people.catalogue, people.providers)
        plugins = code_digest(job)
        settings = job.model_dump(mode="json", include={"seed", "evaluate", "sweep"}), job.cluster.shard_users
        model = self.model.digest or digest(people.everyone.scores)
        return {"data": data, "model": model, "evaluation": digest(__version__, data, model, settings, plugins)}

    def shard_spans(self, setup: Setup) -> list[slice]:
        users = len(self.population.users)
        size = self.job.cluster.shard_users or cost.shard_users(setup.plan, setup.model, len(setup.catalogue), users)
        return [slice(first, first + size) for first in range(0, users, size)]

    def tasks(self, spans: list[slice], numbers: Iterable[int]) -> Iterator[Task]:
        labels = self.population.users.select("user", "class", *self.population.attributes)
        for number in numbers:
            span = spans[number]
            table = pa.table({column.name: pa.array(column.to_list(), pa.string()) for column in labels[span]})
            yield Task(number, self.population.everyone[span], table, self.membership[span])

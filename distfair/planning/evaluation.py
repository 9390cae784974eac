"""A job made ready to evaluate: its users, its model, its cells and its shards."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa

from distfair import __version__, components
from distfair.cells import BASELINE, Cell
from distfair.data.dataset import Dataset
from distfair.data.population import RESERVED, populate
from distfair.engine.autoencoder import Autoencoder
from distfair.engine.inputs import Plan
from distfair.errors import InputError
from distfair.execution.threads import repeatable_arithmetic
from distfair.execution.worker import Setup, Task
from distfair.job import limits
from distfair.job.schema import Job
from distfair.models import obtain
from distfair.models.obtain import ReadyModel
from distfair.planning import cost, grids
from distfair.planning.cells import cells_of, settings_of
from distfair.runs.record import Definitions
from distfair.storage.digests import digest

# The order of columns. A metric that is not named here follows them.
FIRST_METRICS = ("ndcg", "recall", "ndcg_quality", "unfairness", "apcr", "providers_per_list")


def metrics_of(job: Job) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([*FIRST_METRICS, *components.built_in("metrics"), *job.evaluate.metrics]))
    columns = [components.short_name(name) for name in names]
    for name, column in zip(names, columns, strict=True):
        if components.load("metrics", name).BETTER not in ("higher", "lower"):
            raise InputError(f'{name}: BETTER must be "higher" or "lower".')
        if "." in name and (column in {"user", *RESERVED} or columns.count(column) > 1):
            raise InputError(f"evaluate.metrics: {name} would take the column {column}, which is in use. Rename it.")
    return names


def read_inputs(job: Job) -> tuple[Dataset, ReadyModel | None]:
    """All that can be checked without training. The model is None if it is still to be trained."""
    model = obtain.load(job) if job.model.path else None
    metrics_of(job)
    settings_of(
        job, isinstance(model.scorer, Autoencoder) if model else not job.model.scores and job.model.kind == "mult-vae"
    )
    dataset = Dataset(job)
    return dataset, obtain.of_scores(dataset) if dataset.scores else model


def plan_of(job: Job, items: int, latent: bool) -> Plan:
    """With the baseline as its only cell."""
    evaluate = job.evaluate
    candidates = items if evaluate.candidates == "all" else min(evaluate.candidates, items)
    relevance = evaluate.relevance or ("softmax" if latent else "minmax")
    settings = evaluate.k, evaluate.rounds, candidates, evaluate.patience, relevance, evaluate.exposure
    return Plan((BASELINE,), metrics_of(job), *settings)


def check_size(plan: Plan, items: int) -> None:
    cells = len(plan.cells)
    for what, size, limit, remedy in [
        ("cells", cells, limits.CELLS, "Use coarser grids"),
        ("cells × candidates", cells * plan.candidates, limits.CELLS_TIMES_CANDIDATES, "Use fewer of either"),
        ("cells × items", cells * items * plan.exposure, limits.CELLS_TIMES_ITEMS, "Set evaluate.exposure to false"),
    ]:
        if size > limit:
            raise InputError(f"sweep: {what} is {size:,}, above the limit of {limit:,}. {remedy}.")


class Evaluation:
    def __init__(self, dataset: Dataset, model: ReadyModel) -> None:
        self.job, self.facts, self.model = dataset.job, dataset.facts, model
        self.population = populate(dataset, model.items, model.label)
        self.latent = isinstance(model.scorer, Autoencoder)
        self.segments, self.membership = self.population.segments()
        plan = plan_of(self.job, len(model.items), self.latent)
        if self.population.everyone.scores is not None:
            # No user has more candidates than scores.
            plan = replace(plan, candidates=min(plan.candidates, int(self.population.everyone.scores.sizes.max())))
        self.baseline_setup = Setup(plan, model.scorer, self.population.catalogue)

    def setup_for(self, cells: Iterable[Cell]) -> Setup:
        plan = replace(self.baseline_setup.plan, cells=tuple(cells))
        check_size(plan, len(self.model.items))
        return replace(self.baseline_setup, plan=plan)

    def sweep(self) -> list[Cell]:
        with repeatable_arithmetic("cpu"):
            return cells_of(
                self.job, self.latent, partial(grids.automatic, self.baseline_setup, self.population.everyone)
            )

    @property
    def automatic(self) -> list[str]:
        return [each.kind for family in settings_of(self.job, self.latent) for each in family if each.grid == "auto"]

    @property
    def definitions(self) -> Definitions:
        given = self.job.evaluate.model_dump(include={"k", "rounds", "candidates", "patience"})
        given |= self.job.data.model_dump(include={"min_rating", "truth_share"})
        return Definitions(**given, relevance=self.baseline_setup.plan.relevance)

    @cached_property
    def hashes(self) -> dict[str, str]:
        job, people = self.job, self.population
        data = digest(people.users, people.everyone, people.items, people.catalogue, people.providers)
        named = [*job.evaluate.metrics, *(each.kind for family in settings_of(job, self.latent) for each in family)]
        plugins = [inspect.getsource(components.module_named(name)) for name in named if "." in name]
        settings = job.model_dump(include={"seed", "evaluate", "sweep"}), job.cluster.shard_users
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

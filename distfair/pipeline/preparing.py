"""From a job to its models, as far as they need no training, and to the data that each is evaluated on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from distfair.analysis import across_lists
from distfair.cells import CELL_COLUMNS, Cell
from distfair.data.datasets import Dataset, dataset_for
from distfair.data.inputs import Call, Inputs, ModelInputs, read_inputs
from distfair.engine.sources import GivenScores, Traits
from distfair.execution.session import Session
from distfair.gate import series
from distfair.job.schema import Job
from distfair.models.facts import ModelFacts
from distfair.models.model import Model, load_model, traits
from distfair.planning.plan import check_settings
from distfair.statistics.segments import Segments
from distfair.storage.redaction import redact_uri
from distfair.tracking import store

# An attribute cannot take the name of a column of the results.
OWN_COLUMNS = ("class", "history", "interactions", "tau", "fold", *CELL_COLUMNS)


@dataclass(frozen=True)
class Prepared:
    job: Job  # with this model alone
    inputs: Inputs
    model: Model | None  # None while it is still to be trained
    dataset: Dataset
    segments: Segments

    @property
    def traits(self) -> Traits:
        if self.model:
            return self.model.source.traits
        facts = self.dataset.facts
        return traits(self.job.model, len(self.inputs.training_items), facts.users, facts.interactions)


@contextmanager
def prepared_for(
    job: Job, session: Session, runs: str | None, call: Call, cells: Sequence[Cell] | None = None
) -> Iterator[dict[str, Prepared]]:
    """By the model's name. The prepared data last as long as the block."""
    jobs = job.by_model()
    models = {name: _load(each, session) for name, each in jobs.items()}
    metrics = [metric for name, model in models.items() for metric in _check(jobs[name], model, cells)]
    series.check(job, [*metrics, *across_lists.METRICS])
    session.warm_up(imports=["distfair.pipeline.shard_stage", "distfair.data.selection"])
    # A night that lost most of its lists is for the gate to judge.
    data = job.data.model_copy(update={"unlisted": "miss"}) if job.gate and not job.data.unlisted else job.data
    described = {name: _inputs_of(jobs[name], model) for name, model in models.items()}
    sample = None if job.evaluate.users == "all" else job.evaluate.users
    with read_inputs(data, job.seed, described, session, runs, call) as inputs:
        prepared = {}
        for name, model in models.items():
            dataset = dataset_for(inputs, name, sample, {*OWN_COLUMNS, *metrics})
            dataset.facts.notes += _gain_notes(job, inputs)
            min_size = data.users.min_size if data.users else 1
            segments = Segments(dataset.users_by_history_size, dataset.users_by_value, min_size)
            prepared[name] = Prepared(jobs[name], inputs, model, dataset, segments)
        yield prepared


def _gain_notes(job: Job, inputs: Inputs) -> Iterator[str]:
    sources = [inputs.tables[name] for name in ("truth", "interactions", "lists") if name in inputs.tables]
    if job.evaluate.gain != "binary" and sources and not any("rating" in each.table.columns for each in sources):
        yield f"{sources[0].label} has no ratings, so each hit has gain 1. Name them with `columns: {{rating: NAME}}`."


def _load(job: Job, session: Session) -> Model | None:
    if job.data.served and not job.model.scores:
        path = job.data.served.path
        label = redact_uri(path) if isinstance(path, str) else "the lists frame"
        return Model(ModelFacts(kind="served lists", origin="scores", location=label), None, GivenScores(), "", label)
    if job.model.in_mlflow:
        return load_model(job.model, store.download(job, str(job.model.path), session.temporary_folder()))
    return load_model(job.model)


def _check(job: Job, model: Model | None, cells: Sequence[Cell] | None) -> list[str]:
    return check_settings(job, model.source.traits if model else traits(job.model), cells=cells)


def _inputs_of(job: Job, model: Model | None) -> ModelInputs:
    if model is None:
        return ModelInputs("the training data", trained=True)
    return ModelInputs(model.label, job.model.scores, model.user_vectors, model.items)

"""Train a model, or reuse it, on a worker."""

from collections.abc import Callable
from typing import Any

from distfair.data.facts import DataFacts
from distfair.data.gathering import TrainingSet
from distfair.data.inputs import Call, Inputs
from distfair.execution.session import Session, session_for
from distfair.execution.stage import Stage, WorkerContext
from distfair.job.schema import Job
from distfair.models.model import Model, find_model, fit_model, keep_model
from distfair.pipeline.preparing import prepared_for
from distfair.storage.folder import Folder


def train(job: Job, inputs: Inputs, session: Session, out: Folder | None = None) -> Model:
    [(_, model)] = session.map(_Train(job, TrainingSet.of(inputs), out), [0])
    return model


def train_alone(job: Job, out: Folder | None) -> tuple[DataFacts, Model]:
    job = job.model_copy(update={"gate": None})
    with session_for(job.cluster) as session, prepared_for(job, session, job.runs_folder, Call(), []) as prepared:
        return prepared[""].dataset.facts, train(job, prepared[""].inputs, session, out)


class _Train(Stage[int, Model]):
    whole_node = True

    def __init__(self, job: Job, data: TrainingSet, out: Folder | None) -> None:
        self.config, self.seed, self.data = job.model, job.seed, data
        self.models, self.out = Folder(job.runs_folder) / "models", out

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"data": None} if self.reads() is None else {})

    def reads(self) -> list[str] | None:
        tables = self.data.buckets.reads()
        return tables and [*tables, *self.writes()]

    def writes(self) -> list[str]:
        return [(self.out or self.models).absolute]

    def load(self, task: int) -> Any:
        data = self.data.gather()
        return data, find_model(data, self.config, self.seed, self.models, self.out)

    def start(self, worker: WorkerContext) -> Callable[[Any], Any]:
        return lambda loaded: fit_model(loaded[0], self.config, self.seed, worker.device, loaded[1])

    def save(self, task: int, output: Any) -> Model:
        return keep_model(output)

    def describe(self, task: int) -> str:
        return f"training {self.config.kind}"

"""A stage: one step of a run, done for each of many tasks, wherever the session runs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class WorkerContext:
    """What a stage knows of the worker that runs it."""

    device: str = "cpu"
    gpu_share: float = 1.0  # of the GPU's memory
    cache: dict[Any, Any] = field(default_factory=dict)  # lasts as long as the worker


class Stage[Task, Result]:
    """Each task is loaded, computed and saved. The stage is pickled, and sent once to each worker.

    A task may be tried again after a failure, and two copies of it may run at once. One result counts.
    An InputError or a RunError stops the run at once.
    """

    label = ""  # of the progress bar; empty for none
    uses_gpu = False  # if not, the worker's device is "cpu"
    whole_node = False  # a task takes all of a node's cores, and a GPU if there is one
    # Exact and free of order. If a stage has it, workers merge their results, and the driver sees few.
    combine: Callable[[Result, Result], Result] | None = None

    def reads(self) -> list[str] | None:
        """The files or folders that `load` opens, or None if it needs the driver's memory.

        `load` runs on the driver for a worker that cannot reach them. A stage that returns None should leave
        that memory out of its pickle.
        """
        return []

    def writes(self) -> list[str] | None:
        """The folders that `save` writes in, or None if it must run on the driver."""
        return []

    def load(self, task: Task) -> Any:
        return task

    def start(self, worker: WorkerContext) -> Callable[[Any], Any]:
        """Called once on each worker. Returns the computation, which several threads may call at once."""
        raise NotImplementedError

    def save(self, task: Task, output: Any) -> Result:
        """Must be idempotent, and write each file whole or not at all."""
        return output

    def describe(self, task: Task) -> str:
        """Names a task in an error. Errors reach logs and MLflow, so never with a user's id."""
        return f"a task of {self.label or type(self).__name__}"


def wants_gpu(stage: Stage) -> bool:
    return stage.uses_gpu or stage.whole_node

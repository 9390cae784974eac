"""What the stages of the fit share: the users, and how a worker turns some of them into batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from distfair.cells import Cell
from distfair.engine.batches import Batch
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.sources import CandidateSource
from distfair.execution.stage import Stage, WorkerContext
from distfair.prices.reach import Reach


class Shards(Protocol):
    """All evaluated users, in a stable random order."""

    @property
    def users(self) -> int: ...

    @property
    def locations(self) -> list[str] | None:
        """What a worker must reach to load them. None if they are in the driver's memory."""

    def load(self, span: slice) -> Shard: ...


@dataclass(frozen=True)
class Scoring:
    """How to find users' candidates."""

    plan: Plan
    source: CandidateSource
    catalogue: Catalogue
    reach: Reach | None = None

    @property
    def width(self) -> int:
        return self.plan.candidates + (self.reach.count if self.reach else 0)

    def core_seconds(self, users: int) -> float:
        return users * (self.source.traits.seconds_per_user * (2 if self.reach else 1) + 4e-8 * self.width)

    def evaluator(self, worker: WorkerContext) -> Evaluator:
        return Evaluator(self.plan, self.source, self.catalogue, worker.device, worker.gpu_share)

    def batches(self, evaluator: Evaluator, shard: Shard) -> Iterator[Batch]:
        for batch in evaluator.batches(shard):
            yield batch.widened(self.reach(batch.users, batch.catalogue_scores())) if self.reach else batch

    def under(self, noise: Cell, rounds: int = 1) -> "Scoring":
        """With a plan that only draws these rounds."""
        return replace(self, plan=self.plan.with_cells([noise], metrics=(), rounds=rounds))


class UserStage[Result](Stage[range, Result]):
    """A stage whose tasks are ranges of users."""

    uses_gpu = True

    def __init__(self, scoring: Scoring, shards: Shards) -> None:
        self.scoring, self.shards, self.locations = scoring, shards, shards.locations

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) if self.locations is not None else vars(self) | {"shards": None}

    def reads(self) -> list[str] | None:
        return self.locations

    def load(self, task: range) -> tuple[range, Shard]:
        return task, self.shards.load(slice(task.start, task.stop))

    def describe(self, task: range) -> str:
        return f"the prices of users {task.start:,} to {task.stop:,}"


def cut(users: range, size: int) -> list[range]:
    return [users[first : first + size] for first in range(0, len(users), size)]

"""Evaluate shards: each worker loads its users, measures them, writes their rows and returns exact sums."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from distfair.analysis.groups import GroupCounter
from distfair.compute.hashing import mix
from distfair.data.shards import Shards
from distfair.engine.evaluator import Evaluator
from distfair.engine.gpu_check import check_against_cpu
from distfair.engine.inputs import Shard
from distfair.engine.moments import moments
from distfair.execution.stage import Stage, WorkerContext
from distfair.runs.progress import Progress, shard_file
from distfair.runs.totals import Totals
from distfair.statistics.segments import FOLDS, Segments
from distfair.storage.digests import digest
from distfair.storage.folder import Folder
from distfair.storage.parquet import cell_table, product, to_parquet

if TYPE_CHECKING:
    from distfair.pipeline.evaluation import Evaluation

CHECKED_USERS = 32


@dataclass(frozen=True)
class Population:
    """The evaluated users, with their classes and segments."""

    shards: Shards
    segments: Segments

    def rows(self, span: slice) -> pl.DataFrame:
        """user, class, attributes, history, interactions, tau and fold."""
        users, attributes = self.shards.describe(span)
        history, fold = users["history"], (mix(users["key"].to_numpy()) & np.uint64(1)).astype(np.int64)
        labels = self.segments.label(history.to_numpy(), attributes)
        own = (
            history,
            (history + users["truth"]).alias("interactions"),
            users["tau"],
            pl.Series("fold", FOLDS).gather(fold),
        )
        return pl.DataFrame([users["user"], *labels, *own])

    def labels(self, span: slice) -> tuple[pl.DataFrame, np.ndarray]:
        """user, class and attributes; and the rows of the sums that each user adds to."""
        rows = self.rows(span)
        labels = rows.select("user", "class", *self.shards.attributes)
        return labels, self.segments.membership(labels, (rows["fold"] == FOLDS[1]).to_numpy())


class ShardStage[Result](Stage[int, Result]):
    """A pass of the engine over the users. Tasks are the shards' numbers, and subclasses define `compute`."""

    uses_gpu = True

    def __init__(self, evaluation: "Evaluation", shard_users: int | None = None) -> None:
        self.plan, self.source, self.catalogue = evaluation.plan, evaluation.model.source, evaluation.dataset.catalogue
        self.population = Population(evaluation.dataset.shards, evaluation.segments)
        self.locations, self.users = evaluation.dataset.shards.locations, evaluation.dataset.shards.users
        self.shard_users = shard_users or evaluation.shard_users
        self.checked = evaluation.dataset.shards.first(CHECKED_USERS) if evaluation.session.device() == "cuda" else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"population": None} if self.locations is None else {})

    @property
    def tasks(self) -> range:
        return range(-(-self.users // self.shard_users))

    def span(self, task: int) -> slice:
        return slice(task * self.shard_users, min((task + 1) * self.shard_users, self.users))

    def reads(self) -> list[str] | None:
        return self.locations

    def start(self, worker: WorkerContext) -> Callable[[Any], Any]:
        evaluator = Evaluator(self.plan, self.source, self.catalogue, worker.device, worker.gpu_share)
        if worker.device == "cuda" and self.checked is not None:
            check_against_cpu(evaluator, self.source, self.catalogue, self.checked)
        return lambda loaded: self.compute(evaluator, loaded)

    def compute(self, evaluator: Evaluator, loaded: Any) -> Any:
        raise NotImplementedError

    def describe(self, task: int) -> str:
        return f"shard {task} ({self.span(task).stop - self.span(task).start:,} users)"


class Loaded(NamedTuple):
    number: int
    shard: Shard
    labels: pl.DataFrame
    membership: np.ndarray


class _Measuring[Result](ShardStage[Result]):
    def __init__(self, evaluation: "Evaluation") -> None:
        super().__init__(evaluation)
        owned, self.sum_rows = evaluation.dataset.ownership, evaluation.segments.count
        self.groups = owned.groups if self.plan.exposure and len(owned.names) else None

    def load(self, task: int) -> Loaded:
        return Loaded(task, self.population.shards.load(self.span(task)), *self.population.labels(self.span(task)))

    def measure(self, evaluator: Evaluator, loaded: Loaded) -> tuple[np.ndarray, Totals]:
        counters = (
            [] if self.groups is None else [GroupCounter(self.plan, self.catalogue, self.groups, evaluator.device)]
        )
        values, exposure = evaluator.measure(loaded.shard, counters)
        groups = counters[0].result() if counters else None
        return values, Totals.of_shard(moments(values, loaded.membership), self.sum_rows, exposure, groups)


class MeasureInMemory(_Measuring[tuple[pl.DataFrame, Totals]]):
    """For a plan of one cell, whose rows the caller wants as a frame."""

    def compute(self, evaluator: Evaluator, loaded: Loaded) -> tuple[pl.DataFrame, Totals]:
        values, totals = self.measure(evaluator, loaded)
        columns = zip(self.plan.metric_names, values[..., 0], strict=True)
        return loaded.labels.hstack([pl.Series(name, value, nan_to_null=True) for name, value in columns]), totals


class MeasureIntoFolder(_Measuring[Progress]):
    combine = staticmethod(Progress.add)

    def __init__(self, evaluation: "Evaluation", folder: Folder, counted: Collection[int]) -> None:
        """The totals hold the `counted` shards already, so only their files are made again."""
        super().__init__(evaluation)
        self.folder, self.counted, self.kept_users = folder, frozenset(counted), evaluation.kept_users
        self.label = f"Evaluating {len(self.plan.cells):,} setting{'s' * (len(self.plan.cells) > 1)}, in shards"

    def writes(self) -> list[str]:
        return [self.folder.absolute]

    def compute(self, evaluator: Evaluator, loaded: Loaded) -> tuple[np.ndarray | None, Totals]:
        values, totals = self.measure(evaluator, loaded)
        kept = max(self.kept_users - self.span(loaded.number).start, 0)
        if loaded.number and not kept:  # The first file always exists, since it has the columns.
            return None, totals
        labels = pa.table({column.name: column.to_arrow().cast(pa.string()) for column in loaded.labels.head(kept)})
        metrics = dict(zip(self.plan.metric_names, values[:, :kept], strict=True))
        return np.frombuffer(to_parquet([product(labels, cell_table(self.plan.cells), metrics)]), np.uint8), totals

    def save(self, task: int, output: tuple[np.ndarray | None, Totals]) -> Progress:
        content, totals = output
        files = {}
        if content is not None:
            self.folder.write(shard_file(task), content.data)
            files[shard_file(task)] = digest(content)
        return Progress(files=files) if task in self.counted else Progress((task,), files, totals)

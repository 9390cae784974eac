"""The lists of one setting: the very lists that a run measured."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from distfair.cells import Cell
from distfair.data.inputs import Call
from distfair.display import console
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Shard
from distfair.errors import InputError
from distfair.execution.session import session_for
from distfair.job.schema import Job
from distfair.pipeline.evaluation import Evaluation, evaluations_of
from distfair.pipeline.shard_stage import ShardStage
from distfair.storage import folder as storage

SHARD_ROWS = 2**21


@contextmanager
def evaluation_for(job: Job, cell: Cell, runs: str | None, call: Call | None = None) -> Iterator[Evaluation]:
    if job.models or job.data.served:
        key, remedy = ("models", "Give one `model`") if job.models else ("data.served", "Give a `model` in its place")
        raise InputError(f"{key}: lists are made from one model's candidates. {remedy}.")
    # No metric is taken, so users without a list do no harm.
    job = job.model_copy(
        update={"gate": None, "data": job.data.model_copy(update={"unlisted": job.data.unlisted or "miss"})}
    )
    with session_for(job.cluster) as session, evaluations_of(job, session, runs, call, [cell]) as evaluations:
        [evaluation] = evaluations.values()
        for name, facts in evaluation.plan.policy_facts().items():
            if facts["needs_rounds"] and evaluation.plan.rounds == 1:
                console.note(
                    f"{name} evens out attention over a user's visits, which one round cannot do. Ask for more rounds."
                )
        yield _with_prices(evaluation, cell) if evaluation.plan.unfitted() else evaluation


def _with_prices(evaluation: Evaluation, cell: Cell) -> Evaluation:
    evaluation, fitted = evaluation.fitted()
    for note in fitted.notes:
        console.note(note)
    if "prices" in fitted.tables and evaluation.dataset.shards.users == 1:
        console.note(f"{cell} works across users, and was fitted on one. For single requests, use distfair export.")
    return evaluation


class _MakeLists(ShardStage[Any]):
    """Rows of user, round, rank, item and score. Rounds and ranks count from 1; a score includes its noise."""

    label = "Building lists, in shards"

    def __init__(self, evaluation: Evaluation, cell: Cell, folder: storage.Folder | None = None) -> None:
        plan = evaluation.plan
        super().__init__(evaluation, min(evaluation.shard_users, max(SHARD_ROWS // (plan.rounds * plan.k), 1)))
        self.cell, self.folder, self.spellings = cell, folder, evaluation.dataset.spellings
        self.score_type = np.float64 if evaluation.dataset.rescaled else np.float32
        self.items = self._as_written(evaluation.dataset.items.to_arrow(), "item")

    def _as_written(self, ids: Any, field: str) -> pa.Array:
        return pl.Series(ids).replace(self.spellings[field]).to_arrow() if field in self.spellings else ids

    def writes(self) -> list[str]:
        return [self.folder.absolute] if self.folder else []

    def load(self, task: int) -> Shard:
        return self.population.shards.load(self.span(task))

    def compute(self, evaluator: Evaluator, loaded: Shard) -> pl.DataFrame:
        nothing = [np.zeros(0, kind) for kind in ("i8", "i8", "i8", "i8", "f4")]
        user, turn, rank, item, score = map(
            np.concatenate, zip(nothing, *evaluator.lists(loaded, self.cell), strict=True)
        )
        order = np.argsort((user * self.plan.rounds + turn) * self.plan.k + rank, kind="stable")
        columns = {
            "user": pl.Series(self._as_written(loaded.ids, "user").take(user[order])),
            "round": (turn[order] + 1).astype(np.int32),
            "rank": (rank[order] + 1).astype(np.int32),
            "item": pl.Series(self.items.take(item[order])),
            "score": score[order].astype(self.score_type),
        }
        return pl.DataFrame(columns)

    def save(self, task: int, output: pl.DataFrame) -> Any:
        if not self.folder:
            return output
        with self.folder.output(f"{task:07}.parquet") as stream:
            pq.write_table(output.to_arrow(), stream)
        return len(output)


def lists(evaluation: Evaluation, cell: Cell) -> Iterator[pl.DataFrame]:
    """A frame for each shard, in their order."""
    stage, early, due = _MakeLists(evaluation, cell), {}, 0
    for [number], frame in evaluation.session.map(stage, stage.tasks, core_seconds=evaluation.estimate.core_seconds):
        early[number] = frame
        while due in early:
            yield early.pop(due)
            due += 1


def write_lists(evaluation: Evaluation, cell: Cell, location: str) -> int:
    """As one CSV or Parquet file, or as a folder of Parquet files that the workers write. Returns the rows."""
    if location.endswith("/"):
        stage = _MakeLists(evaluation, cell, storage.Folder(location))
        return sum(
            rows
            for _, rows in evaluation.session.map(stage, stage.tasks, core_seconds=evaluation.estimate.core_seconds)
        )
    rows, writer = 0, None
    with storage.output(location) as stream:
        for number, frame in enumerate(lists(evaluation, cell)):
            if location.lower().endswith(".csv"):  # For serving, so ids are written as they are.
                stream.write(frame.write_csv(include_header=not number).encode())
            else:
                table = frame.to_arrow()
                writer = writer or pq.ParquetWriter(stream, table.schema)
                writer.write_table(table)
            rows += len(frame)
        if writer:
            writer.close()
    return rows

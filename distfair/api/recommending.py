"""The lists of one setting: the very lists that a run measured."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from distfair.cells import BASELINE, Cell
from distfair.display import console
from distfair.display.formats import to_csv
from distfair.engine.evaluator import Evaluator, ListRows
from distfair.execution.cluster import local_device
from distfair.execution.threads import repeatable_arithmetic
from distfair.job.schema import Job
from distfair.pipeline import prepare
from distfair.planning.evaluation import Evaluation
from distfair.storage import folder as storage


def for_cell(job: Job, cell: Cell) -> Evaluation:
    return prepare(job, {})


def lists(evaluation: Evaluation, cell: Cell) -> Iterator[pl.DataFrame]:
    """Batches of user, round, rank, item and score. Rounds and ranks count from 1; a score includes its noise."""
    setup, population = evaluation.setup_for([BASELINE, cell]), evaluation.population
    device = local_device(evaluation.job.cluster)
    evaluator, spans = Evaluator(setup.plan, setup.model, setup.catalogue, device), evaluation.shard_spans(setup)
    with repeatable_arithmetic(device), console.progress("Building lists, in shards", len(spans)) as advance:
        for span in spans:
            for found in evaluator.lists(population.everyone[span], cell):
                yield _frame(found, population.users["user"][span], population.items)
            advance()


def _frame(found: ListRows, users: pl.Series, items: pl.Series) -> pl.DataFrame:
    places = {"round": (found.round + 1).astype(np.int32), "rank": (found.rank + 1).astype(np.int32)}
    return pl.DataFrame(
        {"user": users.gather(found.user), **places, "item": items.gather(found.item), "score": found.score}
    )


def write(batches: Iterator[pl.DataFrame], location: str) -> int:
    """As CSV if the name says so, else as Parquet. Returns the rows written."""
    rows, writer = 0, None
    with storage.output(location) as stream:
        for batch in batches:
            if location.lower().endswith(".csv"):
                stream.write(to_csv(batch, header=not stream.tell()).encode())
            else:
                table = batch.to_arrow()
                writer = writer or pq.ParquetWriter(stream, table.schema)
                writer.write_table(table)
            rows += len(batch)
        if writer:
            writer.close()
    return rows

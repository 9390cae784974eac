"""Work on a run folder's files that grows with the users, and so belongs on workers."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow.parquet as pq

from distfair.execution.session import Session
from distfair.execution.stage import Stage, WorkerContext
from distfair.pipeline.evaluation import Evaluation
from distfair.pipeline.shard_stage import Population
from distfair.storage.digests import file_digest
from distfair.storage.folder import Folder

POPULATION_FILE, ROW_GROUP_USERS = "population.parquet", 2**18


def damaged_files(folder: Folder, digests: Mapping[str, str], session: Session) -> set[str]:
    found = session.map(_DigestFiles(folder), list(digests))
    return {name for [name], actual in found if actual != digests[name]}


class _DigestFiles(Stage[str, str | None]):
    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def reads(self) -> list[str]:
        return [self.folder.absolute]

    def load(self, task: str) -> str | None:
        return file_digest(self.folder, task) if self.folder.has(task) else None

    def start(self, worker: WorkerContext) -> Callable[[Any], Any]:
        return lambda found: found


def write_population(evaluation: Evaluation, folder: Folder) -> str:
    """Returns the file's digest."""
    [(_, found)] = evaluation.session.map(_WritePopulation(evaluation, folder), [0])
    return found


class _WritePopulation(Stage[int, str]):
    def __init__(self, evaluation: Evaluation, folder: Folder) -> None:
        self.population = Population(evaluation.dataset.shards, evaluation.segments)
        self.folder, self.users, self.locations = folder, evaluation.kept_users, evaluation.dataset.shards.locations

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"population": None} if self.locations is None else {})

    def writes(self) -> list[str] | None:
        return self.locations and [self.folder.absolute, *self.locations]

    def start(self, worker: WorkerContext) -> Callable[[Any], Any]:
        return lambda task: task

    def save(self, task: int, output: int) -> str:
        schema = self.population.rows(slice(0, 1)).to_arrow().schema
        with (
            self.folder.output(POPULATION_FILE) as stream,
            pq.ParquetWriter(stream, schema, store_schema=False) as writer,
        ):
            for first in range(0, self.users, ROW_GROUP_USERS):
                rows = self.population.rows(slice(first, min(first + ROW_GROUP_USERS, self.users)))
                writer.write_table(rows.rechunk().to_arrow())
        return file_digest(self.folder, POPULATION_FILE)

    def describe(self, task: int) -> str:
        return f"writing {POPULATION_FILE}"

"""A finished run, opened from its folder."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from pydantic import ValidationError

from distfair.cells import CELL_COLUMNS, Cell
from distfair.errors import InputError
from distfair.runs.record import FORMAT, Record
from distfair.storage.folder import Folder

RECORD_FILE = "run.json"


def read_record(folder: Folder) -> Record:
    """The record of a run in any state."""
    if not folder.has(RECORD_FILE):
        raise InputError(f"{folder}: has no {RECORD_FILE}. Give a folder that `distfair run` wrote.")
    try:
        content = json.loads(folder.read(RECORD_FILE))
        if content["format"] <= FORMAT:
            return Record.model_validate(content)
    except (ValueError, ValidationError, KeyError, TypeError):
        raise InputError(f"{folder}: {RECORD_FILE} is damaged. Run the job again into a new folder.") from None
    raise InputError(f"{folder}: has format {content['format']}, newer than this distfair reads. Upgrade distfair.")


def write_record(folder: Folder, record: Record) -> None:
    folder.write(RECORD_FILE, record.model_dump_json(indent=1).encode())


def cell_of(row: dict[str, Any]) -> Cell:
    return Cell(*(row[column] for column in CELL_COLUMNS))


def is_cell(cell: Cell) -> pl.Expr:
    return pl.all_horizontal(pl.col(column).eq_missing(value) for column, value in zip(CELL_COLUMNS, cell, strict=True))


class Run:
    def __init__(self, folder: Folder, record: Record) -> None:
        self.folder, self.record = folder, record
        self.mlflow_run: str | None = None  # the parent run's id, once it has been sent
        self.mlflow_experiment: str | None = None
        self.tracking_error: str | None = None  # why it could not be sent

    @classmethod
    def open(cls, location: Folder | str | os.PathLike[str]) -> Self:
        folder = location if isinstance(location, Folder) else Folder(location)
        record = read_record(folder)
        if record.status != "finished":
            raise InputError(f"{folder}: the run is not finished ({record.status}). Run its job again to resume it.")
        present = {*folder.names(), *(f"users/{name}" for name in folder.names("users"))}
        if missing := sorted(set(record.files) - present):
            raise InputError(f"{folder}: {missing[0]} is missing. Run its job again to restore it.")
        return cls(folder, record)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """The cell columns, segment, metric, mean, std, n, ci_low, ci_high."""
        return self.table("summary")

    @cached_property
    def budget(self) -> pl.DataFrame:
        """noise, scale, reranker, segment, lambda, apcr, gain, reached, and the base_apcr that gain is relative to."""
        return self.table("budget")

    @cached_property
    def providers(self) -> pl.DataFrame:
        """The cell columns, provider, slots, exposure: sums over all users and rounds."""
        return self.table("providers")

    @cached_property
    def population(self) -> pl.DataFrame:
        """A row for each user, in a stable random order: user, class, attributes, history, interactions, tau, fold."""
        return self.table("population")

    @cached_property
    def folds(self) -> pl.DataFrame:
        """As `summary`, for two halves of the users: segment is `choose` or `report`."""
        return self.table("folds")

    @cached_property
    def optimum(self) -> pl.DataFrame:
        """The exact optimum on a sample of users: weight, ndcg_quality, unfairness, users."""
        return self.table("optimum")

    @cached_property
    def optimum_shares(self) -> pl.DataFrame:
        """Each cell on that same sample: the cell columns, ndcg_quality, unfairness, share."""
        return self.table("optimum_shares")

    @cached_property
    def decision(self) -> pl.DataFrame:
        """For each goal, the best setting within the budget, with its gain and its cost."""
        return self.table("decision")

    @cached_property
    def changes(self) -> pl.DataFrame:
        """Each cell against the unchanged lists, with intervals, for each segment and headline metric."""
        return self.table("changes")

    @cached_property
    def gaps(self) -> pl.DataFrame:
        """Each segment against everyone else, for the unchanged lists and the decided settings."""
        return self.table("gaps")

    @cached_property
    def groups(self) -> pl.DataFrame:
        """Each group of providers' shares of exposure, of the catalogue and of demand."""
        return self.table("groups")

    @cached_property
    def prices(self) -> pl.DataFrame:
        """The cell columns, provider and price, for the policies that work across users."""
        return self.table("prices")

    @cached_property
    def comparison(self) -> pl.DataFrame:
        """Of a job with several models: each against the first."""
        return self.table("comparison")

    @cached_property
    def models(self) -> dict[str, Self]:
        """Of a job with several models: each one's own run."""
        return {name: self.open(self.folder / f"models/{name}") for name in self.record.models}

    @cached_property
    def users(self) -> pl.DataFrame:
        """user, class, attributes, the cell columns and each metric. For a large run, use `scan_users`."""
        return self.scan_users().collect()

    def scan_users(self, shards: int | None = None) -> pl.LazyFrame:
        """The per-user rows. The first few `shards` are a random sample of users."""
        return self._scan(self._shard_files[:shards])

    def values(self, metric: str, cells: Sequence[Cell], shards: int | None = None) -> np.ndarray:
        """[users, cells] in the order of `population`, with NaN for null."""
        index = {cell: at for at, cell in enumerate(self.record.cells)}
        wanted, parts = [index[cell] for cell in cells], []
        for name in self._shard_files[:shards]:
            try:
                with self.folder.filesystem.open_input_file(self.folder.path(name)) as file:
                    # A shard has each user's cells in consecutive rows.
                    parts.append(pq.ParquetFile(file).read([metric])[0].to_numpy().reshape(-1, len(index))[:, wanted])
            except (OSError, ValueError, IndexError):
                raise InputError(f"{self.folder}: {name} is damaged. Run its job again to restore it.") from None
        return np.concatenate(parts)

    @property
    def _shard_files(self) -> list[str]:
        return [name for name in sorted(self.record.files) if name.startswith("users/")]

    def scan_providers(self) -> pl.LazyFrame:
        return self._scan(["providers.parquet"])

    def scan(self, name: str) -> pl.LazyFrame:
        """As `table`, for one that may be too large to read whole."""
        return self._scan([f"{name}.parquet"])

    def _scan(self, names: list[str]) -> pl.LazyFrame:
        paths = [self.folder.path(name) for name in names]
        if self.folder.is_local:
            return pl.scan_parquet(paths, glob=False, hive_partitioning=False)
        from pyarrow.dataset import dataset

        return pl.scan_pyarrow_dataset(dataset(paths, filesystem=self.folder.filesystem))

    def has(self, name: str) -> bool:
        """Whether the run has this table. Which it has depends on its job, and on the release that wrote it."""
        return f"{name}.parquet" in self.record.files

    def table(self, name: str) -> pl.DataFrame:
        if self.record.models and name != "comparison":
            raise InputError(f"{self.folder}: has several models, each with its own {name}. Open a folder in models/.")
        try:
            return pl.read_parquet(self.folder.read(f"{name}.parquet"))
        except (OSError, pl.exceptions.PolarsError):
            raise InputError(f"{self.folder}: {name}.parquet is missing or damaged. Run the job again.") from None

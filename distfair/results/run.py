"""A finished run, opened from its folder."""

import json
import os
from functools import cached_property

import polars as pl
import pyarrow.dataset
from pydantic import ValidationError

from distfair.core.cells import CELL_COLUMNS, Cell
from distfair.errors import InputError
from distfair.record import FORMAT, Record
from distfair.storage import Folder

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


def is_cell(cell: Cell) -> pl.Expr:
    return pl.all_horizontal(pl.col(column).eq_missing(value) for column, value in zip(CELL_COLUMNS, cell, strict=True))


class Run:
    def __init__(self, folder: Folder, record: Record) -> None:
        self.folder, self.record = folder, record

    @classmethod
    def open(cls, location: Folder | str | os.PathLike[str]) -> "Run":
        folder = location if isinstance(location, Folder) else Folder(location)
        record = read_record(folder)
        if record.status != "finished":
            raise InputError(f"{folder}: the run is not finished ({record.status}). Run its job again to resume it.")
        return cls(folder, record)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """The cell columns, segment, metric, mean, std, n, ci_low, ci_high."""
        return self._table("summary")

    @cached_property
    def budget(self) -> pl.DataFrame:
        """noise, scale, reranker, segment, lambda, apcr, gain, reached, and the base_apcr that gain is relative to."""
        return self._table("budget")

    @cached_property
    def providers(self) -> pl.DataFrame:
        """The cell columns, provider, slots, exposure: sums over all users and rounds."""
        return self._table("providers")

    @cached_property
    def population(self) -> pl.DataFrame:
        """A row for each user, in a stable random order: user, class, attributes, interactions, tau, fold."""
        return self._table("population")

    @cached_property
    def folds(self) -> pl.DataFrame:
        """As `summary`, for two halves of the users: segment is `choose` or `report`."""
        return self._table("folds")

    @cached_property
    def optimum(self) -> pl.DataFrame:
        """The exact optimum on a sample of users: weight, ndcg_quality, unfairness, users."""
        return self._table("optimum")

    @cached_property
    def optimum_shares(self) -> pl.DataFrame:
        """Each cell on that same sample: the cell columns, ndcg_quality, unfairness, share."""
        return self._table("optimum_shares")

    @cached_property
    def users(self) -> pl.DataFrame:
        """user, class, attributes, the cell columns and each metric. For a large run, use `scan_users`."""
        return self.scan_users().collect()

    def scan_users(self, shards: int | None = None) -> pl.LazyFrame:
        """The per-user rows. The first few `shards` are a random sample of users."""
        return self._scan([name for name in sorted(self.record.files) if name.startswith("users/")][:shards])

    def scan_providers(self) -> pl.LazyFrame:
        return self._scan(["providers.parquet"])

    def _scan(self, names: list[str]) -> pl.LazyFrame:
        paths = [self.folder.path(name) for name in names]
        if self.folder.is_local:
            return pl.scan_parquet(paths, glob=False, hive_partitioning=False)
        return pl.scan_pyarrow_dataset(pyarrow.dataset.dataset(paths, filesystem=self.folder.filesystem))

    def _table(self, name: str) -> pl.DataFrame:
        try:
            return pl.read_parquet(self.folder.read(f"{name}.parquet"))
        except (OSError, pl.exceptions.PolarsError):
            raise InputError(f"{self.folder}: {name}.parquet is missing or damaged. Run the job again.") from None

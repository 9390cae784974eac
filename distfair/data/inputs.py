"""Every table that a job names, read and prepared. This shows a mistake in any of them before training starts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from distfair.data.census import Census, take_census
from distfair.data.ownership import ProviderTable
from distfair.data.pieces import CHOSEN, PieceSorter
from distfair.data.prepared import PreparedTable, prepare_table
from distfair.data.splitting import Splitter
from distfair.data.vocabulary import union
from distfair.data.workspace import Workspace, workspace_for
from distfair.errors import InputError
from distfair.execution.session import Session
from distfair.job.data import Data, ProviderSource
from distfair.job.fields import DatedPath
from distfair.job.source import Source
from distfair.reading.table import Table, open_table

_last_providers: dict[str, ProviderTable] = {}


@dataclass(frozen=True)
class ModelInputs:
    """What a model adds to the data."""

    label: str = ""
    scores: Source | None = None
    user_vectors: Table | None = None
    items: pl.Series | None = None  # in the order of its columns, if it has its own
    trained: bool = False  # then its items are those of the training data


@dataclass(frozen=True)
class Call:
    """How a Python function's arguments differ from a job's keys."""

    arguments: Mapping[str, str] = field(default_factory=dict)  # the one that gave each role's table, for remedies
    lists_role: str = "served"
    drops_history: bool = True  # from scores. What is only measured is judged as it stands.
    catalogue: pl.Series | None = None
    lists_only: bool = False  # Then items that only the table of providers names need not be in the catalogue.
    without: tuple[str, ...] = ()  # metrics that need any of these are left out


@dataclass(frozen=True)
class Inputs:
    data: Data
    seed: int
    models: Mapping[str, ModelInputs]
    call: Call
    workspace: Workspace
    tables: dict[str, PreparedTable]  # by role; a model's have its name too
    providers: ProviderTable | None
    notes: list[str]
    dated: list[str]
    splitter: Splitter | None = None  # for a table of interactions
    census: Census | None = None

    @cached_property
    def training_items(self) -> pl.Series:
        if self.census:
            return self.tables["interactions"].contents.items.filter(self.census.training_users > 0)
        return self.tables["history"].contents.items

    @cached_property
    def all_items(self) -> pl.Series:
        """Those that any table or model names, but for interactions that were filtered out."""
        named = [table.contents.items for name, table in self.tables.items() if name != "interactions"]
        if self.census:
            named.append(self.tables["interactions"].contents.items.filter(self.census.item_users > 0))
        owned = [self.providers.items] if self.providers and not self.call.lists_only else []
        return union([*named, *owned, *(model.items for model in self.models.values() if model.items is not None)])


def scores_of(model: str) -> str:
    return f"scores {model}".strip()


def vectors_of(model: str) -> str:
    return f"embeddings {model}".strip()


@contextmanager
def read_inputs(
    data: Data, seed: int, models: Mapping[str, ModelInputs], session: Session, runs: str | None, call: Call
) -> Iterator[Inputs]:
    """Large inputs are prepared in the `runs` folder, or without one in a temporary folder."""
    sources: dict[str, tuple[str, Source | None]] = {
        **{scores_of(name): ("scores", model.scores) for name, model in models.items()},
        "lists": (call.lists_role, data.served),
        **{role: (role, getattr(data, role)) for role in (*CHOSEN, "users")},
    }
    given = {name: (role, source) for name, (role, source) in sources.items() if source}
    opened = {name: (role, _open(role, source, data, call)) for name, (role, source) in given.items()}
    opened |= {
        vectors_of(name): ("embeddings", each.user_vectors) for name, each in models.items() if each.user_vectors
    }
    notes = [note for _, table in opened.values() for note in table.notes]
    providers = None
    if data.providers and not data.providers.random:
        providers = read_providers(data.providers, data, call, seed)
        notes += providers.notes
    dated = [name for name, (_, source) in given.items() if isinstance(source.path, DatedPath)]

    with workspace_for((table for _, table in opened.values()), session, runs) as workspace:
        tables = {
            name: prepare_table(table, PieceSorter(role, seed, data.min_rating if role in CHOSEN else None), workspace)
            for name, (role, table) in opened.items()
        }
        split = take_census(tables["interactions"], data, seed, workspace) if data.interactions else (None, None)
        notes += _rating_notes(tables, data)
        yield Inputs(data, seed, models, call, workspace, tables, providers, notes, dated, *split)


def _open(role: str, source: Source, data: Data, call: Call) -> Table:
    timed = role == "interactions" and data.way != "users"
    segments = getattr(source, "segments", None)
    table = open_table(source, role, data.columns, argument=call.arguments.get(role), time=timed, others=segments)
    # Beside a history with ratings, the truth may well be a plain list.
    needs_rating = role in ("interactions", "history") or (role == "truth" and not data.history)
    if data.min_rating is not None and needs_rating and "rating" not in table.columns:
        raise InputError(f"{table.label}: has no rating column for min_rating. Name it, or remove min_rating.")
    return table


def read_providers(source: ProviderSource, data: Data, call: Call, seed: int) -> ProviderTable:
    """A service re-ranks request after request with one frame of providers, so the last one read is kept."""
    frame, argument, key = source.path, call.arguments.get("providers"), None
    if isinstance(frame, pl.DataFrame) and pl.Object not in frame.dtypes:
        rows = frame.schema, len(frame), frame.hash_rows().to_numpy().sum()
        key = repr([rows, source.model_dump(exclude={"path"}), data.columns, argument, seed])
    if key is None or (found := _last_providers.get(key)) is None:
        table = open_table(source, "providers", data.columns, argument=argument, others=source.groups)
        found = ProviderTable.read(table, source.groups, seed)
        _last_providers.clear()
        _last_providers.update({key: found} if key else {})
    return found


def _rating_notes(tables: dict[str, PreparedTable], data: Data) -> Iterator[str]:
    for role in ("interactions", "history") if data.min_rating is None else ():
        low, high = tables[role].contents.ranges.get("rating", (1, 1)) if role in tables else (1, 1)
        if low < high:
            column = tables[role].table.columns["rating"]
            yield f"Every row counts, whatever its {column} (from {low:g} to {high:g}); see data.min_rating."

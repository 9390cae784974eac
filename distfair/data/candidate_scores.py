"""An outside model's rows for a bucket of users, as the candidates that the engine takes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distfair.compute.sparse import CSR, starts_of
from distfair.data import masks, pairs, precision
from distfair.data.positions import in_list_order, positions_of
from distfair.data.prepared import PreparedTable
from distfair.data.splitting import Dropped
from distfair.data.user_rows import UserRows
from distfair.data.vocabulary import KeyIndex
from distfair.errors import InputError


class Offender(Exception):
    """A bad row, by the places of its user and item. The caller knows their ids."""

    def __init__(self, problem: str, rows: UserRows, marks: np.ndarray) -> None:
        row = int(marks.argmax())
        self.problem, self.user = problem, int(rows.user_of_row[row])
        self.item = int(rows.columns["item"][row]) if "item" in rows.columns else 0


class Scores(NamedTuple):
    matrix: CSR
    offset: np.ndarray | None = None
    unit: np.ndarray | None = None
    against_ranks: int = 0  # users whose ranks give another order


def first_rank(table: PreparedTable) -> int:
    """Whether its ranks count from 0 or from 1."""
    least, _ = table.contents.ranges.get("rank", (1, 1))
    if least < 0:
        column = table.table.columns["rank"]
        raise InputError(f"{table.label}: {column} has {least:g}. Count from 0 or 1, or remove the rows not shown.")
    return int(least >= 1)


@dataclass(frozen=True)
class ScoreReader:
    name: str
    label: str
    mask: masks.TableMask
    first_rank: int
    drops_history: bool

    @classmethod
    def of(cls, name: str, table: PreparedTable, drops_history: bool) -> "ScoreReader":
        base = 1 if "score" in table.table.columns else first_rank(table)
        return cls(name, table.label, masks.table_mask(table.contents.magnitudes), base, drops_history)

    def __call__(self, rows: UserRows, items: KeyIndex, history: CSR, dropped: Dropped) -> Scores:
        rows = rows.with_columns(item=items.find(rows.columns["item"]))
        if "score" in rows.columns:
            rows = self._counted(rows, masks.unmasked(rows, self.mask), "masked by their score", dropped)
        rows = pairs.by_item(rows)
        field = "score" if "score" in rows.columns else "rank"
        if (repeats := pairs.repeats(rows)).any():
            values = rows.columns[field]
            if (disputed := repeats & (values != np.roll(values, 1))).any():
                problem = f"user {{user}} has several {field}s for item {{item}}. Keep one {field} for each pair."
                raise Offender(f"{self.label}: {problem}", rows, disputed)
            rows = self._counted(rows, rows.keep(~repeats), "repeating a pair", dropped)
        seen = pairs.also_in(rows, history) & self.drops_history
        if field == "rank":
            rows = self._with_places(rows, seen)
        rows = self._counted(rows, rows.keep(~seen), "in the user's history", dropped)
        if field == "rank":
            return Scores(rows.matrix(len(items)))
        values, offset, unit = precision.narrowed(rows)
        against = users_against_ranks(rows) if "rank" in rows.columns else 0
        return Scores(rows.with_columns(value=values).matrix(len(items)), offset, unit, against)

    def _counted(self, before: UserRows, after: UserRows, reason: str, dropped: Dropped) -> UserRows:
        dropped[self.name, reason] += int(before.starts[-1] - after.starts[-1])
        return after

    def _with_places(self, rows: UserRows, seen: np.ndarray) -> UserRows:
        """`value` is minus the place from 1. Later items move up into the places of those that are dropped."""
        order = in_list_order(rows)
        places = positions_of(rows.starts, rows.columns["rank"][order].astype(np.float64), self.first_rank)
        seen_before = starts_of(seen[order])
        places -= seen_before[:-1] - np.repeat(seen_before[rows.starts[:-1]], rows.sizes)
        values = np.empty(len(order), np.float32)
        values[order] = -1 - places
        return rows.with_columns(value=values)


def users_against_ranks(rows: UserRows) -> int:
    """How many have a better score at a worse rank of one list."""
    ordered = rows.reordered(in_list_order(rows))
    scores, ranks, user = ordered.columns["score"], ordered.columns["rank"], ordered.user_of_row
    rises = (scores[1:] > scores[:-1]) & (ranks[1:] > ranks[:-1]) & (user[1:] == user[:-1])
    return len(np.unique(user[1:][rises]))

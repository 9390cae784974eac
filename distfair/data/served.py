"""Lists that another system has already made, for a bucket of users."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distfair.compute.sparse import CSR, starts_of
from distfair.data import masks, pairs
from distfair.data.candidate_scores import Offender, first_rank
from distfair.data.positions import in_list_order, positions_of
from distfair.data.prepared import PreparedTable
from distfair.data.splitting import Dropped
from distfair.data.user_rows import UserRows
from distfair.data.vocabulary import KeyIndex
from distfair.engine.inputs import GivenLists


class Served(NamedTuple):
    rows: UserRows  # item, position, and `opens`, which marks each list's first row
    items: UserRows  # each user's distinct items
    lists_with_gaps: int


@dataclass(frozen=True)
class ListReader:
    label: str
    mask: masks.TableMask
    first_rank: int
    is_log: bool  # Logs do repeat rows. In lists made for an evaluation, a repeat is a mistake.

    @classmethod
    def of(cls, table: PreparedTable, is_log: bool) -> "ListReader":
        return cls(table.label, masks.table_mask(table.contents.magnitudes), first_rank(table), is_log)

    def __call__(self, rows: UserRows, items: KeyIndex, dropped: Dropped) -> Served:
        count, columns = rows.starts[-1], rows.columns
        names = [columns[name] for name in ("request", "round", "time") if name in columns]
        order_by: dict[str, np.ndarray] = {name: columns[name] for name in ("rank", "score") if name in columns}
        rows = UserRows(rows.starts, {"item": items.find(columns["item"]), **order_by})
        rows = rows.with_columns(list=names[0]) if names else rows
        if "rank" not in columns:
            rows = masks.unmasked(rows, self.mask)
            dropped["lists", "masked by their score"] += int(count - rows.starts[-1])
        rows = self._without_repeats(rows.reordered(in_list_order(rows)), dropped)

        starts = np.append(np.flatnonzero(opens := _opens(rows)), len(opens))
        ranks = rows.columns["rank"].astype(np.float64) if "rank" in columns else np.zeros(len(opens))
        positions = positions_of(starts, ranks, self.first_rank).astype(np.int32)
        gaps = int((positions[starts[1:] - 1] >= np.diff(starts)).sum())
        listed = pairs.by_item(UserRows(rows.starts, {"item": rows.columns["item"]}))
        kept = UserRows(rows.starts, {"item": rows.columns["item"], "position": positions, "opens": opens})
        return Served(kept, listed.keep(~pairs.repeats(listed)), gaps)

    def _without_repeats(self, rows: UserRows, dropped: Dropped) -> UserRows:
        """An item keeps its first place in a list."""
        starts = np.append(np.flatnonzero(opens := _opens(rows)), len(opens))
        by_item = pairs.by_item(UserRows(starts, {"item": rows.columns["item"], "row": np.arange(len(opens))}))
        repeated = np.zeros(len(opens), bool)
        repeated[by_item.columns["row"][pairs.repeats(by_item)]] = True
        if repeated.any() and not self.is_log:
            problem = "a list of user {user} has item {item} twice. Remove the repeat, or add a round column."
            raise Offender(f"{self.label}: {problem}", rows, repeated)
        dropped["lists", "repeating an item within a list"] += int(repeated.sum())
        return rows.keep(~repeated)


def _opens(rows: UserRows) -> np.ndarray:
    opens = np.zeros(rows.starts[-1] + 1, bool)
    if (names := rows.columns.get("list")) is not None:
        opens[1:-1] = names[1:] != names[:-1]
    opens[rows.starts] = True
    return opens[:-1]


def require_scored(served: Served, scores: CSR, label: str) -> None:
    if not (scored := pairs.also_in(served.items, scores)).all():
        problem = "has no score for user {user} and item {item}, which is listed. Add it."
        raise Offender(f"{label}: {problem}", served.items, ~scored)


def given_lists(rows: UserRows) -> GivenLists:
    opens = rows.columns["opens"]
    entry_starts = np.append(np.flatnonzero(opens), len(opens))
    return GivenLists(starts_of(opens)[rows.starts], entry_starts, rows.columns["item"], rows.columns["position"])

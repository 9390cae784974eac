"""Who chose what: read, merged and filtered."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from distfair.compute.sparse import CSR
from distfair.data.ids import Table, Vocabulary, places
from distfair.errors import InputError
from distfair.job.data import Data
from distfair.job.source import Source
from distfair.reading.counts import RowCounts
from distfair.runs.record import DataFacts


@dataclass(frozen=True)
class Interactions:
    users: pl.Series  # a row's id
    items: pl.Series  # a column's id
    rows: CSR
    account: RowCounts

    def without(self, entries: np.ndarray, reason: str) -> "Interactions":
        self.account.drop(reason, entries.sum())
        return replace(self, rows=self.rows.keep(~entries)) if entries.any() else self

    def compact(self) -> "Interactions":
        """Without the users and items that have no entry."""
        users, used = np.flatnonzero(self.rows.sizes), np.bincount(self.rows.columns, minlength=len(self.items)) > 0
        starts = np.append(self.rows.starts[users], self.rows.starts[-1])
        columns = (np.cumsum(used, dtype=np.int32) - 1)[self.rows.columns]
        rows = CSR(starts, columns, self.rows.values, int(used.sum()))
        return replace(self, users=self.users.gather(users), items=self.items.filter(used), rows=rows)

    def of_users(self, users: pl.Series) -> "Interactions":
        """A row for each of `users`; an empty one for those who are not here."""
        found = places(users, self.users)
        padded = replace(self.rows, starts=np.append(self.rows.starts, self.rows.starts[-1]))
        return replace(self, users=users, rows=padded[np.where(found < 0, len(self.users), found)])

    def over(self, items: pl.Series) -> CSR:
        """The rows with `items` as their columns, without entries for any other item."""
        if items.equals(self.items):
            return self.rows
        columns = places(self.items, items)[self.rows.columns]
        known, shape = columns >= 0, (len(self.users), len(items))
        return CSR.from_pairs(self.rows.row_of_entry[known], columns[known], self.rows.values[known], shape)


def read_interactions(role: str, source: Source, data: Data, facts: DataFacts) -> Interactions:
    table = Table(source, role, data.columns, facts)
    users, items, parts = Vocabulary(), Vocabulary(), []
    for batch in table:
        if "rating" not in batch.columns:
            if data.min_rating is not None and role != "truth":
                raise InputError(f"{table.label}: has no rating column for data.min_rating. Name it, or remove that.")
            batch = batch.with_columns(rating=1.0)
        elif data.min_rating is not None:
            table.account.drop("with no rating", batch["rating"].null_count())
            table.account.drop(f"rated below {data.min_rating:g}", int((batch["rating"] < data.min_rating).sum()))
            batch = batch.filter(pl.col("rating") >= data.min_rating)
        ratings = batch["rating"].fill_null(1).cast(pl.Float32).to_numpy()
        parts.append((users.add(batch["user"]), items.add(batch["item"]), ratings))

    (user_ids, user_of), (item_ids, item_of) = users.finish(), items.finish()
    pairs = np.concatenate([user_of[user] * np.int64(len(item_ids)) + item_of[item] for user, item, _ in parts])
    ratings = np.concatenate([part[2] for part in parts])
    del parts
    if data.min_rating is None and np.ptp(ratings) > 0 and role != "truth":
        span = f"from {ratings.min():g} to {ratings.max():g}"
        facts.notes.append(f"Every row counts, whatever its {table.columns['rating']} ({span}); see data.min_rating.")
    rows, _ = merged(pairs, ratings, (len(user_ids), len(item_ids)))
    table.account.drop("repeating a pair", len(pairs) - len(rows.columns))
    return Interactions(user_ids, item_ids, rows, table.account)


def merged(pairs: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> tuple[CSR, np.ndarray]:
    """Rows from `row · width + column`. A repeated pair keeps its highest value; also returns those that disagree."""
    order = np.argsort(pairs)
    pairs, values = pairs[order], values[order]
    del order
    first = np.diff(pairs, prepend=-1) > 0
    disputed = pairs[1:][~first[1:] & (values[1:] != values[:-1])]
    if not first.all():
        pairs, values = pairs[first], np.maximum.reduceat(values, np.flatnonzero(first))
    starts = np.searchsorted(pairs, np.arange(shape[0] + 1) * shape[1])
    return CSR(starts, (pairs % max(shape[1], 1)).astype(np.int32), values, shape[1]), disputed


def filtered(interactions: Interactions, data: Data) -> Interactions:
    rows = interactions.rows
    if data.min_item_users > 1:
        rare = np.bincount(rows.columns, minlength=rows.width) < data.min_item_users
        interactions = interactions.without(rare[rows.columns], f"of items with under {data.min_item_users} users")
    sizes = interactions.rows.sizes
    light = np.repeat(sizes < data.min_user_items, sizes)
    interactions = interactions.without(light, f"of users with under {data.min_user_items} items").compact()
    if not len(interactions.users):
        account = interactions.account
        raise InputError(
            f"{account.source}: no row is left ({account}). Lower data.min_rating, min_user_items or min_item_users."
        )
    return interactions

"""Filter a bucket's interactions, and split them into history and truth."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR, starts_of
from distfair.data.buckets import Bucket
from distfair.data.pairs import matrix_of
from distfair.data.user_rows import UserRows, concatenate
from distfair.data.vocabulary import KeyIndex
from distfair.splits import by_time, by_users
from distfair.splits.by_users import DROPPED, TEST, TRAINING, Bounds

# Rows dropped, by the name of their table and the reason.
Dropped = Counter[tuple[str, str]]


class Split(NamedTuple):
    history: CSR
    truth: CSR
    group: np.ndarray  # of each user. In a split that is not by users, all are test users.


@dataclass(frozen=True)
class Splitter:
    """What depends on all users, such as the cut in time, is found first and given here."""

    way: str  # users, time, last or given
    seed: int
    items: KeyIndex
    min_user_items: int = 0
    min_item_users: int = 0
    rare: np.ndarray | None = None  # marks the items with too few users
    truth_share: float = 0.0
    bounds: Bounds = Bounds()  # noqa: RUF009
    cut: float = 0.0
    last: int = 1

    def __call__(self, bucket: Bucket, dropped: Dropped) -> Split:
        if self.way == "given":
            return self._as_given(bucket, dropped)
        rows = bucket.tables["interactions"]
        if self.way == "users":
            history, truth = self._merged(rows, "interactions", dropped), CSR.empty(len(rows), len(self.items))
        else:
            times = rows.columns["time"].astype(np.float64, copy=False)
            if self.way == "time":
                late = times >= self.cut
            else:
                late = by_time.latest(rows.starts, times, rows.columns["item"], self.last)
            history, truth = (self._merged(rows.keep(part), "interactions", dropped) for part in (~late, late))
        history, truth, kept = self._filtered(history, truth, dropped)
        group = np.where(kept & (rows.sizes > 0), TEST, DROPPED)
        if self.way == "users":
            history, truth, group = self._by_users(bucket, history, group)
        dropped["interactions", "rated 0 or less in the truth"] += int((truth.values <= 0).sum())
        return Split(history, truth.keep(truth.values > 0), group)

    def draws(self, bucket: Bucket) -> np.ndarray:
        return keys_of(bucket.ids, self.seed, "split") / 2.0**64

    def _merged(self, rows: UserRows, table: str, dropped: Dropped) -> CSR:
        items = self.items.find(rows.columns["item"])
        dropped[table, "of items outside the catalogue"] += int((items < 0).sum())
        rows = rows.with_columns(item=items).keep(items >= 0)
        matrix = matrix_of(rows, len(self.items))
        dropped[table, "repeating a pair"] += int(rows.starts[-1]) - len(matrix.columns)
        return matrix

    def _as_given(self, bucket: Bucket, dropped: Dropped) -> Split:
        nothing = CSR.empty(len(bucket), len(self.items))
        history, truth = (
            self._merged(bucket.tables[role], role, dropped) if role in bucket.tables else nothing
            for role in ("history", "truth")
        )
        if "lists" in bucket.tables and "label" in (lists := bucket.tables["lists"]).columns:
            truth = self._with_clicks(truth, lists)
        return Split(history, truth, np.full(len(bucket), TEST))

    def _with_clicks(self, truth: CSR, lists: UserRows) -> CSR:
        clicked = lists.keep(lists.columns["label"] > 0)
        items, ratings = self.items.find(clicked.columns["item"]), clicked.columns["label"].astype(np.float32)
        both = concatenate(
            [
                UserRows(truth.starts, {"item": truth.columns, "rating": truth.values}),
                UserRows(clicked.starts, {"item": items, "rating": ratings}),
            ]
        )
        in_turns = both[np.arange(len(both)).reshape(2, -1).T.ravel()]
        return matrix_of(UserRows(starts_of(truth.sizes + clicked.sizes), in_turns.columns), truth.width)

    def _filtered(self, history: CSR, truth: CSR, dropped: Dropped) -> tuple[CSR, CSR, np.ndarray]:
        """Only the history counts, so that nothing after a cut decides what a model learns from."""

        def without(marks: list[np.ndarray], reason: str) -> list[CSR]:
            dropped["interactions", reason] += int(sum(each.sum() for each in marks))
            return [
                part.keep(~each) if each.any() else part for part, each in zip((history, truth), marks, strict=True)
            ]

        if self.rare is not None:
            marks = [self.rare[part.columns] for part in (history, truth)]
            history, truth = without(marks, f"of items with under {self.min_item_users} users")
        light = history.sizes < self.min_user_items
        marks = [np.repeat(light, part.sizes) for part in (history, truth)]
        history, truth = without(marks, f"of users with under {self.min_user_items} items")
        return history, truth, ~light

    def _by_users(self, bucket: Bucket, matrix: CSR, group: np.ndarray) -> Split:
        group = np.where((group == DROPPED) | (matrix.sizes == 0), DROPPED, self.bounds.groups(self.draws(bucket)))
        shares = np.where(group == TRAINING, 0, self.truth_share)
        is_truth = by_users.held_out(matrix, keys_of(bucket.ids, self.seed, "truth"), self.items.keys, shares)
        return Split(matrix.keep(~is_truth), matrix.keep(is_truth), group)

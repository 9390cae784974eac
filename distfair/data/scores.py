"""An outside model's (user, item, score) rows. They are sorted on disk, and read back a shard at a time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from distfair.compute.sparse import CSR
from distfair.data.ids import Table, Vocabulary, places
from distfair.data.interactions import merged
from distfair.errors import InputError
from distfair.job.data import Data
from distfair.job.source import Source
from distfair.runs.record import DataFacts

BUCKET_ROWS = 2**22
_ROW = np.dtype([("user", "i4"), ("item", "i4"), ("score", "f4")])


class Scores:
    def __init__(self, source: Source, data: Data, facts: DataFacts) -> None:
        table = Table(source, "scores", data.columns, facts)
        self.account, self._folder = table.account, tempfile.TemporaryDirectory(prefix="distfair-scores-")
        self.drops_history = True
        users, items = Vocabulary(), Vocabulary()
        for batch in table:
            columns = users.add(batch["user"]), items.add(batch["item"]), batch["score"].to_numpy()
            self._append("read", np.rec.fromarrays(columns, _ROW))
        (self.users, self._user_of), (self.items, self._item_of) = users.finish(), items.finish()

    def arrange(self, users: pl.Series, items: pl.Series, history: CSR) -> CSR:
        """A row for each of `users`, over `items`, without their history. The entries stay on disk."""
        user_of, item_of = places(self.users, users)[self._user_of], places(self.items, items)[self._item_of]
        bucket_users = max(1, BUCKET_ROWS * len(self.users) // self.account.kept)
        for rows in self._blocks("read"):
            rows["user"], rows["item"] = user_of[rows["user"]], item_of[rows["item"]]
            self.account.drop("of users who are not evaluated", (rows["user"] < 0).sum())
            buckets = rows["user"] // bucket_users
            for bucket in np.unique(buckets[buckets >= 0]):
                self._append(f"bucket-{bucket}", rows[buckets == bucket])

        sizes = []
        for bucket, first in enumerate(range(0, len(users), bucket_users)):
            rows, seen = (
                np.concatenate([np.zeros(0, _ROW), *self._blocks(f"bucket-{bucket}")]),
                history[first : first + bucket_users],
            )
            pairs = (rows["user"] - first) * np.int64(len(items)) + rows["item"]
            scores, disputed = merged(pairs, rows["score"], (len(seen), len(items)))
            if len(disputed):
                user, item = divmod(int(disputed[0]), len(items))
                pair = f"user {users[first + user]!r} has several scores for item {items[item]!r}"
                raise InputError(f"{self.account.source}: {pair}. Keep one score for each pair.")
            self.account.drop("repeating a pair", len(rows) - len(scores.columns))
            repeats = scores.also_in(seen) & self.drops_history
            self.account.drop("in the user's history", repeats.sum())
            scores = scores.keep(~repeats)
            self._append("columns", scores.columns)
            self._append("values", scores.values)
            sizes.append(scores.sizes)
        if not self.account.kept:
            raise InputError(f"{self.account.source}: no row is left ({self.account}). Score unseen items.")
        columns, values = (
            np.memmap(self._path(name), kind, "r") for name, kind in [("columns", "i4"), ("values", "f4")]
        )
        return CSR(np.cumsum(np.concatenate([[0], *sizes])), columns, values, len(items))

    def _path(self, name: str) -> Path:
        return Path(self._folder.name) / name

    def _append(self, name: str, array: np.ndarray) -> None:
        with self._path(name).open("ab") as file:
            array.tofile(file)

    def _blocks(self, name: str) -> Iterator[np.ndarray]:
        """Reads a file once, and removes it."""
        if self._path(name).exists():
            with self._path(name).open("rb") as file:
                while len(block := np.fromfile(file, _ROW, BUCKET_ROWS)):
                    yield block
            self._path(name).unlink()

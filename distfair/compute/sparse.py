"""Sparse rows, as plain arrays that Ray shares and kernels read."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class CSR:
    """A CSR matrix. Within a row, columns ascend and none repeats."""

    starts: np.ndarray  # int64, one more than there are rows
    columns: np.ndarray  # int32
    values: np.ndarray  # float32
    width: int

    @classmethod
    def from_pairs(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray | None, shape: tuple[int, int]
    ) -> "CSR":
        """From distinct (row, column) pairs in any order. Values are 1 unless given."""
        order = np.argsort(np.asarray(rows, np.int64) * shape[1] + np.asarray(columns, np.int64))
        values = np.ones(len(order), np.float32) if values is None else np.asarray(values, np.float32)[order]
        starts = starts_of(np.bincount(np.asarray(rows, np.int64), minlength=shape[0]))
        return cls(starts, np.asarray(columns, np.int32)[order], values, shape[1])

    @classmethod
    def empty(cls, rows: int, width: int) -> "CSR":
        return cls(np.zeros(rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32), width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: slice | np.ndarray) -> "CSR":
        """Consecutive rows, as views; or the rows that an array of indices names, as a copy."""
        starts, entries = entries_of(self.starts, rows)
        return CSR(starts, self.columns[entries], self.values[entries], self.width)

    def keep(self, entries: np.ndarray) -> "CSR":
        """With only the entries that a mask marks."""
        return CSR(starts_of(entries)[self.starts], self.columns[entries], self.values[entries], self.width)

    def first_columns(self, width: int) -> "CSR":
        """Without the columns from `width` on."""
        return self if width == self.width else replace(self.keep(self.columns < width), width=width)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def row_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)


def entries_of(starts: np.ndarray, rows: slice | np.ndarray) -> tuple[np.ndarray, slice | np.ndarray]:
    """The starts of some rows taken alone, and where their entries are."""
    if isinstance(rows, slice):
        first, last, _ = rows.indices(len(starts) - 1)
        return starts[first : last + 1] - starts[first], slice(starts[first], starts[last])
    sizes = starts[rows + 1] - starts[rows]
    own = starts_of(sizes)
    return own, np.arange(own[-1]) + np.repeat(starts[rows] - own[:-1], sizes)


def starts_of(sizes: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts

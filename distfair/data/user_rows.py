"""Rows that stand together by user, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from distfair.compute.hashing import text_buffers
from distfair.compute.kernels import cpu_loop
from distfair.compute.sparse import CSR, entries_of, starts_of


@dataclass(frozen=True)
class UserRows:
    starts: np.ndarray  # int64; a user's rows run from their start to the next user's
    columns: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def user_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def __getitem__(self, users: slice | np.ndarray) -> "UserRows":
        """Consecutive users, as views; or the users that an array of indices names, as a copy."""
        if isinstance(users, slice):
            starts, rows = entries_of(self.starts, users)
            return UserRows(starts, {name: column[rows] for name, column in self.columns.items()})
        sizes = self.sizes[users]
        starts, columns = starts_of(sizes), _empty_columns([self], int(sizes.sum()))
        for name, column in columns.items():
            _copy_spans(self.columns[name], self.starts[users], sizes, column, starts)
        return UserRows(starts, columns)

    def reordered(self, order: np.ndarray) -> "UserRows":
        return UserRows(self.starts, {name: _taken(column, order) for name, column in self.columns.items()})

    def keep(self, rows: np.ndarray) -> "UserRows":
        """With only the rows that a mask marks."""
        if rows.all():
            return self
        return UserRows(starts_of(rows)[self.starts], {name: column[rows] for name, column in self.columns.items()})

    def with_columns(self, **columns: np.ndarray) -> "UserRows":
        return UserRows(self.starts, self.columns | columns)

    @classmethod
    def of_matrix(cls, matrix: CSR) -> "UserRows":
        return cls(matrix.starts, {"item": matrix.columns, "value": matrix.values})

    def matrix(self, width: int) -> CSR:
        return CSR(self.starts, self.columns["item"], self.columns["value"], width)

    @classmethod
    def of_text(cls, texts: Any) -> "UserRows":
        """Each user's id, as rows of one byte."""
        starts, content = text_buffers(texts)
        return cls(starts, {"byte": content})

    def text(self) -> pa.LargeStringArray:
        buffers = (pa.py_buffer(np.ascontiguousarray(part)) for part in (self.starts, self.columns["byte"]))
        return pa.LargeStringArray.from_buffers(len(self), *buffers)


def concatenate(parts: Sequence[Any]) -> Any:
    """Of arrays with an entry for each user, or of UserRows."""
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], UserRows):
        return np.concatenate(parts)
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return UserRows(starts_of(np.concatenate([part.sizes for part in parts])), columns)


def merge(parts: Sequence[tuple[np.ndarray, UserRows]], users: int) -> UserRows:
    """Each part has its users' places among all `users`, ascending. A user's rows keep the order of the parts."""
    sizes, before = np.zeros(users, np.int64), []
    for places, rows in parts:
        before.append(sizes[places])
        sizes[places] += rows.sizes
    starts = starts_of(sizes)
    if len(parts) == 1:
        return UserRows(starts, parts[0][1].columns)
    columns = _empty_columns([rows for _, rows in parts], int(starts[-1]))
    for (places, rows), earlier in zip(parts, before, strict=True):
        for name, column in columns.items():
            _copy_spans(rows.columns[name], rows.starts, rows.sizes, column, starts[places] + earlier)
    return UserRows(starts, columns)


def _empty_columns(parts: Sequence[UserRows], rows: int) -> dict[str, np.ndarray]:
    return {
        name: np.empty((rows, *column.shape[1:]), np.result_type(*{part.columns[name].dtype for part in parts}))
        for name, column in parts[0].columns.items()
    }


@cpu_loop
def _taken(column: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Unlike `take`, it checks no bounds."""
    result = np.empty_like(column)
    for row in range(len(order)):
        result[row] = column[np.uint64(order[row])]
    return result


@cpu_loop
def _copy_spans(source: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, target: np.ndarray, to: np.ndarray) -> None:
    for span in range(len(sizes)):
        old, new = source[firsts[span] :], target[to[span] : to[span] + sizes[span]]
        for row in range(len(new)):
            new[row] = old[row]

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
        starts = starts_of(self.sizes[users])
        return UserRows(
            starts, {name: _spans(column, self.starts[users], starts) for name, column in self.columns.items()}
        )

    def reordered(self, order: np.ndarray) -> "UserRows":
        return UserRows(self.starts, {name: column.take(order, 0) for name, column in self.columns.items()})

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


@cpu_loop
def _spans(column: np.ndarray, firsts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    result = np.empty((starts[-1], *column.shape[1:]), column.dtype)
    for span in range(len(firsts)):
        source, target = column[firsts[span] :], result[starts[span] : starts[span + 1]]
        for row in range(len(target)):
            target[row] = source[row]
    return result

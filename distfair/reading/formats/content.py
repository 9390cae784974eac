"""What every format offers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from distfair.reading.counts import RowCounts

SAMPLE_ROWS = 1000
PIECE_ROWS = 2**22
BATCH_ROWS = 2**20

Stored = dict[int, pa.Array]  # columns of some rows, by their place in the source


class Part(NamedTuple):
    """One of a file's equal shares. A file that cannot be cut is all in the first."""

    number: int
    parts: int

    def of(self, size: int) -> tuple[int, int]:
        return size * self.number // self.parts, size * (self.number + 1) // self.parts


WHOLE = Part(0, 1)


class Content:
    """The columns of an open file or of a frame."""

    names: list[str]
    notes: Sequence[str] = ()  # guesses, as clauses
    has_own_names = True  # or else a guess or a known layout gave them
    may_lack_header = False  # then its names are really its first row
    item_separator: str | None = None  # if the format itself puts several items in a cell
    piece_bytes = 2**26  # about how much of such a file makes a piece
    most_parts = 1

    def sample(self, place: int) -> pa.Array:
        """The first rows of a column."""
        raise NotImplementedError

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        """Counts only the lines that it does not pass on."""
        raise NotImplementedError

    def nested_types(self) -> dict[int, pa.DataType]:
        return {}

    def is_empty(self) -> bool:
        return not self.names or not len(self.sample(0))

    def size(self, places: list[int]) -> int:
        """About how many bytes these columns take in memory."""
        return 0

    def slices(self, places: list[int]) -> list["Content"]:
        """Of a frame, each small enough for a piece."""
        return [self]

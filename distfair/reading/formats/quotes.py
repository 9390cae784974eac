"""Rows of cells from lines whose quotes may be doubled, escaped with a backslash, or stray."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence

from distfair.reading import limits
from distfair.reading.counts import RowCounts
from distfair.reading.formats.layout import Layout

# The libraries take one character as a delimiter.
STAND_IN = "\x1f"
# With this many whole rows between them, two quotes are surely both stray.
SURELY_ROWS = 5

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


class UnclearQuotes(Exception):
    """A row that can be read in two ways, or not as the user said. Its argument is the row's first line."""


class Splitter:
    """Takes rows from `lines`, and asks for `more` of them only while a quote is open."""

    def __init__(
        self,
        layout: Layout,
        counts: RowCounts,
        more: Callable[[], list[str]] = list,
        digit_columns: Sequence[int] = (),
    ) -> None:
        self.layout, self.counts, self.more = layout, counts, more
        self.width = len(layout.names)  # 0 while the header is still unknown
        self.digit_columns = digit_columns  # where each of the first rows has a digit
        self.lines: list[str] = []
        self.at = 0

    def next_row(self) -> list[str]:
        line = self.lines[self.at]
        self.at += 1
        if self.layout.quote not in line or self.layout.quotes == "none":
            return self._split(line)
        return self._quoted(line)

    def _split(self, line: str) -> list[str]:
        line, delimiter = line.rstrip("\r\n"), self.layout.delimiter
        most = self.width - 1 if self.layout.last_takes_rest else -1
        if delimiter != " ":
            return line.split(delimiter, most)
        # An empty cell between single spaces counts only where it completes the row.
        is_complete = line.count(" ") == self.width - 1 and not line.startswith(" ") and "\t" not in line
        return line.split(" ") if is_complete and most < 0 else line.split(None, most)

    def _quoted(self, line: str) -> list[str]:
        readings = []
        unclear = False
        for respell in self._spellings(line):
            cells, taken = self._parse(line, respell)
            if cells is None:
                continue
            if taken and not self.layout.quotes and (rows := self._rows_within(line, taken)):
                unclear |= rows < SURELY_ROWS and len(cells) == self.width
                continue
            if len(cells) == self.width or not (self.width or taken):
                return self._accept(cells, taken)
            if not any(cell.strip() for cell in cells[self.width :]) or not self.width:
                readings.append((taken, cells))
        if unclear or (self.layout.quotes and not readings and self.width and self._parse(line, str)[0] is None):
            raise UnclearQuotes(line)
        if readings:
            taken, cells = min(readings)
            return self._accept(cells, taken)
        cells, quote = [cell.strip() for cell in self._split(line)], self.layout.quote
        self.counts.remark("with a stray quote, kept as text")
        return [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == quote else cell for cell in cells]

    def _accept(self, cells: list[str], taken: int) -> list[str]:
        self.at += taken
        self.counts.remark("with a cell of several lines", bool(taken))
        if self.layout.last_takes_rest and len(cells) > self.width:
            return [*cells[: self.width - 1], self.layout.delimiter.join(cells[self.width - 1 :])]
        return cells

    def _spellings(self, line: str) -> Iterator[Callable[[str], str]]:
        """Ways to rewrite a line so that its quotes are doubled, as the standard has it."""
        quote, delimiter = self.layout.quote, re.escape(self.layout.delimiter)

        def unescaped(text: str) -> str:
            return re.sub(rf"\\([{quote}\\])", lambda match: quote * 2 if match[1] == quote else "\\", text)

        if self.layout.quotes != "backslash":
            yield str
        if self.layout.quotes != "doubled":
            yield unescaped
        if quote + " " in line and self.layout.delimiter != " ":
            yield lambda text: re.sub(rf"{quote} +(?={delimiter}|[\r\n]|$)", quote, text)

    def _parse(self, line: str, respell: Callable[[str], str]) -> tuple[list[str] | None, int]:
        """The cells, if the quotes are well formed, and how many more lines they took."""
        delimiter = self.layout.delimiter
        single = delimiter if len(delimiter) == 1 else STAND_IN
        lines = (respell(each).replace(delimiter, single) for each in self._lines_from(line))
        reader = csv.reader(lines, delimiter=single, quotechar=self.layout.quote, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            return None, 0
        return [cell.replace(single, delimiter) for cell in cells], reader.line_num - 1

    def _lines_from(self, line: str) -> Iterator[str]:
        yield line
        at, size = self.at, len(line)
        while size <= limits.LINE_BYTES:
            if at == len(self.lines):
                self.lines += self.more()
            if at == len(self.lines):
                return
            yield self.lines[at]
            at, size = at + 1, size + len(self.lines[at])

    def _rows_within(self, line: str, taken: int) -> int:
        """How many rows a quoted cell would swallow. 0 unless most of its lines look like rows."""
        opening = self._split(line)
        width = self.width or len(opening)
        inner = [self._split(each) for each in self.lines[self.at : self.at + taken] if each.strip()]

        def is_row(cells: list[str]) -> bool:
            digits = [any(map(str.isdigit, cells[at])) for at in self.digit_columns if at < len(cells)]
            return all(digits) and (len(cells) == width or (len(digits) > 1 and len(cells) < width))

        rows = sum(map(is_row, inner)) if width > 1 else 0
        return rows if 2 * rows >= len(inner) and (is_row(opening) or rows >= SURELY_ROWS) else 0

"""Rows of cells from lines whose quotes may be doubled, escaped with a backslash, or stray."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from distfair.reading import limits
from distfair.reading.counts import RowCounts
from distfair.reading.layout import Layout

# The libraries take one character as a delimiter.
STAND_IN = "\x1f"
# With this many whole rows between them, two quotes are surely both stray.
SURELY_ROWS = 5
SEVERAL_LINES = "with a cell of several lines"

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


class UnclearQuotes(Exception):
    """A row that can be read in two ways, or not as the user said. Its argument is the row's first line."""


class Reading(NamedTuple):
    cells: list[str]
    taken: int  # lines after the first
    is_escaped: bool
    hidden_rows: int  # how many of those lines look like rows, if most do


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
        self.escapes = layout.has_escapes  # whether some row has needed a backslash to escape a quote
        self.lines: list[str] = []
        self.at = 0
        # A search for a closing quote that fails would fail again from each line that it passed.
        self._searched = self._searched_in_vain = 0

    def forget_taken_lines(self) -> None:
        del self.lines[: self.at]
        self.at, self._searched, self._searched_in_vain = 0, 0, self._searched_in_vain - self.at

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
        readings = list(self._readings(line))
        if reading := self._choose(line, readings):
            return self._accept(reading)
        if self.layout.quotes and self.width and not readings:
            raise UnclearQuotes(line)
        self._searched_in_vain = max(self._searched_in_vain, self._searched)
        cells, quote = [cell.strip() for cell in self._split(line)], self.layout.quote
        self.counts.remark("with a stray quote, kept as text")
        return [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == quote else cell for cell in cells]

    def _choose(self, line: str, readings: list[Reading]) -> Reading | None:
        """None if the line's quotes are only text."""
        harmless = [each for each in readings if not each.hidden_rows]
        whole = [each for each in harmless if len(each.cells) == self.width or not self.width]
        if len({each.taken for each in whole}) > 1 and not self.escapes:
            raise UnclearQuotes(line)
        if whole:
            return whole[0]
        if any(0 < each.hidden_rows < SURELY_ROWS and len(each.cells) == self.width for each in readings):
            raise UnclearQuotes(line)
        uneven = next((each for each in harmless if self._has_no_extra(each.cells)), None)
        # Without its quotes the row would be whole. Only a delimiter within a sentence speaks for them.
        if uneven and not self.layout.quotes and len(self._split(line)) == self.width > len(uneven.cells):
            is_prose = self.layout.delimiter in ",;" and any(
                f"{self.layout.delimiter} " in cell for cell in uneven.cells
            )
            if not is_prose:
                raise UnclearQuotes(line)
        return uneven

    def _has_no_extra(self, cells: list[str]) -> bool:
        return self.layout.last_takes_rest or not any(map(str.strip, cells[self.width :]))

    def _readings(self, line: str) -> Iterator[Reading]:
        """Each way in which the row's quotes are well formed, the likeliest first."""
        stated, found = self.layout.quotes, False
        ways = [stated] if stated else ["backslash", "doubled"] if self.escapes else ["doubled", "backslash"]
        for way in ways:
            cells, taken = self._parse(self._lines_from(line)) if way == "doubled" else self._parse_escaped(line)
            if cells is None:
                continue
            found = True
            has_escapes = any("\\" + self.layout.quote in each for each in self.lines[self.at - 1 : self.at + taken])
            hidden_rows = self._rows_within(line, taken) if taken and not stated else 0
            yield Reading(cells, taken, has_escapes and way == "backslash" and not stated, hidden_rows)
            if not has_escapes:  # The other way would give the same.
                break
        if not found and self.layout.delimiter != " ":
            padding = rf"{self.layout.quote} +(?={re.escape(self.layout.delimiter)}|[\r\n]|$)"
            if cells := self._parse([re.sub(padding, self.layout.quote, line)])[0]:
                yield Reading(cells, 0, False, 0)

    def _accept(self, reading: Reading) -> list[str]:
        self.at += reading.taken
        self.escapes |= reading.is_escaped
        self.counts.remark(SEVERAL_LINES, bool(reading.taken))
        self.counts.remark("with a quote escaped by a backslash", reading.is_escaped)
        if self.layout.last_takes_rest and len(reading.cells) > self.width:
            return [*reading.cells[: self.width - 1], self.layout.delimiter.join(reading.cells[self.width - 1 :])]
        return reading.cells

    def _parse(self, lines: Iterable[str]) -> tuple[list[str] | None, int]:
        """The cells, if the quotes are doubled and closed, and how many more lines they took."""
        delimiter = self.layout.delimiter
        single = delimiter if len(delimiter) == 1 else STAND_IN
        lines = (each.replace(delimiter, single) for each in lines)
        reader = csv.reader(lines, delimiter=single, quotechar=self.layout.quote, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            return None, 0
        return [cell.replace(single, delimiter) for cell in cells], reader.line_num - 1

    def _parse_escaped(self, line: str) -> tuple[list[str] | None, int]:
        """As Spark writes it: a backslash escapes only within quotes. The parser would take it so everywhere."""
        quote = self.layout.quote

        def doubled(text: str) -> str:
            return "\\".join(each.replace("\\" + quote, quote * 2) for each in text.split("\\\\"))

        cells, taken = self._parse(map(doubled, self._lines_from(line)))
        row = "".join(self.lines[self.at - 1 : self.at + taken])
        parts = re.split(rf"(?s)({quote}(?:[^{quote}\\]++|\\.)*+{quote})", row) if cells else [quote]
        if any(quote in outside or outside.endswith("\\") for outside in parts[:-1:2]) or quote in parts[-1]:
            return None, 0
        parts[1::2] = map(doubled, parts[1::2])
        return self._parse(["".join(parts)])[0], taken

    def _lines_from(self, line: str) -> Iterator[str]:
        yield line
        at, size = self.at, len(line)
        while size <= limits.LINE_BYTES and self.at >= self._searched_in_vain:
            if at == len(self.lines):
                self.lines += self.more()
            if at == len(self.lines):
                return
            self._searched = at + 1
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
        return (
            rows if 2 * rows >= len(inner) and (len(opening) == width or is_row(opening) or rows >= SURELY_ROWS) else 0
        )

"""Delimited text. Arrow parses each block whose lines are all plain rows; any other block is taken row by row."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distfair.errors import InputError
from distfair.reading.counts import RowCounts
from distfair.reading.datasets.layouts import known_layout
from distfair.reading.formats.content import BATCH_ROWS, Content, Part, Stored
from distfair.reading.formats.layout import Layout
from distfair.reading.formats.quotes import STAND_IN, Splitter, UnclearQuotes
from distfair.reading.formats.sniffing import sniff, split_head
from distfair.reading.formats.text import Text
from distfair.reading.request import Request

PIECE_BYTES = 2**26


def open_delimited(text: Text, request: Request, expected: Sequence[str]) -> Content | None:
    lines, file, settings = text.head(), text.file, request.settings
    if not (filled := [line for line in lines if line.strip()]):
        return None
    is_described = settings.delimiter or settings.layout or settings.header is not None
    layout = None if is_described else known_layout(file.name, filled)
    layout = layout or sniff(lines, request, file.label, expected, bool(file.partition))
    return layout and Delimited(text, layout, request, lines)


class Delimited(Content):
    def __init__(self, text: Text, layout: Layout, request: Request, head: list[str]) -> None:
        self.text, self.layout, self.request = text, layout, request
        self.names, self.label = list(layout.names), text.file.label
        self.item_separator = layout.delimiter if layout.is_lines else None
        lines = head[layout.skipped_lines :]
        if layout.rewrite:
            lines = _lines(b"".join(layout.rewrite(iter(["".join(lines).encode()]))))
        self.head = split_head(lines, layout)
        # A line's end may lie within quotes, where a file must not be cut.
        is_plain = layout.rewrite is None and all(row.end == row.start + 1 for row in self.head)
        text.can_be_cut &= is_plain and layout.quotes in (None, "none")
        self.most_parts, self.piece_bytes = 2**30 if text.can_be_cut else 1, PIECE_BYTES

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return [*self.text.notes, *self.layout.notes]

    def sample(self, place: int) -> pa.Array:
        return pa.array([row.cells[place] if place < len(row.cells) else None for row in self.head], pa.large_string())

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        blocks = self.text.blocks(part, self._row_start)
        if not part.number:
            counts.skip("above the header", self.layout.above)
            blocks = _without_lines(blocks, self.layout.skipped_lines)
        if self.layout.rewrite:
            blocks = self.layout.rewrite(blocks)
        for block in blocks:
            if stored := self._parse_plain(block, places):
                yield stored
            else:
                yield from self._parse_rows(block, blocks, places, part, counts)

    @cached_property
    def _cell_pattern(self) -> str:
        quote, delimiter = self.layout.quote, re.escape(self.layout.delimiter[0])
        return rf"(?:{quote}(?:[^{quote}\r\n]|{quote}{quote})*{quote}|[^{quote}{delimiter}\r\n]*)"

    @cached_property
    def _row_start(self) -> re.Pattern:
        """A line's end before three whole rows, which is hardly within quotes."""
        cell, delimiter = self._cell_pattern.replace("*", "*+"), re.escape(self.layout.delimiter)
        row = rf"{cell}(?:{delimiter}{cell}){{{len(self.names) - 1}}}\r?\n"
        return re.compile(rf"\n(?=(?:{row}){{3}})".encode())

    def _parse_plain(self, block: bytes, places: list[int]) -> Stored | None:
        """None unless each line is one row of the header's width."""
        layout, delimiter = self.layout, self.layout.delimiter
        has_quotes = layout.quotes != "none" and layout.quote.encode() in block
        if layout.is_lines or (layout.header and layout.header.encode() in block) or len(self.names) == 1:
            return None
        if delimiter == " " and (b"\t" in block or b"\n " in block or block.startswith(b" ")):
            return None
        if len(delimiter.encode()) > 1:
            if has_quotes or STAND_IN.encode() in block:
                return None
            block, delimiter = block.replace(delimiter.encode(), STAND_IN.encode()), STAND_IN
        if has_quotes:
            cell = self._cell_pattern
            pattern = rf"^(?:{cell}(?:{re.escape(delimiter)}|[\r\n]))*$".replace("\\\t", "\t")
            if layout.quotes == "backslash" or not pc.match_substring_regex(pa.array([block]), pattern)[0].as_py():
                return None
        names = [str(at) for at in range(len(self.names))]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=has_quotes and layout.quote),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types={names[at]: pa.string() for at in places},
                    include_columns=[names[at] for at in places],
                ),
            )
        except pa.ArrowInvalid:
            return None
        return {at: table.column(names[at]).combine_chunks() for at in places}

    def _parse_rows(
        self, block: bytes, later: Iterator[bytes], places: list[int], part: Part, counts: RowCounts
    ) -> Iterator[Stored]:
        width, is_cut = len(self.names), self.text.can_be_cut and part.number < part.parts - 1

        def more() -> list[str]:
            following = next(later, None)
            if following is None and is_cut:
                self._check_cut(splitter.lines[splitter.at - 1], part)
            return _lines(following or b"")

        splitter, rows = Splitter(self.layout, counts, more, self._digit_columns()), []
        splitter.lines = _lines(block)
        while splitter.at < len(splitter.lines):
            line = splitter.lines[splitter.at]
            if line.isspace():
                splitter.at += 1
                continue
            try:
                cells = splitter.next_row()
            except UnclearQuotes:
                raise self._unclear(line) from None
            if self.layout.header and line.lstrip("\ufeff").strip() == self.layout.header:
                counts.skip("repeating the header")
            elif len(cells) == width or (cells := self._evened(cells, line, counts)):
                rows.append(cells)
            if len(rows) * width >= BATCH_ROWS:
                yield _stored(rows, places)
                rows = []
                del splitter.lines[: splitter.at]
                splitter.at = 0
        yield _stored(rows, places)

    def _digit_columns(self) -> list[int]:
        rows = [row.cells for row in self.head if len(row.cells) == len(self.names)]
        return [at for at in range(min(len(self.names), 50)) if rows and all(re.search(r"\d", row[at]) for row in rows)]

    def _evened(self, cells: list[str], line: str, counts: RowCounts) -> list[str]:
        """Missing cells are empty. Extra ones mean that the columns have shifted."""
        width = len(self.names)
        if line.startswith("# "):
            counts.skip("that are comments")
            return []
        if any(cell.strip() for cell in cells[width:]):
            problem = f"the row {line.strip()[:60]!r} does not have the header's {width} cells"
            remedy = f"Put quotes around cells that hold {self.layout.delimiter!r}, and double the quotes within them"
            if self.request.required[:2] == ("user", "item"):
                remedy += f". If a user's items follow on one line, say {self.request.setting(layout='lines')}"
            raise InputError(f"{self.label}: {problem}. {remedy}.")
        counts.remark("with cells missing at the end", 1 < len(cells) < width)
        return (cells + [""] * width)[:width]

    def _check_cut(self, line: str, part: Part) -> None:
        """A quote is open where this part ends. If the next part closes it, that part cannot know."""
        rest = self.text.blocks(Part(part.number + 1, part.parts), self._row_start)
        lines = [line, *_lines(next(rest, b""))]
        rest.close()
        if split_head(lines, self.layout, 1)[0].end > 1:
            raise self._unclear(line)

    def _unclear(self, line: str) -> InputError:
        start, setting = line.strip()[:60], self.request.setting
        if self.layout.quotes:
            return InputError(f"{self.label}: the row {start!r} has a quote that is not closed. Close or remove it.")
        return InputError(
            f"{self.label}: a quote in the row {start!r} closes only on a later line, and the lines between look like"
            f" rows. If they are, remove the quote or say {setting(quotes='none')}. If they are one cell, say"
            f" {setting(quotes='doubled')}."
        )


def _lines(block: bytes) -> list[str]:
    return io.StringIO(block.decode(), newline="").readlines()


def _stored(rows: list[list[str]], places: list[int]) -> Stored:
    return {at: pa.array([row[at] for row in rows], pa.large_string()) for at in places}


def _without_lines(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        if count:
            lines = re.split(rb"\r\n?|\n", block, maxsplit=count)
            block, count = lines[-1], count - (len(lines) - 1)
        if block:
            yield block

"""Delimited text. Arrow parses each block of well-formed rows; any other block is taken row by row."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.csv

from distfair.errors import InputError
from distfair.reading.counts import RowCounts
from distfair.reading.datasets.layouts import known_layout
from distfair.reading.formats.blocks import parse_block, row_start
from distfair.reading.formats.content import BATCH_ROWS, Content, Part, Stored
from distfair.reading.formats.quotes import Splitter, UnclearQuotes
from distfair.reading.formats.sniffing import Row, sniff, split_head
from distfair.reading.formats.text import Text
from distfair.reading.layout import Layout
from distfair.reading.request import Request

PIECE_BYTES = 2**26


def open_delimited(text: Text, request: Request, expected: Sequence[str]) -> Content | None:
    lines, file, settings = text.head(), text.file, request.settings
    if not (filled := [line for line in lines if line.strip()]):
        return None
    is_described = settings.delimiter or settings.layout or settings.header is not None
    layout = None if is_described else known_layout(file.name, filled)
    layout = layout or sniff(lines, request, file.label, expected, bool(file.partition))
    return Delimited(text, layout, request, lines) if layout else None


class Delimited(Content):
    may_lack_header = True

    def __init__(self, text: Text, layout: Layout, request: Request, head: list[str]) -> None:
        self.text, self.layout, self.request = text, layout, request
        self.names, self.label = list(layout.names), text.file.label
        self.has_own_names = bool(layout.header) and not layout.is_lines
        self.item_separator = layout.delimiter if layout.is_lines else None
        self._first_lines = head[layout.skipped_lines :]
        # A line's end may lie within quotes, where a file must not be cut.
        spans_lines = layout.quote in "".join(head) and any(row.end > row.start + 1 for row in self.head)
        text.can_be_cut &= not (spans_lines or layout.rewrite or layout.quotes in ("doubled", "backslash"))
        self.most_parts, self.piece_bytes = 2**30 if text.can_be_cut else 1, PIECE_BYTES

    @cached_property
    def head(self) -> list[Row]:
        lines = self._first_lines
        if self.layout.rewrite:
            lines = _lines(b"".join(self.layout.rewrite(iter(["".join(lines).encode()]))))
        return split_head(lines, self.layout)

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return [*self.text.notes, *self.layout.notes]

    def sample(self, place: int) -> pa.Array:
        return pa.array([row.cells[place] if place < len(row.cells) else None for row in self.head], pa.large_string())

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        blocks: Iterator[bytes] = self.text.blocks(part, row_start(self.layout))
        if not part.number:
            counts.skip("above the header", self.layout.above)
            blocks = _without_lines(blocks, self.layout.skipped_lines)
        if self.layout.rewrite:
            blocks = self.layout.rewrite(blocks)
        begun = b""  # a row whose quote was open at the end of the last block
        for block in blocks:
            block, begun = begun + block, b""
            if parsed := parse_block(block, self.layout, places, lambda: self._digit_columns, counts):
                stored, begun = parsed
                yield stored
            else:
                yield from self._parse_rows(block, blocks, places, part, counts)
        if begun:
            yield from self._parse_rows(begun, blocks, places, part, counts)

    def _parse_rows(
        self, block: bytes, later: Iterator[bytes], places: list[int], part: Part, counts: RowCounts
    ) -> Iterator[Stored]:
        width, is_cut = len(self.names), self.text.can_be_cut and part.number < part.parts - 1

        def more() -> list[str]:
            following = next(later, None)
            if following is None and is_cut:
                self._check_cut(splitter.lines[splitter.at - 1], part)
            return _lines(following or b"")

        splitter, rows = Splitter(self.layout, counts, more, self._digit_columns), []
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
                splitter.forget_taken_lines()
        yield _stored(rows, places)

    @cached_property
    def _digit_columns(self) -> list[int]:
        """Where each of the first rows has a digit. A line that has none there is no row."""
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
            if self.request.has_pairs:
                remedy += f". If a user's items follow on one line, say {self.request.setting(layout='lines')}"
            raise InputError(f"{self.label}: {problem}. {remedy}.")
        counts.remark("with cells missing at the end", 1 < len(cells) < width)
        return (cells + [""] * width)[:width]

    def _check_cut(self, line: str, part: Part) -> None:
        """A quote is open where this part ends. If the next part closes it, that part cannot know."""
        rest = self.text.blocks(Part(part.number + 1, part.parts), row_start(self.layout))
        lines = [line, *_lines(next(rest, b""))]
        rest.close()
        if split_head(lines, self.layout, 1)[0].end > 1:
            raise self._unclear(line)

    def _unclear(self, line: str) -> InputError:
        start, setting = line.strip()[:60], self.request.setting
        if self.layout.quotes:
            return InputError(f"{self.label}: the row {start!r} has a quote that is not closed. Close or remove it.")
        return InputError(
            f"{self.label}: the quotes in the row {start!r} may enclose other cells or rows, or be stray. If they"
            f" are stray, remove them or say {setting(quotes='none')}. If they enclose one cell, say"
            f" {setting(quotes='doubled')}, or `backslash` if that escapes its quotes."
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

"""Blocks of delimited text that leave nothing to judge, which Arrow parses whole."""

import re
from collections.abc import Callable, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distfair.reading.counts import RowCounts
from distfair.reading.formats.content import Stored
from distfair.reading.formats.quotes import SEVERAL_LINES, STAND_IN
from distfair.reading.layout import Layout


def row_start(layout: Layout) -> re.Pattern:
    """A line's end before three whole rows, which is hardly within quotes."""
    cell = _cell(layout, r"\r\n").replace("*", "*+")
    row = rf"{cell}(?:{re.escape(layout.delimiter)}{cell}){{{len(layout.names) - 1}}}\r?\n"
    return re.compile(rf"\n(?=(?:{row}){{3}})".encode())


def _cell(layout: Layout, not_in_quotes: str) -> str:
    quote = layout.quote
    return rf"(?:{quote}(?:[^{quote}{not_in_quotes}]|{quote}{quote})*{quote}|[^{quote}{_delimiter(layout)}\r\n]*)"


def _delimiter(layout: Layout) -> str:
    """As all three engines of regular expressions spell it."""
    first = layout.delimiter[0]
    return rf"\x{ord(first):02x}" if first.isascii() else first


def _is_well_formed(block: bytes, layout: Layout, not_in_quotes: str) -> bool:
    pattern = rf"^(?:{_cell(layout, not_in_quotes)}[{_delimiter(layout)}\r\n])*$"
    return pc.match_substring_regex(pa.array([block]), pattern)[0].as_py()


def parse_block(
    block: bytes, layout: Layout, places: list[int], digit_columns: Callable[[], list[int]], counts: RowCounts
) -> tuple[Stored, bytes] | None:
    """The rows, and the start of a last row whose quote is still open. None unless all are whole and well formed."""
    delimiter, rest, spanning = layout.delimiter, b"", 0
    has_quotes = layout.quotes != "none" and layout.quote.encode() in block
    if layout.is_lines or len(layout.names) == 1 or (layout.header and layout.header.encode() in block):
        return None
    if delimiter == " " and (b"\t" in block or b"\n " in block or block.startswith(b" ")):
        return None
    if len(delimiter.encode()) > 1:
        if has_quotes or STAND_IN.encode() in block:
            return None
        block, delimiter = block.replace(delimiter.encode(), STAND_IN.encode()), STAND_IN
    if has_quotes and (layout.quotes == "backslash" or layout.has_escapes) and b"\\" in block:
        return None
    if has_quotes and not _is_well_formed(block, layout, r"\r\n"):
        size, spanning = _closed_rows(block, layout, digit_columns())
        block, rest = block[:size], block[size:]
        if not spanning or not _is_well_formed(block, layout, ""):
            return None
    names = [str(at) for at in range(len(layout.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=has_quotes and layout.quote, newlines_in_values=bool(spanning)
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types={names[at]: pa.string() for at in places},
                include_columns=[names[at] for at in places],
            ),
        )
    except pa.ArrowInvalid:
        return None
    counts.remark(SEVERAL_LINES, spanning)
    return {at: table.column(names[at]).combine_chunks() for at in places}, rest


def _closed_rows(block: bytes, layout: Layout, digit_columns: Sequence[int]) -> tuple[int, int]:
    """The bytes up to the last closed quote, and how many rows among them span lines. 0 if one might hide a row."""
    if layout.delimiter == " " or block.count(b"\r") != block.count(b"\r\n"):
        return 0, 0
    lines = pl.Series([block.decode()]).str.split("\n").explode(empty_as_null=False)[:-1]
    ends_open = lines.str.count_matches(layout.quote, literal=True).cum_sum() % 2 == 1
    if ends_open.all():
        return 0, 0
    closed = (~ends_open).arg_true()[-1] + 1
    lines, ends_open = lines[:closed], ends_open[:closed]
    starts_open = ends_open.shift(1, fill_value=False)
    if not layout.quotes:
        cells = lines.filter(starts_open).str.split(layout.delimiter)
        like_rows = (cells.list.len() == len(layout.names)) | (len(digit_columns) > 1)
        for at in digit_columns[:2]:
            like_rows &= cells.list.get(at, null_on_oob=True).str.contains(r"\d").fill_null(False)
        if like_rows.any():
            return 0, 0
    return int(lines.str.len_bytes().sum()) + closed, int((ends_open & ~starts_open).sum())

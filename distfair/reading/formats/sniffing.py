"""The layout of delimited text, from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from distfair.errors import InputError
from distfair.reading import limits
from distfair.reading.counts import RowCounts
from distfair.reading.formats.header import MOST_TITLE_ROWS, find_header, header_score
from distfair.reading.formats.quotes import Splitter, UnclearQuotes
from distfair.reading.layout import Layout
from distfair.reading.numbers import is_number
from distfair.reading.request import Request

DELIMITERS = ("\t", ",", ";", "|", "::", "\x01", " ")


class Row(NamedTuple):
    cells: list[str]
    start: int  # its first line
    end: int


def split_head(lines: list[str], layout: Layout, most: int | None = None) -> list[Row]:
    """The rows that are not blank."""
    return _split(Splitter(layout, RowCounts(role="")), lines, most)


def _split(splitter: Splitter, lines: list[str], most: int | None = None) -> list[Row]:
    splitter.lines = lines
    rows: list[Row] = []
    while (start := splitter.at) < len(lines) and len(rows) != most:
        try:
            cells = [cell.strip() for cell in splitter.next_row()]
        except UnclearQuotes:  # It is refused when the rows are read.
            continue
        if any(cells):
            rows.append(Row(cells, start, splitter.at))
    return rows


def sniff(lines: list[str], request: Request, label: str, expected: Sequence[str], is_partition: bool) -> Layout | None:
    """None if there are no rows."""
    settings = request.settings
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0])  # Excel's
    lines = ["\n", *lines[1:]] if declared else lines
    first = next((line.strip() for line in lines if line.strip()), "")
    quote = "'" if re.fullmatch(r"('[^']*'\W{1,2})+'[^']*'", first[:1000]) else '"'
    layout = Layout("", quotes=settings.quotes, quote=quote)
    delimiter = (
        settings.delimiter or (declared and declared[1]) or _delimiter(lines, layout, request, label, is_partition)
    )
    layout = replace(layout, delimiter=delimiter)
    if settings.layout != "lines" and any(_is_too_wide(line, layout) for line in lines[:MOST_TITLE_ROWS]):
        problem = f"has more than the limit of {limits.COLUMNS:,} columns"
        raise InputError(f"{label}: {problem}. Give each pair of user and item a row of its own.")
    rows = _split(splitter := Splitter(layout, RowCounts(role="")), lines)
    if splitter.escapes:
        layout = replace(layout, has_escapes=True)
        rows = split_head(lines, layout)
    if not rows:
        return None
    found = find_header([row.cells for row in rows], request, label, expected)
    header = lines[rows[found.above].start].strip() if found.has_header else ""
    notes = found.notes
    if not found.has_header and not settings.delimiter and delimiter in (";", "|", "::"):
        notes = [f"its cells were split at {delimiter!r}", *notes]
    return replace(
        layout,
        names=found.names,
        skipped_lines=rows[found.first_row - 1].end if found.first_row else int(bool(declared)),
        above=found.above,
        header=header,
        last_takes_rest=found.is_lines,
        is_lines=found.is_lines,
        notes=notes,
    )


def _is_too_wide(line: str, layout: Layout) -> bool:
    if len(line) < limits.COLUMNS:
        return False
    unquoted = line.split(layout.quote)[::2]
    return sum(each.count(layout.delimiter) for each in unquoted) >= limits.COLUMNS


def _delimiter(lines: list[str], layout: Layout, request: Request, label: str, is_partition: bool) -> str:
    """The one under which a header names the wanted columns. Ids may hold all the others."""
    text = "".join(line[:10_000] for line in lines[: 2 * MOST_TITLE_ROWS])
    present = [each for each in DELIMITERS if each in text]
    if is_partition and not any(each in lines[0].strip() for each in present):
        return ","  # The folders' names give all columns but one.
    if len(present) < 2:
        return present[0] if present else ","
    merits = {}
    for delimiter in present:
        tried = replace(layout, delimiter=delimiter)
        short = [line for line in lines if not _is_too_wide(line, tried)]
        rows = [row.cells for row in split_head(short, tried, 2 * MOST_TITLE_ROWS)]
        merits[delimiter] = _merit(rows, request, delimiter)
    best = max(merits, key=lambda each: merits[each])
    rivals = [each for each in present if merits[each] == merits[best] and each != " "]
    if len(rivals) > 1 and best != "\t" and merits[best].is_even and not merits[best].named:
        problem = f"its cells could be separated by {rivals[0]!r} or by {rivals[1]!r}"
        raise InputError(f"{label}: {problem}. Say which, as in {request.setting(delimiter=rivals[0])}.")
    return best


class _Merit(NamedTuple):
    """Compared in this order."""

    named: int = 0  # required fields in the header
    is_split: bool = False  # most rows have several cells
    is_not_space: bool = False
    is_even: bool = False  # nearly all rows have one width
    is_tab: bool = False
    numbers: float = 0  # cells in a row, on average


def _merit(rows: list[list[str]], request: Request, delimiter: str) -> _Merit:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return _Merit()
    named, at = header_score(rows, request)
    count = max(widths.values())
    # A title in plain words may name fields too, but the rows beneath it have another width.
    if named and delimiter == " " and at + 1 < len(rows) and abs(len(rows[at]) - len(rows[at + 1])) > 1:
        named = 0
    below = rows[at:] if named else rows
    is_split = 2 * sum(len(row) > 1 for row in below) > len(below)
    cells = [cell for row in rows for cell in row[:20]]
    numbers = sum(0.75 if "," in cell else 1 for cell in cells if is_number(cell)) / len(rows)
    return _Merit(
        named * is_split, is_split, delimiter != " ", count >= 0.9 * widths.total(), delimiter == "\t", numbers
    )

"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from distfair.errors import InputError
from distfair.reading.counts import RowCounts
from distfair.reading.files import File, check_growth
from distfair.reading.formats.content import SAMPLE_ROWS, Content, Part, Stored
from distfair.reading.formats.header import find_header, header_score
from distfair.reading.names import plain
from distfair.reading.request import Request

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Sheet(Content):
    may_lack_header = True

    def __init__(self, rows: list[list[str]], request: Request, label: str, notes: list[str]) -> None:
        header = find_header(rows[:SAMPLE_ROWS], request, label)
        self.names, self.notes = header.names, [*notes, *header.notes]
        self.above, self.rows = header.above, rows[header.first_row :]
        self.has_own_names = header.has_header and not header.is_lines
        if header.is_lines:
            self.item_separator = "\x1f"
            self.rows = [[row[0], "\x1f".join(row[1:])] for row in self.rows]

    def sample(self, place: int) -> pa.Array:
        return pa.array([row[place] for row in self.rows[:SAMPLE_ROWS]], pa.large_string())

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        if not part.number:
            counts.skip("above the header", self.above)
            yield {at: pa.array([row[at] for row in self.rows], pa.large_string()) for at in places}


def open_workbook(file: File, stream: IO[bytes], request: Request) -> Content | None:
    import python_calamine

    if zipfile.is_zipfile(stream):
        check_growth(file.label, file.size, sum(each.file_size for each in zipfile.ZipFile(stream).infolist()))
    stream.seek(0)
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(stream)
        names = [each.name for each in book.sheets_metadata if each.typ == python_calamine.SheetTypeEnum.WorkSheet]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except python_calamine.CalamineError as error:
        problem = f"is not a workbook that can be read ({str(error)[:100]})"
        raise InputError(f"{file.label}: {problem}. Save it as .xlsx without a password, or as CSV.") from None
    starts = {
        name: rows for name, sheet in sheets.items() if sheet.height and (rows := _rows(sheet.to_python(nrows=50)))
    }
    if not starts:
        return None
    name = _choose_sheet(starts, request, file.label)
    notes = [f"the sheet {name!r} was read"] if len(starts) > 1 else []
    return Sheet(_rows(sheets[name].to_python()), request, file.label, notes)


def _choose_sheet(starts: dict[str, list[list[str]]], request: Request, label: str) -> str:
    if request.settings.sheet is not None:
        found = [name for name in starts if name == request.settings.sheet]
    else:
        scores = {name: header_score(rows, request)[0] for name, rows in starts.items()}
        found = [name for name, score in scores.items() if score == max(scores.values())]
        found = [name for name in found if plain(name) == request.role] or found
    if len(found) != 1:
        sheets, remedy = ", ".join(map(repr, list(starts)[:12])), request.setting(sheet=(found or list(starts))[0])
        raise InputError(f"{label}: has the sheets {sheets}. Choose one with {remedy}.")
    return found[0]


def _rows(cells: list[list[Any]]) -> list[list[str]]:
    rows = ([_as_text(cell) for cell in row] for row in cells)
    return [row for row in rows if any(row)]


def _as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        # A spreadsheet keeps fifteen digits. This spelling tells that an id has lost the rest.
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14E}"
    return str(cell).strip()

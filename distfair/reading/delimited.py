"""Delimited text: find its header among any title rows, then stream its columns as text."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.csv

from distfair.errors import InputError
from distfair.reading import layouts
from distfair.reading.columns import Request
from distfair.reading.counts import RowCounts
from distfair.reading.files import File

HEAD_LINES, BLOCK_BYTES = 200, 2**24
DOUBLE_COLON = "\x1f"  # CSV readers take one character


def batches(
    file: File, head: str, encoding: str, request: Request, account: RowCounts, notes: list[str]
) -> tuple[list[str], dict[str, int], Iterator[pl.DataFrame]]:
    """The column names, the place of each wanted field, and batches whose columns are named by place."""
    lines = list(islice(io.StringIO(head, newline=None), HEAD_LINES))
    layout = layouts.layout_of(file.name, next(line.strip() for line in lines if line.strip()))
    if layout:
        names = [*layout.columns, "item"] if layout == layouts.NETFLIX else list(layout.columns)
        return names, request.locate(names, file.label), _split_lines(file, encoding, layout, skip=0)

    import clevercsv  # Slow to import, and a job on Parquet never needs it.

    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines if line.strip()).replace("::", DOUBLE_COLON)
    dialect = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=f",;\t|{DOUBLE_COLON}")
    separator = (dialect and dialect.delimiter) or " "
    reader = csv.reader(
        (line.replace("::", separator) if separator == DOUBLE_COLON else line for line in lines), delimiter=separator
    )
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    names, skip, above = _header(rows, request, file.label, notes)
    account.read += above
    account.drop("above the header", above)
    places = request.locate(names, file.label)
    if separator == DOUBLE_COLON:
        return names, places, _split_lines(file, encoding, layouts.Layout("::", tuple(names)), skip)
    return names, places, _parse(file, encoding, separator, len(names), skip, sorted(set(places.values())))


def _header(
    rows: list[tuple[list[str], int]], request: Request, label: str, notes: list[str]
) -> tuple[list[str], int, int]:
    """The column names, the lines before the first row of data, and the rows above the header."""
    filled = [(row, line) for row, line in rows if any(row)]
    wide = [at for at, (row, _) in enumerate(filled) if sum(map(bool, row)) > 1]
    if not wide:
        raise InputError(f"{label}: has one column, but {request.role} need more. Separate them with commas or tabs.")
    best = max(wide[:50], key=lambda at: request.recognised(filled[at][0]))
    if not request.recognised(filled[best][0]):
        best = wide[0]
        first, below = filled[best][0], [row for row, _ in filled[best + 1 :]]
        if _is_data(first, below):
            fields = [*request.required, *(["rating"] if "rating" in request.optional else [])]
            names = [f"column {at + 1}" for at in range(max(len(row) for row, _ in filled))]
            if not any(isinstance(choice, int) for choice in request.named.values()):
                fields = fields[: sum(map(bool, first))]
                names[: len(fields)] = fields
                notes.append(f"{label} has no header, so its columns were taken as {', '.join(fields)}.")
            return names, filled[best - 1][1] if best else 0, best
    return *filled[best], best


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """A header has words over numbers, or holds no digit and nothing that recurs beneath it."""

    def is_number(cell: str) -> bool:
        return cell.lstrip("-").replace(".", "", 1).replace(",", "", 1).isdigit()

    columns = [(cell, [row[at] for row in below if at < len(row) and row[at]]) for at, cell in enumerate(first)]
    if any(others and all(map(is_number, others)) and not is_number(cell) for cell, others in columns):
        return False
    return any(any(map(str.isdigit, cell)) or cell in others for cell, others in columns)


def _parse(file: File, encoding: str, separator: str, width: int, skip: int, kept: list[int]) -> Iterator[pl.DataFrame]:
    uneven: list[str] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row.text)
        return "skip"

    def evened() -> pl.DataFrame:
        """Missing cells are empty. Extra ones mean that the columns have shifted."""
        texts = [uneven.pop() for _ in range(len(uneven))]
        rows = [next(csv.reader([text.replace("\r", " ")], delimiter=separator), []) for text in texts]
        for text, row in zip(texts, rows, strict=True):
            if any(cell.strip() for cell in row[width:]) or text.count('"') % 2:
                problem = f"the row {text[:60]!r} does not have the header's {width} cells"
                raise InputError(
                    f"{file.label}: {problem}. Put quotes around cells that hold {separator!r} or a quote."
                )
        cells = {str(at): [row[at] if at < len(row) else None for row in rows] for at in kept}
        return pl.DataFrame(cells, dict.fromkeys(cells, pl.String))

    names = [str(at) for at in range(width)]
    with file.open() as stream:
        reader = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=skip, column_names=names, encoding=encoding
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), include_columns=[names[at] for at in kept]
            ),
        )
        for batch in reader:
            yield pl.DataFrame(batch)
            yield evened()
    yield evened()


def line_blocks(file: File, encoding: str) -> Iterator[str]:
    """The text, cut at line ends."""
    with io.TextIOWrapper(file.open(), encoding) as text:
        while block := text.read(BLOCK_BYTES):
            yield block + text.readline()


def _split_lines(file: File, encoding: str, layout: layouts.Layout, skip: int) -> Iterator[pl.DataFrame]:
    width, item, line = len(layout.columns), None, pl.col("line")
    for block in line_blocks(file, encoding):
        lines = pl.Series("line", [block]).str.split("\n").explode().slice(skip).to_frame().filter(line != "")
        skip = 0
        if layout == layouts.NETFLIX:
            heading = line.str.strip_chars().str.ends_with(":")
            owner = pl.when(heading).then(line.str.strip_chars(": ")).forward_fill().fill_null(pl.lit(item, pl.String))
            lines = lines.with_columns(owner.alias(str(width)))
            item, lines = lines[str(width)][-1], lines.filter(~heading)
        cells = line.str.splitn(layout.separator, width).struct.rename_fields([str(at) for at in range(width)])
        frame = lines.with_columns(cells).unnest("line")
        if layout == layouts.ML_100K_ITEMS:
            flags = pl.col(str(width - 1)).str.split("|")
            genres = (
                pl.when(flags.list.get(at, null_on_oob=True) == "1").then(pl.lit(genre))
                for at, genre in enumerate(layouts.ML_100K_GENRES)
            )
            frame = frame.with_columns(pl.concat_str(genres, separator="|", ignore_nulls=True).alias(str(width - 1)))
        yield frame

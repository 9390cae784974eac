"""Batches of the wanted columns, from a file of any format or from a data frame."""

import io
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import chardet
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from distfair.errors import InputError
from distfair.reading import delimited
from distfair.reading.columns import Request
from distfair.reading.counts import RowCounts
from distfair.reading.files import File

HEAD_BYTES, BATCH_ROWS = 2**24, 2**20
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


class Opened(NamedTuple):
    names: list[str]  # of all columns, as the file has them
    places: dict[str, int]  # of the wanted fields among them
    batches: Iterator[pl.DataFrame]  # with columns named by place


def open_file(file: File, request: Request, account: RowCounts, notes: list[str]) -> Opened | None:
    """None if the file is empty."""
    with file.open() as stream:
        start = stream.read(4)
        if start == b"PAR1":
            return _parquet(file, request)
        head = start + stream.read(HEAD_BYTES)
    if not head:
        return None
    encoding = chardet.detect(head, max_bytes=len(head), include_encodings=ENCODINGS)["encoding"]
    if not encoding or start.startswith(b"PK\x03"):
        raise InputError(f"{file.label}: is not Parquet, delimited text or JSON Lines. Save it as one of them.")
    encoding = encoding.replace("ascii", "utf-8")  # Only the head was seen.
    text = head.decode(encoding, "replace")
    if not text.strip():
        return None
    if text.lstrip().startswith('{"') or file.name.endswith((".json", ".jsonl", ".ndjson")):
        return _json_lines(file, text, encoding, request)
    return Opened(*delimited.batches(file, text, encoding, request, account, notes))


def open_frame(frame: Any, request: Request, label: str) -> Opened:
    if hasattr(frame, "iloc"):
        # pandas may keep ids in its index, and anything at all in the columns that are not wanted.
        frame = (frame.reset_index() if any(frame.index.names) else frame).rename(columns=str)
        names = list(frame.columns)
        places = request.locate(names, label)
        columns = {str(at): frame.iloc[:, at] for at in places.values()}
        table = {
            at: each.astype("string") if each.dtype == object and not _holds_lists(each) else each
            for at, each in columns.items()
        }
        return Opened(names, places, pl.DataFrame(pa.table(table)).iter_slices(BATCH_ROWS))
    frame = frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)
    places = request.locate(frame.columns, label)
    wanted = frame.select(pl.nth(at).alias(str(at)) for at in places.values())
    return Opened(frame.columns, places, wanted.iter_slices(BATCH_ROWS))


def _holds_lists(column: Any) -> bool:
    return any(hasattr(cell, "__len__") and not isinstance(cell, str | bytes) for cell in column.dropna()[:1])


def _parquet(file: File, request: Request) -> Opened:
    stream = file.open()
    parquet = pq.ParquetFile(stream if stream.seekable() else io.BytesIO(stream.read()))
    names = parquet.schema_arrow.names
    places = request.locate(names, file.label)
    kept = {names[at]: str(at) for at in places.values()}
    batches = (pl.DataFrame(batch).rename(kept) for batch in parquet.iter_batches(BATCH_ROWS, columns=list(kept)))
    return Opened(names, places, batches)


def _json_lines(file: File, head: str, encoding: str, request: Request) -> Opened:
    try:
        lines = list(islice(io.StringIO(head, newline=None), 1000))
        rows = [dict(json.loads(line).items()) for line in lines[: max(len(lines) - 1, 1)] if line.strip()]
    except (ValueError, AttributeError):
        raise InputError(f"{file.label}: is not JSON Lines. Write one JSON object on each line.") from None
    names = list(dict.fromkeys(key for row in rows for key in row))
    places = request.locate(names, file.label)
    kept = {names[at]: str(at) for at in places.values()}
    listed = {name for name in kept if any(isinstance(row.get(name), list) for row in rows)}
    schema = {name: pl.List(pl.String) if name in listed else pl.String for name in kept}
    blocks = (block for block in delimited.line_blocks(file, encoding) if block.strip())
    return Opened(names, places, (pl.read_ndjson(block.encode(), schema=schema).rename(kept) for block in blocks))

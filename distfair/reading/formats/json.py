"""JSON Lines of any size, and whole JSON documents."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl
import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import arrays, limits
from distfair.reading.counts import RowCounts
from distfair.reading.formats.content import Content, Part, Stored
from distfair.reading.formats.frames import Frame, frame_of
from distfair.reading.formats.text import Text
from distfair.reading.request import Request

# A document that is spread over lines has no whole object on its first, and one that is not has no second.
_TWO_LINES = re.compile(rb"\s*\{[^\r\n]*+(?<=[} \t])(?<!\{ )[\r\n]\s*\{")


def looks_like_json(start: str, name: str) -> bool:
    return bool(re.match(r'\s*(\{\s*"|\[\s*[\[{])', start) or (start.strip() and name.endswith((".json", ".jsonl"))))


def open_json(text: Text, request: Request) -> Content:
    is_named_so = text.file.name.endswith((".jsonl", ".ndjson")) and not text.start.lstrip().startswith("[")
    if is_named_so or _TWO_LINES.match(text.start.encode()):
        return JsonLines(text, request)
    with text.open() as stream:
        document = stream.read(limits.JSON_BYTES + 1)
    if _TWO_LINES.match(document):  # The first is long.
        return JsonLines(text, request)
    if len(document) > limits.JSON_BYTES:
        problem = f"is a JSON document above the limit of {limits.JSON_BYTES // 2**20} MB"
        raise InputError(f"{text.file.label}: {problem}. Write one JSON object on each line, or save it as Parquet.")
    content = _parsed(text.as_utf8(document).decode(), text.file.label)
    if isinstance(content, dict) and isinstance(content.get("data"), list):  # as pandas and many services wrap rows
        names = content.get("columns")
        content = [dict(zip(names, row, strict=False)) for row in content["data"]] if names else content["data"]
    return frame_of(content, request, text.file.label)


def _parsed(text: str, label: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        problem = f"is not valid JSON ({error}, in {text.strip()[:40]!r})"
        raise InputError(f"{label}: {problem}. Write one JSON object on each line.") from None


class JsonLines(Content):
    def __init__(self, text: Text, request: Request) -> None:
        self.text, self.request, self.notes = text, request, text.notes
        self.head = self._frame(text.head())
        self.names, self.most_parts = self.head.names, 2**30 if text.can_be_cut else 1
        self.piece_bytes = 2**27

    def _frame(self, lines: list[str]) -> Frame:
        rows = [_parsed(line, self.text.file.label) for line in lines if line.strip()]
        if not all(isinstance(row, dict) for row in rows):
            raise InputError(f"{self.text.file.label}: is not JSON Lines. Write one JSON object on each line.")
        return frame_of(rows, self.request, self.text.file.label)

    def sample(self, place: int) -> pa.Array:
        sample = self.head.sample(place)
        return sample if pa.types.is_nested(sample.type) else sample.cast(pa.large_string())

    def nested_types(self) -> dict[int, pa.DataType]:
        return self.head.nested_types()

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        schema = {self.names[at]: _with_text_leaves(self.sample(at).type) for at in places}
        # Polars reads objects only by the names of their fields.
        maps = [at for at in places if ("key",) in arrays.leaf_paths(self.sample(at).type)]
        for block in self.text.blocks(part):
            frame = None
            if not maps and not block.isspace():
                with suppress(pl.exceptions.ComputeError):
                    frame = pl.read_ndjson(block, schema=schema)
            if frame is not None:
                yield {at: arrays.from_series(frame[self.names[at]]) for at in places}
                continue
            # Python's parser takes the -Infinity that Python writes, and says best what else is wrong.
            rows = self._frame([line.decode() for line in block.splitlines()])
            found = dict(zip(rows.names, rows.columns, strict=True))
            columns = {at: found.get(self.names[at], [None] * rows.rows) for at in places}
            for at in maps:
                columns[at] = [list(cell.items()) if isinstance(cell, dict) else cell for cell in columns[at]]
            yield {at: arrays.from_python(column) for at, column in columns.items()}


def _with_text_leaves(kind: pa.DataType) -> Any:
    """One id may be a number and the next one text."""
    if arrays.is_list(kind):
        return pl.List(_with_text_leaves(kind.value_type))
    if pa.types.is_struct(kind):
        return pl.Struct({child.name: _with_text_leaves(child.type) for child in kind})
    return pl.String

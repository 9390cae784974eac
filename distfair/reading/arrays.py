"""Columns of any origin as Arrow arrays of a few plain types."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from distfair.compute.sparse import starts_of


def from_series(series: pl.Series) -> pa.Array:
    if series.dtype == pl.Object:
        return from_python(series.to_list())
    if series.dtype in (pl.Int128, pl.UInt128):
        series = series.cast(pl.String)
    return simplified(series.to_arrow())


def from_python(values: Sequence[Any]) -> pa.Array:
    """Values of mixed types become text."""
    first = next((value for value in values if not _is_missing(value)), None)
    if is_collection(first):
        cells = [_entries(value) for value in values]
        offsets = pa.array(np.cumsum([0, *map(len, cells)]))
        entries = [entry for cell in cells for entry in cell]
        if entries and isinstance(entries[0], tuple | list) and len(entries[0]) == 2:
            items, scores = zip(*entries, strict=True)
            flat = pa.StructArray.from_arrays([from_python(items), from_python(scores)], ["key", "value"])
        elif entries and isinstance(entries[0], Mapping):
            flat = _structs(entries)
        else:
            flat = from_python(entries)
        return pa.LargeListArray.from_arrays(offsets, flat)
    if isinstance(first, Mapping) and _are_maps(values[:1000]):
        return from_python([list(value.items()) if isinstance(value, Mapping) else [] for value in values])
    if isinstance(first, Mapping):
        return _structs([value if isinstance(value, Mapping) else {} for value in values])
    try:
        return simplified(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array([None if _is_missing(value) else str(value) for value in values], pa.large_string())


def is_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def _entries(cell: Any) -> list[Any]:
    if is_collection(cell):
        return cell.tolist() if hasattr(cell, "tolist") else list(cell)
    return [] if _is_missing(cell) else [cell]


def _are_maps(cells: Sequence[Any]) -> bool:
    """From items to their scores, rather than objects with named fields."""
    maps = [cell for cell in cells if isinstance(cell, Mapping)]
    values = [value for cell in maps for value in cell.values()]
    are_numbers = bool(values) and all(isinstance(value, int | float) for value in values)
    return are_numbers and (any(isinstance(value, float) for value in values) or len(set(map(frozenset, maps))) > 1)


def _structs(rows: Sequence[Mapping]) -> pa.Array:
    keys = list(dict.fromkeys(key for row in rows[:1000] for key in row))[:100] or [""]
    return pa.StructArray.from_arrays([from_python([row.get(key) for row in rows]) for key in keys], map(str, keys))


def simplified(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, without the types that Polars or Arrow's own functions cannot take."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            return _by_distinct(cells.storage, lambda value: str(uuid.UUID(bytes=value)))
        return simplified(cells.storage)
    if pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return cells.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return simplified(cells.cast(pa.large_binary()))
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return _by_distinct(cells, _bytes_as_text)
    if pa.types.is_decimal(kind):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"^0E.*", "0")
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    if pa.types.is_map(kind):
        return cells.cast(pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)])))
    if pa.types.is_dictionary(kind) and not is_text(kind.value_type):
        return simplified(cells.dictionary).take(cells.indices)
    return cells


def _by_distinct(cells: pa.Array, convert: Any) -> pa.Array:
    encoded = cells.dictionary_encode()
    texts = pa.array(map(convert, encoded.dictionary.to_pylist()), pa.large_string())
    return pa.DictionaryArray.from_arrays(encoded.indices, texts)


def _bytes_as_text(value: bytes) -> str:
    """Text that was stored as bytes stays text. Sixteen other bytes are a UUID."""
    text = value.decode(errors="replace")
    if text.isprintable() and "\ufffd" not in text:
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64, copy=False)


def with_entries(lists: pa.Array, entries: pa.Array) -> pa.Array:
    """Lists of the same lengths, which hold other entries."""
    return pa.LargeListArray.from_arrays(pa.array(starts_of(lengths(lists))), entries)


def leaf_paths(kind: pa.DataType) -> Iterable[tuple[str, ...]]:
    """The way to each field within structs and lists of structs. A column without any is its own leaf."""
    if is_list(kind):
        yield from leaf_paths(kind.value_type)
    elif pa.types.is_map(kind):
        yield from [("key",), ("value",)]
    elif pa.types.is_struct(kind):
        for child in kind:
            yield from ((child.name, *path) for path in leaf_paths(child.type))
    else:
        yield ()


def leaf(cells: pa.Array, path: tuple[str, ...]) -> pa.Array:
    if not path:
        return cells
    if is_list(cells.type):
        return with_entries(cells, leaf(simplified(cells.flatten()), path))
    if not pa.types.is_struct(cells.type) or cells.type.get_field_index(path[0]) < 0:
        return pa.nulls(len(cells), pa.string())
    return leaf(simplified(pc.struct_field(cells, [path[0]])), path[1:])

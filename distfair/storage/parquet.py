"""Write the large tables quickly. Each is a product of two small ones: users × cells, or cells × providers."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distfair.cells import CELL_COLUMNS, Cell


def cell_table(cells: Sequence[Cell]) -> pa.Table:
    types = pa.string(), pa.float64(), pa.string(), pa.float64()
    columns = zip(zip(*cells, strict=True), types, strict=True)
    return pa.table([pa.array(values, kind) for values, kind in columns], names=list(CELL_COLUMNS))


def product(outer: pa.Table, inner: pa.Table, values: dict[str, np.ndarray]) -> pa.Table:
    """Each row of `outer` with each of `inner`, beside values [outer, inner]. NaN becomes null."""
    columns = {}
    for table, spread, times in ((outer, np.repeat, len(inner)), (inner, np.tile, len(outer))):
        for name in table.column_names:
            coded = table[name].combine_chunks().dictionary_encode()
            indices = spread(coded.indices.fill_null(-1).to_numpy(), times)
            columns[name] = pa.DictionaryArray.from_arrays(_array(indices, indices >= 0), coded.dictionary, safe=False)
    return pa.table(columns | {name: _array(value, ~np.isnan(value)) for name, value in values.items()})


def _array(values: np.ndarray, valid: np.ndarray) -> pa.Array:
    bitmap = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [bitmap, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), values.size, buffers)


def to_parquet(tables: Iterable[pa.Table], statistics: bool = False) -> pa.Buffer:
    """One file of all the tables. There must be at least one."""
    tables, sink = iter(tables), pa.BufferOutputStream()
    first = next(tables)
    coded = [field.name for field in first.schema if pa.types.is_dictionary(field.type)]
    # Without Arrow's own schema in the file, readers see plain text and numbers, not dictionaries.
    options = {"store_schema": False, "write_statistics": statistics, "write_batch_size": 2**16}
    with pq.ParquetWriter(sink, first.schema, use_dictionary=coded, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return sink.getvalue()

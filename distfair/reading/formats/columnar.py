"""Formats that store typed columns: Parquet, Feather and ORC."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distfair.reading import arrays
from distfair.reading.counts import RowCounts
from distfair.reading.formats.content import BATCH_ROWS, PIECE_ROWS, SAMPLE_ROWS, WHOLE, Content, Part, Stored

# Rows with lists or many columns are read in smaller batches, of about this many values.
BATCH_VALUES = 4 * BATCH_ROWS


class Typed(Content):
    """Anything that gives Arrow record batches."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema, self.names = schema, list(schema.names)
        self._samples: dict[int, pa.Array] = {}

    def record_batches(self, names: list[str], part: Part, rows: int) -> Iterator[pa.RecordBatch | pa.Table]:
        """`rows` is the most that are wanted at a time."""
        raise NotImplementedError

    def nested_types(self) -> dict[int, pa.DataType]:
        return {at: kind for at, kind in enumerate(self.schema.types) if pa.types.is_nested(kind)}

    def sample(self, place: int) -> pa.Array:
        if place not in self._samples:
            batches = self.record_batches([self.names[place]], WHOLE, SAMPLE_ROWS)
            first = next((batch.column(0) for batch in batches if len(batch)), pa.nulls(0))
            self._samples[place] = arrays.simplified(first[:SAMPLE_ROWS])
        return self._samples[place]

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        for batch in self.record_batches([self.names[at] for at in places], part, BATCH_ROWS):
            yield {at: arrays.simplified(batch.column(self.names[at])) for at in places}


class Parquet(Typed):
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self.stream, self.metadata = stream, pq.read_metadata(stream)
        super().__init__(pq.ParquetFile(stream, metadata=self.metadata).schema_arrow)
        self.most_parts = max(self.metadata.num_row_groups, 1)
        if self.metadata.num_rows:
            rows = self.metadata.num_rows * self._values_per_row(self.names) / BATCH_VALUES * BATCH_ROWS
            self.piece_bytes = int(min(max(size / rows * PIECE_ROWS, 2**18), 2**28))

    def _values_per_row(self, names: list[str]) -> float:
        """At least that of a table of four plain columns."""
        group, wanted = self.metadata.row_group(0), set(names)
        lists = {self.names[at] for at in self.nested_types()} & wanted
        chunks = [group.column(at) for at in range(group.num_columns)] if lists else []
        listed = sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.partition(".")[0] in lists)
        return max(listed / max(group.num_rows, 1), len(wanted) / 4, 4)

    def is_empty(self) -> bool:
        return not self.metadata.num_rows

    def record_batches(self, names: list[str], part: Part, rows: int) -> Iterator[pa.RecordBatch]:
        if self.is_empty():
            return iter(())
        sizes = np.array([self.metadata.row_group(at).num_rows for at in range(self.metadata.num_row_groups)])
        owners = (np.cumsum(sizes) - (sizes + 1) // 2) * part.parts // sizes.sum()
        groups = np.flatnonzero((owners == part.number) & (sizes > 0)).tolist()
        # Text stays in the file's own dictionary, so that no id is copied for each row.
        coded = [name for name in names if self._is_coded(name)]
        parquet = pq.ParquetFile(
            self.stream, metadata=self.metadata, read_dictionary=coded, buffer_size=2**22, pre_buffer=False
        )
        rows = max(min(rows, int(BATCH_VALUES / self._values_per_row(names))), 1)
        return parquet.iter_batches(rows, groups, names, use_threads=False) if groups else iter(())

    def _is_coded(self, name: str) -> bool:
        return arrays.is_text(self.schema.types[self.names.index(name)]) and self.metadata.num_rows > 10 * SAMPLE_ROWS


class Feather(Typed):
    def __init__(self, stream: IO[bytes]) -> None:
        self.reader = pa.ipc.open_file(stream)
        super().__init__(self.reader.schema)
        self.most_parts = max(self.reader.num_record_batches, 1)

    def record_batches(self, names: list[str], part: Part, rows: int) -> Iterator[pa.RecordBatch]:
        return (self.reader.get_batch(at).select(names) for at in range(*part.of(self.reader.num_record_batches)))


class Orc(Typed):
    def __init__(self, stream: IO[bytes]) -> None:
        from pyarrow import orc

        self.reader = orc.ORCFile(stream)
        super().__init__(self.reader.schema)
        self.most_parts = max(self.reader.nstripes, 1)

    def record_batches(self, names: list[str], part: Part, rows: int) -> Iterator[pa.RecordBatch]:
        return (self.reader.read_stripe(at, names) for at in range(*part.of(self.reader.nstripes)))

"""From a shard to everything that the driver keeps of it. Workers touch no files."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from distfair.core.autoencoder import Autoencoder
from distfair.core.cells import CELL_COLUMNS
from distfair.core.evaluator import Evaluator
from distfair.core.exposure import Exposure
from distfair.core.inputs import Catalogue, Plan, Scorer, Shard
from distfair.core.moments import Moments, moments
from distfair.parts import short_name

# Shards on a GPU at once: one computes while another is copied. Further threads encode finished ones.
GPU_STREAMS, GPU_THREADS = 2, 6


@dataclass(frozen=True)
class Setup:
    """What every shard of a run has in common."""

    plan: Plan
    model: Autoencoder | Scorer | None
    catalogue: Catalogue


class Task(NamedTuple):
    number: int
    shard: Shard
    labels: pa.Table  # user, class and attributes
    membership: np.ndarray  # each user's segments

    def __str__(self) -> str:
        users = self.labels["user"]
        return f"shard {self.number} ({len(users):,} users: {', '.join(users[:3].to_pylist())}, …)"


class Outcome(NamedTuple):
    number: int
    parquet: np.ndarray  # the file's bytes, as an array so that Ray passes them without a copy
    moments: Moments
    exposure: Exposure | None


class Worker:
    """Several threads may call `evaluate` at once."""

    def __init__(self, setup: Setup, device: str, gpu_share: float = 1.0) -> None:
        self.plan = setup.plan
        self.evaluator = Evaluator(setup.plan, setup.model, setup.catalogue, device, gpu_share / GPU_STREAMS)
        self.on_gpu = self.evaluator.device.type == "cuda"
        if self.on_gpu:
            self.streams = [torch.cuda.Stream() for _ in range(GPU_STREAMS)]
            self.stream_free = threading.Semaphore(GPU_STREAMS)
        types = pa.string(), pa.float64(), pa.string(), pa.float64()
        settings = zip(*self.plan.cells, strict=True)
        self.settings = [pa.array(values, kind) for values, kind in zip(settings, types, strict=True)]

    def evaluate(self, task: Task) -> Outcome:
        with self._stream(), torch.no_grad():
            values, exposure = self.evaluator.measure(task.shard)
        return Outcome(task.number, self._parquet(task.labels, values), moments(values, task.membership), exposure)

    @contextmanager
    def _stream(self) -> Iterator[None]:
        if not self.on_gpu:
            yield
            return
        with self.stream_free:
            stream = self.streams.pop()
            try:
                with torch.cuda.stream(stream):
                    yield
            finally:
                self.streams.append(stream)

    def _parquet(self, labels: pa.Table, values: np.ndarray) -> np.ndarray:
        _, users, cells = values.shape
        columns = {}
        for name in labels.column_names:
            coded = labels[name].combine_chunks().dictionary_encode()
            columns[name] = _coded(coded, np.repeat(coded.indices.fill_null(-1), cells))
        for name, setting in zip(CELL_COLUMNS, self.settings, strict=True):
            coded = setting.dictionary_encode()
            columns[name] = _coded(coded, np.tile(coded.indices.fill_null(-1), users))
        repeated = list(columns)
        for name, value in zip(self.plan.metrics, values, strict=True):
            columns[short_name(name)] = _array(pa.float32(), value, ~np.isnan(value))
        sink = pa.BufferOutputStream()
        # Without Arrow's own schema in the file, readers see plain text and numbers, not dictionaries.
        options = {"store_schema": False, "write_statistics": False, "write_batch_size": 2**16}
        pq.write_table(pa.table(columns), sink, use_dictionary=repeated, compression="snappy", **options)
        return np.frombuffer(sink.getvalue(), np.uint8)


def _array(kind: pa.DataType, values: np.ndarray, valid: np.ndarray) -> pa.Array:
    bitmap = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, values.size, [bitmap, pa.py_buffer(values)])


def _coded(coded: pa.DictionaryArray, indices: np.ndarray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(_array(pa.int32(), indices, indices >= 0), coded.dictionary, safe=False)

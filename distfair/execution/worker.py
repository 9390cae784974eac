"""From a shard to everything that the driver keeps of it. Workers touch no files."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from distfair.components import short_name
from distfair.engine.evaluator import Evaluator
from distfair.engine.exposure import Exposure
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.moments import Moments, moments
from distfair.engine.sources import CandidateSource
from distfair.storage.parquet import cell_table, product, to_parquet

# Shards on a GPU at once: one computes while another is copied. Further threads encode finished ones.
GPU_THREADS = 6


@dataclass(frozen=True)
class Setup:
    """What every shard of a run has in common."""

    plan: Plan
    model: CandidateSource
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
        self.evaluator = Evaluator(setup.plan, setup.model, setup.catalogue, device, gpu_share)
        self.on_gpu = self.evaluator.device.type == "cuda"
        self.settings = cell_table(self.plan.cells)

    def evaluate(self, task: Task) -> Outcome:
        values, exposure = self.evaluator.measure(task.shard)
        return Outcome(task.number, self._parquet(task.labels, values), moments(values, task.membership), exposure)

    def _parquet(self, labels: pa.Table, values: np.ndarray) -> np.ndarray:
        metrics = dict(zip(map(short_name, self.plan.metrics), values, strict=True))
        return np.frombuffer(to_parquet([product(labels, self.settings, metrics)]), np.uint8)

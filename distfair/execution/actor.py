"""The Ray actor: a worker that holds the model once, and takes shards as it becomes free."""

import math
from contextlib import ExitStack
from typing import NamedTuple

import ray

from distfair import __version__
from distfair.compute import hardware
from distfair.errors import RunError
from distfair.execution.threads import repeatable_arithmetic
from distfair.execution.worker import GPU_THREADS, Outcome, Setup, Task, Worker
from distfair.job.cluster import Cluster

SMALLEST_GPU_SHARE = 0.05


class Placement(NamedTuple):
    gpu_share: float  # 0 for a worker on one core
    workers: int

    @property
    def slots(self) -> int:
        """Shards that a worker takes at once."""
        return GPU_THREADS if self.gpu_share else 1


def place(cluster: Cluster, nodes: list[dict[str, float]], on_gpus: bool) -> Placement:
    """For nodes with these resources. At least one worker, since asking for it is what makes a cluster grow."""
    if not on_gpus:
        room = sum(int(node.get("CPU", 0)) for node in nodes)
        return Placement(0, max(room, 1) if cluster.workers == "auto" else cluster.workers)
    gpus = sum(int(node.get("GPU", 0)) for node in nodes)
    if cluster.workers == "auto":
        share = cluster.gpus_per_worker or 1
        return Placement(share, max(gpus * int(1 / share), 1))
    # Ray counts in ten-thousandths, so a third must round down.
    even = math.floor(10_000 / math.ceil(cluster.workers / gpus)) / 10_000 if gpus else 1
    return Placement(cluster.gpus_per_worker or max(even, SMALLEST_GPU_SHARE), cluster.workers)


@ray.remote(max_restarts=0)
class ShardActor:
    def start(self, setup: Setup, gpu_share: float, version: str) -> str:
        """Returns its node. Not `__init__`, whose errors Ray turns into text."""
        if version != __version__:
            raise RunError(f"it has distfair {__version__}, and the driver {version}; install the same on both")
        # Ray hides no GPU from an actor that was given none.
        device = "cuda" if ray.get_gpu_ids() and hardware.gpus() else "cpu"
        if device == "cuda" and not hardware.can_compile_for_gpu():
            raise RunError("it lacks numba-cuda; install distfair's `cuda` extra, or set cluster.device to cpu")
        self.settings = ExitStack()
        self.settings.enter_context(repeatable_arithmetic(device))
        self.worker = Worker(setup, device, gpu_share)
        return ray.get_runtime_context().get_node_id()

    def evaluate(self, task: Task) -> Outcome:
        return self.worker.evaluate(task)

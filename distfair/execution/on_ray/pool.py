"""A session's Ray actors: how many there are, and what each claims."""

import math
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distfair import __version__
from distfair.execution.in_process import GPU_THREADS
from distfair.execution.on_ray.actor import StageActor
from distfair.job.cluster import Cluster

SMALLEST_GPU_SHARE = 0.05
NODE_LIST_SECONDS = 2.0
# Besides its tasks, an actor has one waiting, and answers calls to open a stage or hand over a total.
SPARE_CALLS = 4


class Placement(NamedTuple):
    gpu_share: float  # 0 for a worker on one core
    workers: int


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


@dataclass(eq=False)
class Worker:
    actor: Any
    gpu_share: float
    ready: Future[str]  # gives its node, once it can open a stage


class Pool:
    def __init__(self, is_embedded: bool, imports: tuple[str, ...]) -> None:
        self.is_embedded, self.imports = is_embedded, imports
        self.members: list[Worker] = []
        self.last_workers: dict[int, Worker] = {}  # of each task, by its affinity_key
        self.has_noted_fallback = False
        self._actor_class: Any = ray.remote(max_restarts=0)(StageActor)
        self._lock = threading.RLock()
        self._nodes: dict[str, dict[str, float]] = {}
        self._nodes_listed = -math.inf

    def nodes(self, fresh: bool = False) -> dict[str, dict[str, float]]:
        """The resources of each living node."""
        if fresh or time.monotonic() - self._nodes_listed > NODE_LIST_SECONDS:
            self._nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
            self._nodes_listed = time.monotonic()
        return self._nodes

    def has_gpus(self) -> bool:
        nodes = self.nodes(fresh=True).values()
        only_this_mac = sys.platform == "darwin" and len(nodes) == 1  # Ray counts Apple's GPU.
        return not only_this_mac and any(node.get("GPU") for node in nodes)

    def workers(self, cluster: Cluster, on_gpus: bool, most: int) -> list[Worker]:
        """Starts those that are missing. The same ones come first each time, and ready ones before the rest."""
        with self._lock:
            placement = place(cluster, list(self.nodes().values()), on_gpus)
            count = min(placement.workers, most)
            same_kind = [worker for worker in self.members if bool(worker.gpu_share) == on_gpus]
            # A share that was worked out changes as nodes come and go, and is no reason to start again.
            if on_gpus and cluster.gpus_per_worker:
                for worker in [each for each in same_kind if each.gpu_share != placement.gpu_share]:
                    self.remove(worker)
                    same_kind.remove(worker)
            same_kind += [self._start(placement.gpu_share) for _ in range(count - len(same_kind))]
            return sorted(same_kind, key=lambda worker: not worker.ready.done())[:count]

    def spare(self, gpu_share: float, node: str | None) -> Worker:
        """On a CPU it claims no core, and shares that of a worker on this node."""
        with self._lock:
            if gpu_share or node is None:
                return self._start(gpu_share)
            return self._start(0, num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True))

    def remove(self, worker: Worker) -> None:
        with self._lock:
            if worker in self.members:
                self.members.remove(worker)
                with suppress(RayError):
                    ray.kill(worker.actor)

    def close(self) -> None:
        for worker in list(self.members) if ray.is_initialized() else []:
            self.remove(worker)

    def _start(self, gpu_share: float, **options: Any) -> Worker:
        # Nothing competes for an embedded Ray's cores, and there may be more workers than those.
        cores = 0 if gpu_share or self.is_embedded else 1
        calls = (GPU_THREADS if gpu_share else 1) + SPARE_CALLS
        options = {"num_cpus": cores, "num_gpus": gpu_share, "max_concurrency": calls} | options
        actor = self._actor_class.options(**options).remote()
        worker = Worker(actor, gpu_share, actor.prepare.remote(__version__, gpu_share, self.imports).future())
        self.members.append(worker)
        return worker

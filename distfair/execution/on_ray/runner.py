"""A session's hold on Ray: its connection and its pool of actors. Ray is imported only once they are needed."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TYPE_CHECKING

from distfair.compute import hardware
from distfair.errors import RunError
from distfair.execution.on_ray.address import address_of
from distfair.execution.on_ray.connection import Connection, connected, require_same_cluster
from distfair.execution.stage import Stage
from distfair.job.cluster import Cluster

if TYPE_CHECKING:
    from distfair.execution.on_ray.pool import Pool
    from distfair.execution.on_ray.scheduler import Scheduler


class RayRunner:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._cleanup = ExitStack()
        self._connection: Connection | None = None
        self._pool: Pool | None = None
        self._imports: tuple[str, ...] = ()

    @property
    def is_running(self) -> bool:
        return self._connection is not None

    def warm_up(self, cluster: Cluster, imports: Sequence[str]) -> None:
        connection = self._connect(address_of(cluster))
        self._imports = tuple(imports)
        # A shared cluster's cores, and GPUs, are claimed only when there are tasks for them.
        if connection.is_embedded and not connection.gpus:
            connection.started.add_done_callback(lambda _: self._start_workers(connection, cluster))

    def pool(self, address: str | None) -> "Pool":
        connection = self._connect(address)
        try:
            connection.wait()
        except RunError:
            self.close()  # So that a later call tries afresh.
            raise
        return self._pool_on(connection)

    @contextmanager
    def scheduler(self, cluster: Cluster, on_gpus: bool, stage: Stage, tasks: Sequence) -> Iterator["Scheduler"]:
        pool = self.pool(address_of(cluster))
        from distfair.execution.on_ray.reach import probes_for
        from distfair.execution.on_ray.scheduler import Scheduler

        with probes_for(stage) as probes, closing(Scheduler(pool, cluster, on_gpus, stage, tasks, probes)) as scheduler:
            yield scheduler

    def finish_starting(self) -> None:
        """While Ray starts, the environment holds its settings. No call may return to its caller like that."""
        if self._connection:
            with suppress(RunError):
                self._connection.wait()

    def close(self) -> None:
        with self._lock:
            self._connection = self._pool = None
        self._cleanup.close()

    def _connect(self, address: str | None) -> Connection:
        with self._lock:
            if self._connection and self._connection.was_ended_by_caller:
                self.close()  # The next call to Ray would otherwise start one that is not private.
            if self._connection is None:
                self._connection = self._cleanup.enter_context(connected(address, 0 if address else hardware.gpus()))
            require_same_cluster(self._connection, address)
            return self._connection

    def _pool_on(self, connection: Connection) -> "Pool":
        with self._lock:
            from distfair.execution.on_ray.pool import Pool

            if self._pool is None:
                self._pool = self._cleanup.enter_context(closing(Pool(connection.is_embedded, self._imports)))
            return self._pool

    def _start_workers(self, connection: Connection, cluster: Cluster) -> None:
        with self._lock:
            if self._connection is connection and not connection.started.exception():
                self._pool_on(connection).workers(cluster, on_gpus=False, most=hardware.cores())

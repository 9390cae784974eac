"""The workers of one map: open the stage on each, replace those that are lost, and close it again."""

import pickle
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayTaskError

from distfair.display import console
from distfair.errors import InputError, RunError
from distfair.execution.failures import cause_of
from distfair.execution.on_ray.actor import Access, Opening, threads_for
from distfair.execution.on_ray.events import Events
from distfair.execution.on_ray.pool import Pool, Worker
from distfair.execution.on_ray.reach import Probes
from distfair.execution.on_ray.retries import TRIES
from distfair.execution.stage import Stage
from distfair.job.cluster import Cluster
from distfair.storage.redaction import redact

# An embedded worker waits for no node. It can only be slow to start.
EMBEDDED_START_SECONDS = 600
# How long a finished map waits for a worker that is still checking the storage.
LATE_CHECK_SECONDS = 5


@dataclass(eq=False)
class Call:
    """One that a worker has not answered yet."""

    numbers: list[int]  # of its tasks
    original: "tuple[StageWorker, Call] | None" = None  # if it is the copy of a slow call
    began: float = field(default_factory=time.monotonic)
    copies: int = 0


@dataclass(eq=False)
class StageWorker:
    """A worker, as one map sees it."""

    worker: Worker
    threads: int
    nodes_at_start: frozenset[str]  # of the whole cluster
    node: str | None = None
    checking: Any = None  # the call that checks its access to the storage
    opening: Any = None  # the call that opens the stage
    access: Access | None = None  # None until the stage is open
    is_lost: bool = False
    calls: list[Call] = field(default_factory=list)  # that run tasks, oldest first
    saving: int = 0  # outputs that the driver is saving for it
    held: set[int] = field(default_factory=set)  # tasks that are done, and only in its total
    held_since: float = 0
    collecting: Call | None = None  # the call that fetches its total

    @property
    def unanswered(self) -> list[Call]:
        return [*self.calls, *filter(None, [self.collecting])]

    def overdue(self, seconds: float) -> list[Call]:
        """The calls that another worker should repeat. Each further copy waits twice as long."""
        own = [call for call in self.calls if not call.original][: self.threads]
        calls = [*own, *filter(None, [self.collecting])]
        return [call for call in calls if time.monotonic() - call.began > seconds * 2**call.copies]

    @property
    def is_self_reliant(self) -> bool:
        return self.access == Access(loads=True, saves=True)


class StageWorkers:
    def __init__(
        self,
        pool: Pool,
        cluster: Cluster,
        on_gpus: bool,
        stage: Stage,
        probes: Probes,
        events: Events,
        on_open: Callable[[StageWorker], None],
    ) -> None:
        self.pool, self.cluster, self.on_gpus = pool, cluster, on_gpus
        self.stage, self.probes, self.events, self.on_open = stage, probes, events, on_open
        self.key = uuid.uuid4().hex
        self.opening = Opening(_shared(stage))
        if pool.is_embedded:
            self.opening = self.opening._replace(folder=str(Path.cwd()), module_paths=tuple(sys.path))
        self.members: dict[Worker, StageWorker] = {}
        self.open: dict[Worker, StageWorker] = {}
        self.spares: list[StageWorker] = []
        # For each set of nodes. Starts that failed before a node came or went say nothing of the cluster as it is.
        self.failed_starts: Counter[frozenset[str]] = Counter()
        self.last_cause, self.wanted = "", 1
        self.last_had_worker = time.monotonic()

    def replenish(self, most: int) -> None:
        """Take in new nodes, and replace lost workers."""
        # A node on which no worker starts is only a smaller cluster, as long as others work.
        if self.failed_starts[frozenset(self.pool.nodes())] < TRIES + self.wanted - 1:
            workers = self.pool.workers(self.cluster, self.on_gpus, most)
            self.wanted = len(workers)
            for worker in workers:
                if worker not in self.members:
                    self._add(worker)
        elif not self.open:
            raise RunError(f"no worker could start: {self.last_cause}")
        seconds = max(self.cluster.wait_seconds, EMBEDDED_START_SECONDS * self.pool.is_embedded)
        if any(member.node for member in self.members.values()):
            self.last_had_worker = time.monotonic()
        elif time.monotonic() - self.last_had_worker > seconds:
            raise RunError(
                f"no worker got {'a GPU' if self.on_gpus else 'a CPU core'} within {seconds:g} s."
                " Add nodes to the cluster, or change cluster.device or cluster.wait_seconds."
            )

    def add_spare(self, beside: StageWorker) -> bool:
        """One more worker for this map, unless the last one is still starting."""
        if any(not spare.access and not spare.is_lost for spare in self.spares):
            return False
        self.spares.append(self._add(self.pool.spare(beside.worker.gpu_share, beside.node)))
        return True

    def remove(self, member: StageWorker) -> None:
        member.is_lost = True
        self.members.pop(member.worker, None)
        self.open.pop(member.worker, None)
        self.pool.remove(member.worker)

    def close(self) -> None:
        if not ray.is_initialized():
            return
        checks = [member.checking for member in self.members.values() if member.checking and not member.access]
        _, late = ray.wait(checks, num_returns=len(checks), timeout=LATE_CHECK_SECONDS)
        for member in list(self.members.values()):
            if member.calls or member.checking in late or member in self.spares:
                self.remove(member)  # Or it would go on working, and writing, after the map.
            elif member.access:
                member.worker.actor.close.remote(self.key)
            elif member.opening:
                member.worker.ready = member.worker.actor.close.remote(self.key, member.opening).future()

    def _add(self, worker: Worker) -> StageWorker:
        member = StageWorker(worker, threads_for(self.stage, worker.gpu_share), frozenset(self.pool.nodes()))
        self.members[worker] = member
        self.events.when_done(worker.ready, self._open_stage, member)
        return member

    def _open_stage(self, member: StageWorker, ready: Future[str]) -> None:
        if self._has_failed(member, ready):
            return
        node = ready.result()
        cores = 1
        if self.stage.whole_node:
            cores = max(int(self.pool.nodes(fresh=True).get(node, {}).get("CPU", 1)), 1)
        member.node = node
        member.checking = member.worker.actor.check_access.remote(self.opening, self.probes)
        member.opening = member.worker.actor.open.remote(self.key, self.opening, member.checking, cores)
        self.events.when_done(member.opening.future(), self._opened, member)

    def _opened(self, member: StageWorker, opened: Future[Access]) -> None:
        if self._has_failed(member, opened):
            return
        member.access = opened.result()
        self.failed_starts.clear()
        self.open[member.worker] = member
        self._note_fallback(member.access)
        self.on_open(member)

    def _has_failed(self, member: StageWorker, call: Future) -> bool:
        error = error_of(call)
        if error is None:
            return False
        self.remove(member)
        if isinstance(error, InputError | RunError):
            raise error from None
        self.failed_starts[member.nodes_at_start] += 1
        self.pool.nodes(fresh=True)  # It may have failed with its node.
        self.last_cause = cause_on_ray(error)
        return True

    def _note_fallback(self, access: Access) -> None:
        unread = [] if access.loads else [file.location for file in self.probes.files or []]
        unreached = [*unread, *([] if access.saves else self.probes.markers or [])]
        if unreached and not self.pool.has_noted_fallback:
            self.pool.has_noted_fallback = True
            console.note(f"A worker cannot reach {redact(unreached[0])}, so its data pass through the driver.")


def _shared(stage: Stage) -> ray.ObjectRef:
    try:
        return ray.put(stage)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"a part of the job cannot be sent to workers ({cause_of(error.__cause__ or error)})."
            " Let it open files, locks and connections when it is first used, or set cluster.workers to 0."
        ) from error


def error_of(call: Future) -> BaseException | None:
    """Without Ray's wrapping."""
    error = call.exception()
    return error.cause if isinstance(error, RayTaskError) else error


def cause_on_ray(error: BaseException) -> str:
    if isinstance(error, ActorDiedError) and not error.actor_init_failed:
        # Ray's own text is a page of guesses.
        return "ActorDiedError: its worker crashed, ran out of memory, or lost its node"
    return cause_of(error)

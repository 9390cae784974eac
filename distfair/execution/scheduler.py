"""Hand shards to Ray actors, and see every one finished whatever happens to the actors.

Ray's own pool does not resubmit, and reports success when all its actors are dead. So the accounts are kept here.
"""

import statistics
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from distfair import __version__
from distfair.display import console
from distfair.errors import InputError, RunError
from distfair.execution.actor import Placement, ShardActor, place
from distfair.execution.worker import Outcome, Setup, Task
from distfair.job.cluster import Cluster

TRIES = 3
# Losing its node is seldom a shard's own fault.
LOST_NODE_BLAME = 0.2
POLL_SECONDS = 0.5
# An idle worker repeats a shard that has run this many times longer than is usual. Much later, its worker is replaced.
SLOW, STUCK, LEAST_SLOW_SECONDS = 3, 30, 5


@dataclass(eq=False)
class Member:
    actor: Any
    slots: int
    node: str | None = None  # None until it has started
    calls: set[ray.ObjectRef] = field(default_factory=set)


class Call(NamedTuple):
    member: Member
    task: Task | None  # None for the call that starts the actor
    since: float


class Scheduler:
    def __init__(self, cluster: Cluster, setup: Setup, tasks: Iterable[Task], count: int) -> None:
        self.cluster, self.fresh, self.left = cluster, iter(tasks), count
        self.setup = ray.put(setup)  # Its arrays lie once in each node's shared memory.
        self.members: list[Member] = []
        self.calls: dict[ray.ObjectRef, Call] = {}
        self.retries: deque[Task] = deque()
        self.done: set[int] = set()
        self.blame: dict[int | None, float] = {}
        self.seconds: deque[float] = deque(maxlen=100)
        self.on_gpus, self.most_workers = cluster.device == "cuda", 0
        self.last_poll, self.last_staffed = -POLL_SECONDS, time.monotonic()

    def describe(self) -> str:
        return f"{self.most_workers} Ray {'GPU' if self.on_gpus else 'CPU'} actor{'s' * (self.most_workers != 1)}"

    def outcomes(self) -> Iterator[Outcome]:
        while self.left:
            if time.monotonic() - self.last_poll >= POLL_SECONDS:
                self._staff()
                self._replace_stuck()
                self.last_poll = time.monotonic()
            self._dispatch()
            ready, _ = ray.wait(list(self.calls), timeout=POLL_SECONDS)
            if not self.calls:
                time.sleep(POLL_SECONDS)
            if ready and (outcome := self._collect(ready[0])):
                self._dispatch()  # Before the caller writes, so that no worker waits for it.
                yield outcome

    def close(self) -> None:
        for member in list(self.members):
            self._dismiss(member)

    def _placement(self) -> Placement:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        # Settled once a worker has started, since one run must not mix kinds of hardware.
        if self.cluster.device == "auto" and not self.most_workers and not self.on_gpus:
            self.on_gpus = any(node.get("GPU") for node in nodes)
            if self.on_gpus:
                self.close()
        return place(self.cluster, nodes, self.on_gpus)

    def _staff(self) -> None:
        placement = self._placement()
        resources = {"num_cpus": 0, "num_gpus": placement.gpu_share} if self.on_gpus else {"num_cpus": 1}
        # One more than there are shards, so that a stuck worker has a colleague to take over.
        while len(self.members) < min(placement.workers, self.left + 1):
            actor = ShardActor.options(max_concurrency=placement.slots, **resources).remote()  # type: ignore[attr-defined]
            self.members.append(member := Member(actor, placement.slots))
            self._call(member, None, actor.start.remote(self.setup, placement.gpu_share, __version__))
        if any(member.node for member in self.members):
            self.last_staffed = time.monotonic()
        elif time.monotonic() - self.last_staffed > self.cluster.wait_seconds:
            wanted = "a GPU" if self.on_gpus else "a CPU core"
            raise RunError(
                f"no worker got {wanted} within {self.cluster.wait_seconds:g} s. Add nodes to the cluster, or change"
                " cluster.device or cluster.wait_seconds."
            )

    def _dispatch(self) -> None:
        for member in self.members:
            while member.node and len(member.calls) < member.slots:
                task = self.retries.popleft() if self.retries else next(self.fresh, None)
                if task is None and not member.calls:
                    task = self._straggler()
                if task is None:
                    break
                self._call(member, task, member.actor.evaluate.remote(task))

    def _call(self, member: Member, task: Task | None, reference: ray.ObjectRef) -> None:
        member.calls.add(reference)
        self.calls[reference] = Call(member, task, time.monotonic())

    def _overdue(self, factor: float, least_seconds: float) -> list[tuple[Member, Task]]:
        limit = time.monotonic() - max(least_seconds, factor * statistics.median(self.seconds or [0]))
        return [(member, task) for member, task, since in self.calls.values() if task and since < limit]

    def _straggler(self) -> Task | None:
        copies = Counter(call.task.number for call in self.calls.values() if call.task)
        slow = (task for _, task in self._overdue(SLOW, LEAST_SLOW_SECONDS) if task.number not in self.done)
        return next((task for task in slow if copies[task.number] == 1), None)

    def _replace_stuck(self) -> None:
        for member, task in self._overdue(STUCK, self.cluster.wait_seconds):
            if member in self.members:
                self._dismiss(member)
                self._blame(task, "its worker gave no answer within cluster.wait_seconds")

    def _collect(self, reference: ray.ObjectRef) -> Outcome | None:
        member, task, since = self.calls[reference]
        try:
            result = ray.get(reference)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, InputError):
                raise cause from None
            # Whatever went wrong may have spoilt the process, as a CUDA error does.
            self._dismiss(member)
            alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
            text = f"{type(cause).__name__}: {' '.join(str(cause).split())[:300]}"
            self._blame(task, text, 1 if member.node in {None, *alive} else LOST_NODE_BLAME)
            return None
        del self.calls[reference]
        member.calls.remove(reference)
        if task is None:
            member.node, self.blame[None] = result, 0
            self.most_workers = max(self.most_workers, sum(bool(each.node) for each in self.members))
            return None
        if task.number in self.done:
            return None
        self.done.add(task.number)
        self.seconds.append(time.monotonic() - since)
        self.left -= 1
        return result

    def _dismiss(self, member: Member) -> None:
        self.members.remove(member)
        for reference in member.calls:
            task = self.calls.pop(reference).task
            if task and task.number not in self.done:
                self.retries.append(task)
        with suppress(RayError):
            ray.kill(member.actor)

    def _blame(self, task: Task | None, cause: str, amount: float = 1) -> None:
        number = task.number if task else None
        self.blame[number] = self.blame.get(number, 0) + amount
        if task is None:
            # While others work, a node on which no worker starts is only a smaller cluster.
            if self.blame[None] >= TRIES and not any(member.node for member in self.members):
                raise RunError(f"no worker could start: {cause}")
        elif task.number not in self.done:
            if self.blame[number] >= TRIES:
                raise RunError(f"{task} keeps failing: {cause}")
            console.note(f"Trying shard {number} again after {cause[:100]}")

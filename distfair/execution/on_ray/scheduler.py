"""Hand a stage's tasks to Ray actors, and count each exactly once, whatever happens to the actors.

Where a stage can combine results, a worker holds them in a total, which the driver collects now and then. A task is
always in one place: the backlog, a call, a worker's total, or finished. A lost worker's calls and total go back to
the backlog, and nothing that it sends later is read. If the copy of a slow call answers first, the slow worker
counts as lost; otherwise the copy's answer is not read.
"""

import math
import statistics
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from distfair.compute import hardware
from distfair.display import console
from distfair.execution.failures import run_error
from distfair.execution.on_ray.actor import Answer, Batch, Failure
from distfair.execution.on_ray.backlog import Backlog, affinity_key
from distfair.execution.on_ray.events import Events
from distfair.execution.on_ray.pool import Pool
from distfair.execution.on_ray.reach import Probes
from distfair.execution.on_ray.retries import Retries
from distfair.execution.on_ray.stage_workers import Call, StageWorker, StageWorkers, cause_on_ray, error_of
from distfair.execution.stage import Stage
from distfair.job.cluster import Cluster

CHECK_SECONDS = 0.25
# Short tasks go several to a call, so that the driver makes about this many calls, whatever the number of workers.
CALLS_PER_SECOND, LEAST_CALL_SECONDS, MOST_CALL_SECONDS = 100, 0.2, 5
# The driver collects about two totals a second from all workers together, within these bounds for each.
TOTALS_PER_SECOND, LEAST_HOLD_SECONDS, MOST_HOLD_SECONDS = 2, 2, 30
# A total can take hundreds of megabytes.
MOST_TOTALS_AT_ONCE = 4
# An idle worker repeats a call that has run this many times longer than is usual.
SLOW, LEAST_SLOW_SECONDS = 3, 5


class Scheduler:
    def __init__(
        self, pool: Pool, cluster: Cluster, on_gpus: bool, stage: Stage, tasks: Sequence, probes: Probes
    ) -> None:
        self.pool, self.cluster, self.stage, self.tasks = pool, cluster, stage, tasks
        self.events = Events()
        self.workers = StageWorkers(pool, cluster, on_gpus, stage, probes, self.events, self._dispatch)
        self.left, self.finished = len(tasks), bytearray(len(tasks))
        self.workers.replenish(self._most_workers())
        self.keys = [affinity_key(task, number) for number, task in enumerate(tasks)]
        warm = [worker for worker in self.workers.members if worker.ready.done()]
        self.backlog = Backlog([pool.last_workers.get(key) for key in self.keys], warm)
        self.ready: deque[tuple[list[int], Any]] = deque()
        self.due_totals: dict[StageWorker, None] = {}  # in order
        self.coming_totals: set[StageWorker] = set()
        self.retries = Retries(self._describe)
        self.call_seconds: deque[float] = deque(maxlen=100)
        self.task_seconds = math.inf
        self.most_at_once = 0
        self.driver_threads = ThreadPoolExecutor(hardware.cores() + 2)  # They often wait for storage.

    def results(self) -> Generator[tuple[list, Any], None, None]:
        next_check = time.monotonic() + CHECK_SECONDS
        while self.left:
            self.events.handle_next(CHECK_SECONDS)
            while self.ready:
                numbers, result = self.ready.popleft()
                self.left -= len(numbers)
                yield [self.tasks[number] for number in numbers], result
            if self.left and time.monotonic() >= next_check:
                self._check()
                next_check = time.monotonic() + CHECK_SECONDS

    def close(self) -> None:
        self.driver_threads.shutdown(wait=False, cancel_futures=True)
        for member in self.workers.open.values():
            # A total may have brought the last results before their call's own answer.
            member.calls = [call for call in member.calls if call.original or self._unfinished(call.numbers)]
        self.workers.close()

    def _most_workers(self) -> int:
        # One more than there are tasks, so that a stuck worker has another to take over.
        return self.left if self.stage.whole_node else self.left + 1

    def _check(self) -> None:
        self.workers.replenish(self._most_workers())
        for member in list(self.workers.open.values()):
            self._dispatch(member)
        if not self.stage.whole_node:
            self._repeat_slow_calls()

    def _dispatch(self, member: StageWorker) -> None:
        if member.is_lost:
            return
        workers = len(self.workers.open)
        self.most_at_once = max(self.most_at_once, workers)
        while len(member.calls) + member.saving < self._room(member):
            numbers = self.backlog.take(member.worker, self._batch_size(member))
            if not numbers:
                break
            if not self.retries.suspects.isdisjoint(numbers):
                self.backlog.put_back(numbers[1:])
                numbers = numbers[:1]
            self._send(member, Call(numbers))
        hold_seconds = min(max(workers / TOTALS_PER_SECOND, LEAST_HOLD_SECONDS), MOST_HOLD_SECONDS)
        if not member.calls or time.monotonic() - member.held_since > hold_seconds:
            self._collect(member)

    def _room(self, member: StageWorker) -> int:
        if self.stage.whole_node:
            return not any(other.calls for other in self.workers.open.values() if other.node == member.node)
        # One call waits at the worker, so that it never waits for the driver; but not if another could start it.
        return member.threads + (len(self.backlog) > len(self.workers.members) and not self.retries.suspects)

    def _batch_size(self, member: StageWorker) -> int:
        if not member.is_self_reliant:
            return 1  # Its data pass through the driver's memory.
        threads = member.threads * len(self.workers.members)
        seconds = min(max(threads / CALLS_PER_SECOND, LEAST_CALL_SECONDS), MOST_CALL_SECONDS)
        # Calls shrink towards the end, so that all workers finish together.
        return max(int(min(seconds / self.task_seconds, len(self.backlog) / (2 * threads))), 1)

    def _send(self, member: StageWorker, call: Call) -> None:
        assert member.access
        member.calls.append(call)
        if member.access.loads:
            self._run(member, call, None)
        else:
            loading = self.driver_threads.submit(self.stage.load, self.tasks[call.numbers[0]])
            self.events.when_done(loading, self._loaded, member, call)

    def _loaded(self, member: StageWorker, call: Call, loading: Future) -> None:
        loaded = self._result_on_driver(call.numbers[0], loading)
        if not member.is_lost:
            self._run(member, call, [loaded])

    def _run(self, member: StageWorker, call: Call, loaded: list | None) -> None:
        assert member.access
        hold = bool(self.stage.combine and member.access.saves and not call.original)
        batch = Batch(call.numbers, [self.tasks[number] for number in call.numbers], loaded, hold)
        answer = member.worker.actor.run.remote(self.workers.key, batch).future()
        self.events.when_done(answer, self._answered, member, call, hold)

    def _answered(self, member: StageWorker, call: Call, held: bool, future: Future[Answer | Failure]) -> None:
        if self._is_lost(member, future):
            return
        member.calls.remove(call)
        answer = future.result()
        if isinstance(answer, Failure):
            self._failed(member, call, answer)
        elif not call.original or self._copy_wins(*call.original):
            self.retries.suspects.difference_update(call.numbers)
            self.call_seconds.append(time.monotonic() - call.began)
            self.task_seconds = max(answer.seconds / len(call.numbers), 1e-6)
            for number in call.numbers:
                self.pool.last_workers[self.keys[number]] = member.worker
            if held:
                member.held_since = member.held_since if member.held else time.monotonic()
                # The total that has them may have arrived before this answer.
                member.held.update(self._unfinished(call.numbers))
            for number, result in zip(call.numbers, answer.results, strict=False):
                self._accept(member, number, result)
            if call.original:
                self._lose(call.original[0])
        self._dispatch(member)

    def _accept(self, member: StageWorker, number: int, result: Any) -> None:
        assert member.access
        self.finished[number] = True
        if member.access.saves:
            self.ready.append(([number], result))
        else:
            member.saving += 1
            saving = self.driver_threads.submit(self.stage.save, self.tasks[number], result)
            self.events.when_done(saving, self._saved, member, number)

    def _saved(self, member: StageWorker, number: int, saving: Future) -> None:
        member.saving -= 1
        self.ready.append(([number], self._result_on_driver(number, saving)))
        self._dispatch(member)

    def _result_on_driver(self, number: int, future: Future) -> Any:
        if error := future.exception():
            raise run_error(self._describe(number), error)
        return future.result()

    def _collect(self, member: StageWorker) -> None:
        if member.held and not member.collecting:
            self.due_totals[member] = None
        self._collect_due()

    def _collect_due(self) -> None:
        while self.due_totals and len(self.coming_totals) < MOST_TOTALS_AT_ONCE:
            member = next(iter(self.due_totals))
            del self.due_totals[member]
            self.coming_totals.add(member)
            member.collecting = Call(sorted(member.held))
            total = member.worker.actor.take_total.remote(self.workers.key).future()
            self.events.when_done(total, self._collected, member)

    def _collected(self, member: StageWorker, future: Future[tuple[list[int], Any]]) -> None:
        if self._is_lost(member, future):
            return
        numbers, total = future.result()
        member.collecting, member.held_since = None, time.monotonic()
        member.held.difference_update(numbers)
        self.retries.suspects.difference_update(numbers)
        for number in numbers:
            self.finished[number] = True
        if numbers:
            self.ready.append((numbers, total))
        self.coming_totals.remove(member)
        self._collect_due()
        self._dispatch(member)

    def _repeat_slow_calls(self) -> None:
        members = list(self.workers.open.values())
        slow = max(SLOW * statistics.median(self.call_seconds), LEAST_SLOW_SECONDS) if self.call_seconds else None
        overdue = [(member, call) for member in members for call in member.overdue(slow or self.cluster.wait_seconds)]
        idle = [member for member in members if not member.unanswered]
        if members and not idle and (overdue or len(self.backlog)):
            self._add_spare_if_stuck(members, max(slow or 0, self.cluster.wait_seconds))
        for member, call in overdue:
            if idle and (idle[-1].is_self_reliant or len(call.numbers) == 1):
                call.copies += 1
                self._send(idle.pop(), Call(call.numbers, (member, call)))
                self._collect(member)  # So that little is lost if the copy wins.

    def _add_spare_if_stuck(self, members: list[StageWorker], seconds: float) -> None:
        """A stuck worker cannot be told from a slow one, so none is ended before another has done its work."""
        if any(time.monotonic() - member.unanswered[0].began < seconds for member in members):
            return
        # Until a task has finished, they may all be that long.
        if (self.call_seconds or not self.workers.spares) and self.workers.add_spare(members[0]):
            task = self._describe(members[0].unanswered[0].numbers[0])
            console.note(f"Starting a spare worker, as {task} has run for over {seconds:.0f} s.")

    def _copy_wins(self, member: StageWorker, call: Call) -> bool:
        is_unanswered = not member.is_lost and (call in member.calls or call is member.collecting)
        return is_unanswered and self._unfinished(call.numbers) == call.numbers

    def _failed(self, member: StageWorker, call: Call, failure: Failure) -> None:
        if failure.final:
            raise failure.final
        if not call.original:
            self.retries.task_failed(failure.number, failure.cause)
            # The fault may lie with this worker's node.
            others = [each for each in self.workers.open.values() if each is not member]
            other = min(others, key=lambda each: each.node == member.node, default=None)
            self.backlog.put_back(call.numbers, other and other.worker)
        if member.worker.gpu_share:
            self._lose(member)  # A CUDA error spoils its process.

    def _is_lost(self, member: StageWorker, future: Future) -> bool:
        if not member.is_lost and (error := error_of(future)):
            self._lose(member)
            running = [number for call in member.calls if not call.original for number in call.numbers]
            numbers = running or (member.collecting.numbers if member.collecting else [])
            self.retries.worker_died(numbers, cause_on_ray(error), member.node not in self.pool.nodes(fresh=True))
        return member.is_lost

    def _lose(self, member: StageWorker) -> None:
        self.workers.remove(member)
        self.due_totals.pop(member, None)
        self.coming_totals.discard(member)
        self._collect_due()
        self.backlog.release(member.worker)
        running = [number for call in member.calls if not call.original for number in call.numbers]
        self.backlog.put_back(self._unfinished([*running, *sorted(member.held)]))

    def _describe(self, number: int) -> str:
        return self.stage.describe(self.tasks[number])

    def _unfinished(self, numbers: list[int]) -> list[int]:
        return [number for number in numbers if not self.finished[number]]

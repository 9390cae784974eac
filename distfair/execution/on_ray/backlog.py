"""Which tasks of a map still wait for a worker, and whose turn they are."""

import math
import time
from collections import deque
from collections.abc import Hashable, Iterable, Sequence

# A short map gains less from balance than it loses by a cold cache.
SECONDS_BEFORE_SHARING = 1.0
# Of an even share, so that a worker that came late gets tasks in later maps.
MOST_RESERVED = 1.25


def affinity_key(task: object, number: int) -> int:
    """The same for a task in every map: from its value if that can be hashed, else from its place."""
    try:
        return hash(task)
    except TypeError:
        return number


class Backlog:
    """Tasks by number. Each waits for the worker that did it last time, until another has nothing else to do."""

    def __init__(self, last_workers: Sequence[Hashable | None], workers: Iterable[Hashable]) -> None:
        self.began, self.count = time.monotonic(), len(last_workers)
        self.anyones = deque[int]()
        self.reserved = {worker: deque[int]() for worker in workers}
        most = math.ceil(MOST_RESERVED * self.count / max(len(self.reserved), 1))
        for number, worker in enumerate(last_workers):
            is_reserved = worker in self.reserved and len(self.reserved[worker]) < most
            (self.reserved[worker] if is_reserved else self.anyones).append(number)

    def __len__(self) -> int:
        return self.count

    def take(self, worker: Hashable, most: int) -> list[int]:
        waiting = self.reserved.get(worker) or self.anyones or self._anothers()
        taken = [waiting.popleft() for _ in range(min(most, len(waiting)))]
        self.count -= len(taken)
        return taken

    def put_back(self, numbers: Sequence[int], worker: Hashable | None = None) -> None:
        """At the front, and for this worker if one is named."""
        waiting = self.anyones if worker is None else self.reserved.setdefault(worker, deque())
        waiting.extendleft(reversed(numbers))
        self.count += len(numbers)

    def release(self, worker: Hashable) -> None:
        self.anyones.extend(self.reserved.pop(worker, ()))

    def _anothers(self) -> deque[int]:
        while self.reserved and time.monotonic() - self.began > SECONDS_BEFORE_SHARING:
            worker, waiting = next(iter(self.reserved.items()))
            del self.reserved[worker]
            if waiting:
                self.reserved[worker] = waiting  # Now last, so that the next share comes from another.
                return waiting
        return deque()

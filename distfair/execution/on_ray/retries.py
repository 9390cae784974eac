"""When a task is tried again, and when it stops the run."""

from collections import defaultdict
from collections.abc import Callable

from distfair.display import console
from distfair.execution.failures import TaskError

TRIES = 3
# Losing its node is seldom a task's own fault.
LOST_NODE_WEIGHT = 0.2
MOST_NOTES = 10


class Retries:
    def __init__(self, describe: Callable[[int], str]) -> None:
        self.describe = describe
        self.failures: dict[int, float] = defaultdict(float)
        # Tasks that a worker had when it died. Each now runs alone, so that the one at fault is found.
        self.suspects: set[int] = set()
        self.notes = 0

    def task_failed(self, number: int, cause: str, weight: float = 1) -> None:
        self.failures[number] += weight
        if self.failures[number] >= TRIES:
            raise TaskError(f"{self.describe(number)} keeps failing", cause)
        self._note(f"Trying {self.describe(number)} again after {cause}")

    def worker_died(self, numbers: list[int], cause: str, with_its_node: bool) -> None:
        if len(numbers) > 1 and not self.suspects.issuperset(numbers):
            self._note(f"Trying {len(numbers):,} tasks again after {cause}")
        else:
            for number in numbers:
                self.task_failed(number, cause, LOST_NODE_WEIGHT if with_its_node else 1)
        self.suspects.update(numbers)

    def _note(self, text: str) -> None:
        self.notes += 1
        if self.notes <= MOST_NOTES:
            console.note(text)

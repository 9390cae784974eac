"""Run a stage on threads of the calling process.

The calling thread only waits, so it obeys a signal even while a task is in a long native call.
"""

import ctypes
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from distfair.compute import hardware
from distfair.errors import InputError, RunError
from distfair.execution.arithmetic import limit_this_thread, repeatable_arithmetic
from distfair.execution.failures import run_error
from distfair.execution.stage import Stage, WorkerContext

# While two tasks compute on a GPU, others load and save.
GPU_THREADS = 6
# How long a map that ends early waits for the tasks in flight.
GRACE_SECONDS = 1.0
# A signal that the system gives to another thread does not wake this one.
WAKE_SECONDS = 0.2
SECONDS_WORTH_A_THREAD = 0.05


def run_in_process[Task, Result](
    stage: Stage[Task, Result], tasks: Sequence[Task], worker: WorkerContext, core_seconds: float = 0
) -> Generator[tuple[list[Task], Result], None, None]:
    threads = 1 if stage.whole_node else GPU_THREADS if worker.device == "cuda" else hardware.cores()
    with repeatable_arithmetic(_cores_per_task(stage)):
        with _reporting(stage, tasks[0]):
            compute = stage.start(worker)
        # Again, for the libraries that `start` imported.
        with repeatable_arithmetic(_cores_per_task(stage)):
            if len(tasks) == 1 and 0 < core_seconds < SECONDS_WORTH_A_THREAD:
                with _reporting(stage, tasks[0]):
                    result = stage.save(tasks[0], compute(stage.load(tasks[0])))
                yield [tasks[0]], result
            else:
                yield from _TaskThreads(stage, compute, tasks, min(threads, len(tasks))).results()


@contextmanager
def _reporting(stage: Stage, task: Any) -> Iterator[None]:
    try:
        yield
    except (InputError, RunError):
        raise
    except BaseException as error:
        # A signal's exception must pass, and like Polars's panic it is no Exception.
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise run_error(stage.describe(task), error) from error
        raise


def _cores_per_task(stage: Stage) -> int:
    return hardware.cores() if stage.whole_node else 1


class _TaskThreads:
    """Daemon threads, unlike an executor's, do not keep a stopped program alive."""

    def __init__(self, stage: Stage, compute: Callable[[Any], Any], tasks: Sequence, count: int) -> None:
        self.stage, self.compute, self.tasks = stage, compute, tasks
        self.pending = queue.SimpleQueue[int | None]()
        self.finished = queue.SimpleQueue[tuple[int, Any, BaseException | None]]()
        self.stopped = False
        self.threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]

    def results(self) -> Generator[tuple[list, Any], None, None]:
        # Few tasks run ahead of the caller, so that results do not pile up.
        ahead = 2 * len(self.threads)
        try:
            for number in range(min(ahead, len(self.tasks))):
                self.pending.put(number)
            for thread in self.threads:
                thread.start()
            for following in range(ahead, ahead + len(self.tasks)):
                task, result = self._next_result()
                if following < len(self.tasks):
                    self.pending.put(following)
                yield [task], result
        finally:
            self._stop()

    def _next_result(self) -> tuple[Any, Any]:
        while True:
            try:
                number, result, error = self.finished.get(timeout=WAKE_SECONDS)
            except queue.Empty:
                continue
            if error:
                raise run_error(self.stage.describe(self.tasks[number]), error)
            return self.tasks[number], result

    def _work(self) -> None:
        while (number := self.pending.get()) is not None and not self.stopped:
            try:
                self.finished.put((number, self._run(self.tasks[number]), None))
            except BaseException as error:  # Polars's PanicException is no Exception.
                self.finished.put((number, None, error))

    def _run(self, task: Any) -> Any:
        limit_this_thread(_cores_per_task(self.stage))
        output = self.compute(self.stage.load(task))
        return None if self.stopped else self.stage.save(task, output)

    def _stop(self) -> None:
        self.stopped = True
        running = [thread for thread in self.threads if thread.is_alive()]
        for _ in running:
            self.pending.put(None)
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in running:
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive() and self.stage.whole_node:
                _interrupt(thread)


def _interrupt(thread: threading.Thread) -> None:
    """As Ctrl-C would in the main thread. Training would otherwise go on for hours behind a notebook's next cell."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))

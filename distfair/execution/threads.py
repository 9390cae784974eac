"""Evaluate in the calling process, a shard to a thread."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import TypeVar

import torch

from distfair.compute import hardware
from distfair.errors import InputError, RunError
from distfair.execution.worker import GPU_THREADS, Outcome, Setup, Task, Worker

Result = TypeVar("Result")


@contextmanager
def repeatable_arithmetic(device: str) -> Iterator[None]:
    """One thread to an operation and full float32, since either could change a result's last bit."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        if device == "cpu":
            from threadpoolctl import threadpool_limits

            undo.enter_context(threadpool_limits(1, user_api="blas"))
        torch.set_num_threads(1)
        torch.set_float32_matmul_precision("highest")
        yield


def evaluate(setup: Setup, tasks: Iterable[Task], device: str) -> Generator[Outcome, None, None]:
    worker = Worker(setup, device)
    with repeatable_arithmetic(device):
        yield from in_threads(worker.evaluate, tasks, GPU_THREADS if worker.on_gpu else hardware.cores())


def in_threads(work: Callable[[Task], Result], tasks: Iterable[Task], threads: int) -> Iterator[Result]:
    """Results as they come. Few tasks wait at a time, so that memory does not grow with their number."""
    waiting, running = iter(tasks), dict[Future[Result], Task]()
    pool = ThreadPoolExecutor(threads)
    try:
        while True:
            running |= {pool.submit(work, task): task for task in islice(waiting, threads + 1 - len(running))}
            if not running:
                return
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            task, error = running.pop(future), future.exception()
            if error and not isinstance(error, InputError):
                raise RunError(f"{task} failed: {error!r}") from error
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

"""What runs in a worker's process."""

import importlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import reduce
from typing import Any, NamedTuple

import ray

from distfair import __version__
from distfair.compute import hardware
from distfair.errors import InputError, RunError
from distfair.execution.arithmetic import limit_this_thread, repeatable_arithmetic
from distfair.execution.failures import cause_of
from distfair.execution.in_process import GPU_THREADS
from distfair.execution.on_ray.reach import Probes, can_load, can_save
from distfair.execution.stage import Stage, WorkerContext


class Opening(NamedTuple):
    """What a worker needs to open a stage."""

    stage: ray.ObjectRef  # Its arrays lie once in each node's shared memory.
    # The caller's own, for an embedded worker. They may have changed since it started.
    folder: str | None = None
    module_paths: tuple[str, ...] = ()


class Access(NamedTuple):
    """What a worker does for itself. The driver does the rest."""

    loads: bool
    saves: bool


class Batch(NamedTuple):
    """The tasks of one call."""

    numbers: list[int]
    tasks: list[Any]
    loaded: list[Any] | None  # if the driver loaded them
    hold: bool  # merge their results into the worker's total, and do not return them


class Answer(NamedTuple):
    results: list[Any]  # one for each task, unless they are held
    seconds: float


class Failure(NamedTuple):
    number: int
    cause: str
    final: Exception | None  # an error that another try would not mend


def threads_for(stage: Stage, gpu_share: float) -> int:
    """Tasks that a worker runs at once."""
    return GPU_THREADS if gpu_share and not stage.whole_node else 1


class StageActor:
    """Several calls run at once, so it can hand over its total while a task is running."""

    def prepare(self, version: str, gpu_share: float, imports: tuple[str, ...]) -> str:
        """Returns its node. Not `__init__`, whose errors Ray turns into text."""
        if version != __version__:
            raise RunError(f"a worker has distfair {__version__}, and the driver {version}. Install the same on both.")
        # Each worker would otherwise start a thread for every core of its node.
        os.environ["POLARS_MAX_THREADS"] = str(GPU_THREADS if gpu_share else 1)
        os.environ["OMP_NUM_THREADS"] = "1"
        hardware.ask_for_huge_pages()
        if gpu_share and (problem := hardware.gpu_problem()):
            raise RunError(f"a worker was given a GPU that it cannot use: {problem}. Or set cluster.device to cpu.")
        # Ray hides no GPU from an actor that was given none, so the device is not asked of torch.
        self.context = WorkerContext("cuda", gpu_share) if gpu_share else WorkerContext()
        self.stages: dict[str, _OpenStage] = {}
        self.node = ray.get_runtime_context().get_node_id()
        for name in imports:
            importlib.import_module(name)
        return self.node

    def check_access(self, opening: Opening, probes: Probes) -> Access:
        """Apart from `open`, which may be slow: this writes files, so the driver waits for it before a map ends."""
        if opening.folder:
            os.chdir(opening.folder)
        return Access(can_load(probes), can_save(probes))

    def open(self, key: str, opening: Opening, access: Access, node_cores: int) -> Access:
        sys.path[:0] = [path for path in opening.module_paths if path not in sys.path]
        stage = ray.get(opening.stage)
        cores = min(hardware.cores(), node_cores) if stage.whole_node else 1
        self.stages[key] = _OpenStage(stage, self.context, access, cores)
        return access

    def run(self, key: str, batch: Batch) -> Answer | Failure:
        opened = self.stages[key]
        return opened.threads.submit(opened.run, batch).result()

    def take_total(self, key: str) -> tuple[list[int], Any]:
        return self.stages[key].take_total()

    def close(self, key: str, _after: object = None) -> str:
        self.stages.pop(key).cleanup.close()
        return self.node


class _OpenStage:
    def __init__(self, stage: Stage, context: WorkerContext, access: Access, cores: int) -> None:
        self.stage, self.access, self.cores = stage, access, cores
        self.lock, self.numbers = threading.Lock(), list[int]()
        self.total: Any = None
        with ExitStack() as stack:
            stack.enter_context(repeatable_arithmetic(cores))
            # New threads, since torch gives a thread its setting only once.
            self.threads = stack.enter_context(ThreadPoolExecutor(threads_for(stage, context.device == "cuda")))
            self.compute = stage.start(context)
            stack.enter_context(repeatable_arithmetic(cores))  # Again, for the libraries that `start` imported.
            self.cleanup = stack.pop_all()

    def run(self, batch: Batch) -> Answer | Failure:
        stage, began, results = self.stage, time.perf_counter(), list[Any]()
        limit_this_thread(self.cores)
        for place, (number, task) in enumerate(zip(batch.numbers, batch.tasks, strict=True)):
            try:
                output = self.compute(stage.load(task) if batch.loaded is None else batch.loaded[place])
                results.append(stage.save(task, output) if self.access.saves else output)
            except BaseException as error:  # Polars's PanicException is no Exception.
                return Failure(number, cause_of(error), error if isinstance(error, InputError | RunError) else None)
        if batch.hold:
            self._hold(batch.numbers, results)
        return Answer([] if batch.hold else results, time.perf_counter() - began)

    def _hold(self, numbers: list[int], results: list[Any]) -> None:
        assert self.stage.combine
        with self.lock:
            parts = [self.total, *results] if self.numbers else results
            # If merging fails half way, no part of the total may reach the driver.
            earlier, self.numbers = self.numbers, []
            self.total = reduce(self.stage.combine, parts)
            earlier += numbers
            self.numbers = earlier

    def take_total(self) -> tuple[list[int], Any]:
        with self.lock:
            taken = self.numbers, self.total
            self.numbers, self.total = [], None
        return taken

"""A session owns the workers, the caches and the temporary files, and maps stages over tasks."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import Any, Self

from distfair.compute import hardware
from distfair.display import console
from distfair.execution.devices import local_device
from distfair.execution.in_process import run_in_process
from distfair.execution.stage import Result, Stage, Task, WorkerContext, wants_gpu
from distfair.job.cluster import Cluster

_open: list["Session"] = []


class Session:
    def __init__(self, workers: int | str | None = None, address: str | None = None, device: str | None = None) -> None:
        given = {"workers": workers, "address": address, "device": device}
        self.cluster = Cluster.model_validate({name: value for name, value in given.items() if value is not None})
        self.cache: dict[Any, Any] = {}
        self.hardware = ""
        self._worker_cache: dict[Any, Any] = {}
        self._device: str | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        _open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.remove(self)
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def device(self) -> str:
        self._device = self._device or local_device(self.cluster.device)
        return self._device

    def warm_up(self, core_seconds: float = 0) -> None:
        """Start the workers in the background, if work of this size will use them."""

    def temporary_folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="distfair-")
        self.remove_at_end(folder)
        return folder

    def remove_at_end(self, path: str) -> None:
        self._cleanup.callback(shutil.rmtree, path, ignore_errors=True)

    def map(
        self, stage: Stage[Task, Result], tasks: Sequence[Task], *, core_seconds: float = 0
    ) -> Iterator[tuple[list[Task], Result]]:
        if not len(tasks):
            return
        device = self.device() if wants_gpu(stage) else "cpu"
        self.hardware = "one GPU" if device == "cuda" else f"{hardware.cores()} threads"
        results = run_in_process(stage, tasks, WorkerContext(device, 1.0, self._worker_cache))
        shown = stage.label and len(tasks) > 1
        with closing(results), console.progress(stage.label, len(tasks)) if shown else nullcontext() as advance:
            for done, result in results:
                if advance:
                    advance(len(done))
                yield done, result


@contextmanager
def session_for(cluster: Cluster) -> Iterator[Session]:
    """The caller's open session, or else one for this call."""
    if _open:
        yield _open[-1]
        return
    with closing(Session()) as session:
        session.cluster = cluster
        if cluster.device == "cuda":
            session.device()
        yield session

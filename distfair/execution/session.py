"""A session owns the workers, the caches and the temporary files, and maps stages over tasks."""

import copy
import tempfile
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import Any, Literal, Self

from pydantic import ValidationError

from distfair.compute import hardware
from distfair.display import console
from distfair.errors import InputError
from distfair.execution.devices import local_device
from distfair.execution.in_process import run_in_process
from distfair.execution.janitor import removing
from distfair.execution.on_ray.address import address_of, check_address
from distfair.execution.on_ray.connection import caller_has_ray
from distfair.execution.on_ray.embedded import why_no_embedded_ray
from distfair.execution.on_ray.runner import RayRunner
from distfair.execution.stage import Stage, WorkerContext, wants_gpu
from distfair.job.cluster import Cluster

# Processes beat threads only by what the GIL costs, so a stage must take this long to pay for starting them.
SECONDS_WORTH_STARTING_RAY, SECONDS_WORTH_RUNNING_RAY = 120, 5

_open: list["Session"] = []


class Session:
    """Keeps workers and caches warm for every call of distfair within a `with` block.

    Without one, each call starts what it needs and ends it again. Workers start when a call first needs them.

    Args:
        workers: The number of Ray actors; 0 for none, or "auto".
        address: A Ray cluster to join.
        device: "auto", "cpu" or "cuda".

    What is given here replaces the `cluster` settings of each call; the rest stay the call's own.

    Example:
        with distfair.Session():
            results = [distfair.evaluate("scores.csv", truth="truth.csv", k=k) for k in (5, 10)]
    """

    def __init__(
        self,
        workers: int | Literal["auto"] | None = None,
        address: str | None = None,
        device: Literal["auto", "cpu", "cuda"] | None = None,
    ) -> None:
        given = {"workers": workers, "address": address, "device": device}
        self._given = {name: value for name, value in given.items() if value is not None}
        self.cache: dict[Any, Any] = {}
        self._worker_cache: dict[Any, Any] = {}
        self._ray = RayRunner()
        self._files = ExitStack()
        try:
            self._begin_call(Cluster.model_validate(self._given))
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"Session: {problem['loc'][0]} is {problem['input']!r}: {problem['msg']}.") from None

    def _begin_call(self, cluster: Cluster) -> None:
        """Set what belongs to one call. The rest is shared by the copies that `session_for` makes."""
        self.cluster = cluster
        self.hardware = ""  # what ran the last stage, in words
        self._device: str | None = None
        self._uses_ray: bool | None = None  # None while that is open
        self._maps = weakref.WeakSet[Generator]()

    def __enter__(self) -> Self:
        _open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.remove(self)
        self.close()

    def close(self) -> None:
        """End the workers, empty the caches and remove the temporary files."""
        with self._files, closing(self._ray):
            self._end_maps()
            self.cache.clear()
            self._worker_cache.clear()

    def device(self) -> str:
        """What a stage that uses a GPU will get: "cpu" or "cuda". It does not change within a call."""
        if self._device is None:
            if not self._has_cluster():
                self._device = local_device(self.cluster.device)
            elif self.cluster.device == "auto":
                self._device = "cuda" if self._ray.pool(address_of(self.cluster)).has_gpus() else "cpu"
            else:
                self._device = self.cluster.device
        return self._device

    def warm_up(self, core_seconds: float = 0, imports: Sequence[str] = ()) -> None:
        """Start workers in the background if a stage of this size will use them, and have them import these modules."""
        if self._choose_ray(core_seconds):
            self._ray.warm_up(self.cluster, imports)

    def temporary_folder(self) -> str:
        """A new local folder that goes with the session, even after `kill -9`."""
        folder = tempfile.mkdtemp(prefix="distfair-")
        self.remove_at_end(folder)
        return folder

    def remove_at_end(self, path: str) -> None:
        """Have a local file or folder go with the session, even after `kill -9`."""
        self._files.enter_context(removing(path))

    def map[Task, Result](
        self, stage: Stage[Task, Result], tasks: Sequence[Task], *, core_seconds: float = 0
    ) -> Iterator[tuple[list[Task], Result]]:
        """Yield results in any order, each with its tasks: one, or several if the stage can combine them.

        Every task counts exactly once. `core_seconds` estimates all the work, for `workers: auto`.
        """
        results = self._map(stage, tasks, core_seconds)
        self._maps.add(results)
        return results

    def _map(self, stage: Stage, tasks: Sequence, core_seconds: float) -> Generator[tuple[list, Any], None, None]:
        if not len(tasks):
            return
        device = self.device() if wants_gpu(stage) else "cpu"
        # One task, or one GPU, gains nothing from more processes.
        if self._choose_ray(core_seconds if len(tasks) > 1 and device == "cpu" else 0):
            results = self._on_ray(stage, tasks, device)
        else:
            cores = hardware.cores()
            self.hardware = "one GPU" if device == "cuda" else f"{cores} thread{'s' * (cores != 1)}"
            results = run_in_process(stage, tasks, WorkerContext(device, 1.0, self._worker_cache), core_seconds)
        shown = stage.label and len(tasks) > 1
        with closing(results), console.progress(stage.label, len(tasks)) if shown else nullcontext() as advance:
            for done, result in results:
                if advance:
                    advance(len(done))
                yield done, result

    def _on_ray(self, stage: Stage, tasks: Sequence, device: str) -> Generator[tuple[list, Any], None, None]:
        cluster = self.cluster
        if device == "cpu" and cluster.workers != "auto" and self.device() == "cuda":
            cluster = cluster.model_copy(update={"workers": "auto"})  # The number counts the workers on GPUs.
        with self._ray.scheduler(cluster, device == "cuda", stage, tasks) as scheduler:
            for done in scheduler.results():
                count = scheduler.most_at_once
                self.hardware = f"{count} Ray {'GPU' if device == 'cuda' else 'CPU'} actor{'s' * (count != 1)}"
                yield done

    def _has_cluster(self) -> bool:
        return self.cluster.workers != 0 and bool(address_of(self.cluster) or caller_has_ray())

    def _choose_ray(self, core_seconds: float) -> bool:
        """Once a call has turned to Ray it stays there, where its workers' caches are."""
        if self._uses_ray is None and self._has_cluster():
            self._uses_ray = True
        if self._uses_ray is None and self._wants_embedded_ray(core_seconds):
            problem = why_no_embedded_ray()
            if problem:
                console.note(f"Evaluating in this process, as {problem}.")
            self._uses_ray = problem is None
        return bool(self._uses_ray)

    def _wants_embedded_ray(self, core_seconds: float) -> bool:
        if self.cluster.workers != "auto":
            return self.cluster.workers > 0
        if self.cluster.device != "cpu" and hardware.gpus() > 1 and self.device() == "cuda":
            return True
        enough = SECONDS_WORTH_RUNNING_RAY if self._ray.is_running else SECONDS_WORTH_STARTING_RAY
        return hardware.cores() > 1 and core_seconds / hardware.cores() >= enough

    def _end_maps(self) -> None:
        """Those that their caller left unfinished, and that a traceback keeps alive."""
        for results in list(self._maps):
            if not results.gi_running:  # type: ignore[attr-defined]
                results.close()


@contextmanager
def session_for(cluster: Cluster) -> Iterator[Session]:
    """The caller's open session, or else one for this call. Whatever would stop the workers is found first."""
    with ExitStack() as stack:
        if _open:
            session = copy.copy(_open[-1])
            stack.callback(session._ray.finish_starting)
            stack.callback(session._end_maps)
        else:
            session = stack.enter_context(closing(Session()))
        session._begin_call(cluster.model_copy(update=session._given))
        if session._has_cluster():
            if not caller_has_ray() and not session._ray.is_running:
                check_address(session.cluster)
            session._ray.pool(address_of(session.cluster))
        elif session.cluster.device == "cuda":
            session.device()
        yield session

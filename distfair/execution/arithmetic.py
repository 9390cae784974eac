"""Settings under which the same computation gives the same bits."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import LibController, ThreadpoolController

# Most settings belong to the process, so they are undone only when the last of overlapping requests ends.
_lock, _undo, _requests = threading.Lock(), ExitStack(), list[int]()


@contextmanager
def repeatable_arithmetic(threads: int = 1) -> Iterator[None]:
    """So many threads to an operation, and full float32, since either could change a result's last bit.

    It covers the libraries that are loaded by now. A thread that starts within must call `limit_this_thread`.
    """
    with _lock:
        _requests.append(threads)
    try:
        with _lock:
            _apply(threads)
        yield
    finally:
        with _lock:
            del _requests[-1 - _requests[::-1].index(threads)]
            if _requests:
                _apply(_requests[-1])
            else:
                _undo.close()


def limit_this_thread(threads: int) -> None:
    """OpenMP and MKL keep their limit for each thread. This is for a thread of our own, so nothing is undone."""
    if "torch" in sys.modules:
        sys.modules["torch"].get_num_threads()  # Makes the thread take torch's setting now, not at some later call.
    for library in _libraries(len(sys.modules)).lib_controllers:
        is_per_thread = library.internal_api in ("openmp", "mkl") or getattr(library, "threading_layer", "") == "openmp"
        if is_per_thread and library.num_threads != threads:
            library.set_num_threads(threads)


def _apply(threads: int) -> None:
    if "torch" in sys.modules:
        import torch

        if torch.get_num_threads() != threads:
            _undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        # `torch.get_float32_matmul_precision` raises once the caller has set either of these.
        for backend in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
            if backend.fp32_precision not in ("none", "ieee"):
                _undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
    for library in _libraries(len(sys.modules)).lib_controllers:
        if library.user_api == "blas" and library.num_threads != threads:
            _undo.callback(_set_threads, library, library.num_threads)
            _set_threads(library, threads)


def _set_threads(library: LibController, threads: int) -> None:
    library.set_num_threads(threads)
    # threadpoolctl now ignores other threads' limits for OpenBLAS, until a block of this thread's ends.
    with _libraries(len(sys.modules)).select(filepath=[]).limit():
        pass


@lru_cache(1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small call does, and only an import adds one."""
    return ThreadpoolController()

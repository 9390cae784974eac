"""Settings under which the same computation gives the same bits."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

# The settings belong to the process, so they are undone only when the last of overlapping users leaves.
_lock, _undo, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def repeatable_arithmetic(threads: int = 1) -> Iterator[None]:
    """So many threads to an operation, and full float32, since either could change a result's last bit.

    It covers the libraries that are loaded by now, and threads that start within.
    """
    global _users
    with _lock:
        _users += 1
    try:
        with _lock:
            _apply(threads)
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _apply(threads: int) -> None:
    if "torch" in sys.modules:
        import torch

        if torch.get_num_threads() != threads:
            _undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        if torch.get_float32_matmul_precision() != "highest":
            _undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
    for library in _blas_libraries(len(sys.modules)).lib_controllers:
        if library.num_threads != threads:
            _undo.callback(library.set_num_threads, library.num_threads)
            library.set_num_threads(threads)


@lru_cache(1)
def _blas_libraries(_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small call does, and only an import adds one."""
    return ThreadpoolController().select(user_api="blas")

"""Keep compiled loops on disk, under names that change with their sources."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

from distfair.compute.fingerprint import fingerprint


def named_by_sources(function: Any, scope: dict[str, Any], *settings: Any) -> FunctionType:
    """A copy that sees `scope` as its globals, under a name that changes with anything that it is compiled from.

    Numba's cache has a file for each name, and by itself notices only changes to the function's own file.
    """
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{fingerprint(function, *settings)}"
    return copy


def with_cache(compile: Callable[..., Any]) -> Any:
    try:
        return compile(cache=True)
    except RuntimeError:  # Neither the package's folder nor the home folder can be written.
        numba.config.CACHE_DIR = _private_folder()
        return compile(cache=True)


def _private_folder() -> str:
    folder = Path(tempfile.gettempdir()) / f"distfair-kernels-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # The cache is executed, so never read one that another user could have planted.
    status = folder.lstat()
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else tempfile.mkdtemp()

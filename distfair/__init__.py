"""A distributed batch evaluator of fairness in recommendations."""

import importlib
from typing import TYPE_CHECKING, Any

from distfair.errors import InputError, RunError

if TYPE_CHECKING:
    from distfair.api import Measures, Result, audit, compare, evaluate, export, open_run, recommend, rerank, run
    from distfair.execution.session import Session
    from distfair.serving.policy import load_policy

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Measures",
    "Result",
    "RunError",
    "Session",
    "audit",
    "compare",
    "evaluate",
    "export",
    "load_policy",
    "open_run",
    "recommend",
    "rerank",
    "run",
]
_HOMES = {"Session": "distfair.execution.session", "load_policy": "distfair.serving.policy"}


def __getattr__(name: str) -> Any:
    # The API imports torch, which neither `distfair --help` nor a server of policies should wait for.
    if name in __all__:
        return getattr(importlib.import_module(_HOMES.get(name, "distfair.api")), name)
    raise AttributeError(f"module 'distfair' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""A distributed batch evaluator of fairness in recommendations."""

from typing import TYPE_CHECKING, Any

from distfair.errors import InputError, RunError

if TYPE_CHECKING:
    from distfair.api import Result, compare, evaluate, open_run, recommend, rerank, run

__version__ = "0.1.0"
__all__ = ["InputError", "Result", "RunError", "compare", "evaluate", "open_run", "recommend", "rerank", "run"]


def __getattr__(name: str) -> Any:
    # The API imports torch, which `distfair --help` should not wait for.
    if name in __all__:
        from distfair import api

        return getattr(api, name)
    raise AttributeError(f"module 'distfair' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

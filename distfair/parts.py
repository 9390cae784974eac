"""Find noises, re-rankers and metrics by name. Each is one module: built in, or `package.module` for a user's own."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType
from typing import Literal

from distfair.errors import InputError

Family = Literal["noise", "rerankers", "metrics"]
ENTRY_POINTS = {"noise": ("epsilon",), "rerankers": ("lists", "bonus"), "metrics": ("measure",)}


def built_in(family: Family) -> list[str]:
    """Lists files without importing them, so that checking a job does not wait for torch."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "core" / family)])]
    return names if family == "metrics" else ["none", *names]


def load(family: Family, name: str) -> ModuleType:
    try:
        module = importlib.import_module(name if "." in name else f"distfair.core.{family}.{name}")
    except ImportError as error:
        raise InputError(f"{name}: cannot be imported ({error}). Install its package, on every worker too.") from None
    if not any(hasattr(module, function) for function in ENTRY_POINTS[family]):
        raise InputError(f"{name}: has no function {ENTRY_POINTS[family][0]}(). See docs/extending.md.")
    return module


def short_name(name: str) -> str:
    """A metric's column: `my_package.novelty` is `novelty`."""
    return name.rpartition(".")[2]

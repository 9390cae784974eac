"""Find noises, re-rankers and metrics by name. Each is one module: built in, or `package.module` for a user's own."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType
from typing import Literal

from distfair.errors import InputError

Family = Literal["noise", "rerankers", "metrics"]
REQUIRED = {"noise": ("epsilon", "LATENT"), "rerankers": ("lists or bonus",), "metrics": ("measure", "BETTER")}


def built_in(family: Family) -> list[str]:
    """Lists files without importing them, so that checking a job does not wait for torch."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / family)])]
    return names if family == "metrics" else ["none", *names]


def module_named(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{name}: cannot be imported ({error}). Install its package, on every worker too.") from None


def load(family: Family, name: str) -> ModuleType:
    module = module_named(name if "." in name else f"distfair.{family}.{name}")
    for choices in REQUIRED[family]:
        if not any(hasattr(module, choice) for choice in choices.split(" or ")):
            raise InputError(f"{name}: does not define {choices}. See docs/extending.md.")
    return module


def short_name(name: str) -> str:
    """A metric's column: `my_package.novelty` is `novelty`."""
    return name.rpartition(".")[2]

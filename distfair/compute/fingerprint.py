"""A hash of code as it is loaded: a function, and all the functions and constants that it reaches."""

import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def fingerprint(*parts: Any) -> str:
    """The same in every process, and whatever comments and line numbers the code has."""
    return hashlib.sha256("\0".join(_describe(parts, set())).encode()).hexdigest()[:16]


def _describe(part: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(part, FunctionType):
        yield part.__name__
        if id(part) not in seen:
            seen.add(id(part))
            closure = [cell.cell_contents for cell in part.__closure__ or ()]
            yield from _describe((part.__code__, part.__defaults__, closure, globals_of(part)), seen)
    elif isinstance(part, CodeType):
        yield from _describe((part.co_code, part.co_consts, part.co_names, part.co_argcount), seen)
    elif isinstance(part, ModuleType):
        yield part.__name__
    elif hasattr(part, "__wrapped__"):  # A compiled helper, or an intrinsic.
        yield from _describe((part.__wrapped__, getattr(part, "targetoptions", None)), seen)
    elif hasattr(part, "__array__") and not isinstance(part, type | np.generic):  # Its repr shows only a few values.
        array = np.asarray(part.detach().cpu() if hasattr(part, "detach") else part)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        yield f"{array.dtype}{array.shape}{hashlib.sha256(content).hexdigest()}"
    elif isinstance(part, dict):
        yield from _describe(sorted(part.items(), key=lambda entry: repr(entry[0])), seen)
    elif isinstance(part, set | frozenset):
        yield from _describe(sorted(part, key=repr), seen)
    elif isinstance(part, tuple | list):
        yield f"[{len(part)}"
        for each in part:
            yield from _describe(each, seen)
    else:
        yield repr(part)


def globals_of(function: FunctionType) -> dict[str, Any]:
    """Those that it names, also as `module.name` within its own package."""
    names, package = set(_names(function.__code__)), str(function.__module__).partition(".")[0]
    found = {name: value for name, value in function.__globals__.items() if name in names}
    for module in [value for value in found.values() if isinstance(value, ModuleType)]:
        if module.__name__.partition(".")[0] == package:
            found |= {f"{module.__name__}.{name}": value for name, value in vars(module).items() if name in names}
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

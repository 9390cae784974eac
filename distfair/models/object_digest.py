"""A hash of a user's function or object, with the data that it holds or names."""

import hashlib
import inspect
import pickle
import uuid
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from distfair.compute.fingerprint import fingerprint, globals_of


def object_digest(root: Any) -> str:
    """The same in every process. What cannot be pickled gets a new one each time, so that nothing stale is reused."""
    state = hashlib.sha256()
    try:
        _Describer(SimpleNamespace(write=state.update), root).dump(root)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError):
        return uuid.uuid4().hex
    return state.hexdigest()


class _Describer(pickle.Pickler):
    """Pickle has only the names of functions and classes. This adds the code of those in the root's own package."""

    def __init__(self, file: Any, root: Any) -> None:
        super().__init__(file, protocol=5)
        self.package, self.seen = _package_of(getattr(root, "func", root)), set[int]()

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, torch.Tensor):  # Its pickle holds a memory address.
            values = part.detach().cpu()
            values = values if values.layout == torch.strided else values.to_sparse_coo().coalesce()
            pieces = [values.indices(), values.values()] if values.is_sparse else [values]
            return [part.shape, *(piece.contiguous().flatten().view(torch.uint8).numpy() for piece in pieces)]
        if not isinstance(part, FunctionType | type | ModuleType):
            return None
        if isinstance(part, ModuleType) or id(part) in self.seen or _package_of(part) != self.package:
            return part.__name__
        self.seen.add(id(part))
        if isinstance(part, type):
            return [part.__name__, *(each for _, each in inspect.getmembers_static(part, inspect.isfunction))]
        closure = [cell.cell_contents for cell in part.__closure__ or ()]
        return [fingerprint(part.__code__), part.__defaults__, part.__kwdefaults__, closure, globals_of(part)]


def _package_of(part: Any) -> str:
    return str(getattr(part, "__module__", "")).partition(".")[0]

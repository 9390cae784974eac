"""Which code a user's own part runs, so that numbers are never stored under the hash of other code."""

import hashlib
import pickle
import threading
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from distfair import components
from distfair.components import Family
from distfair.compute.fingerprint import fingerprint

# A file that was last written this many seconds before the process started is the one that Python imported.
SAFELY_OLD = 60

_loaded_sources: dict[str, bytes] = {}
_loading = threading.RLock()


class NamedPart:
    """A part that goes to workers as its module's name and its options, and is loaded there from their own code."""

    def __init__(self, family: Family, module: str, options: dict[str, Any], loaded: Any = None) -> None:
        self.family, self.module, self.options, self._loaded = family, module, options, loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedPart, (self.family, self.module, self.options)

    def load(self) -> Any:
        if self._loaded is None:
            self._loaded = components.load(self.family, self.module, self.options)
        return self._loaded


def load_current(family: Family, kind: Any, options: dict[str, Any]) -> Any:
    """As `components.load`, but a user's module is first run again if it was edited, and its declarations checked."""
    if not is_plugin(kind):
        return components.load(family, kind, options)
    code_version(kind)
    part = components.load(family, kind, options)
    components.check_declarations(components.name_of(kind), part)
    return part


def sendable(family: Family, kind: Any, options: dict[str, Any], part: Any) -> Any:
    """What a plan holds for a part that was loaded from `kind`."""
    if isinstance(kind, ModuleType) and "." in kind.__name__ and kind.__spec__:
        kind = kind.__name__
    return NamedPart(family, kind, options, part) if isinstance(kind, str) else part


def is_plugin(kind: Any) -> bool:
    """Whether a name or a part is the user's own."""
    kind = kind.module if isinstance(kind, NamedPart) else kind
    if isinstance(kind, str):
        return "." in kind
    home = kind.__name__ if isinstance(kind, ModuleType) else getattr(kind, "__module__", "")
    return not home.startswith("distfair.")


def code_version(kind: Any) -> str:
    """Of a module's file, which is then the code that is loaded; or of an object's classes, as they are loaded."""
    kind = kind.module if isinstance(kind, NamedPart) else kind
    part = components.module_named(kind) if isinstance(kind, str) else kind
    path = Path(getattr(part, "__file__", None) or "")
    if isinstance(part, ModuleType) and path.suffix == ".py" and path.is_file():
        return hashlib.sha256(_load_current(part, path)).hexdigest()
    members = {name: getattr(each, "__code__", each) for name, each in _members(part).items()}
    return fingerprint({name: each for name, each in members.items() if isinstance(each, CodeType | str | int | float)})


def full_version(kind: Any) -> str:
    """For an object, also of its options, and of the constants and other functions that its methods use."""
    if isinstance(kind, str | ModuleType):
        return code_version(kind)
    if isinstance(kind, type):  # Its options are in the job.
        return fingerprint(_members(kind))
    import cloudpickle

    state = {name: getattr(kind, name, None) for name in getattr(kind, "__slots__", ())} | getattr(kind, "__dict__", {})
    try:
        options = cloudpickle.dumps(sorted(state.items()))
    except (TypeError, pickle.PicklingError):  # It can then run only in this process.
        options = repr(state).encode()
    return fingerprint(_members(kind), hashlib.sha256(options).hexdigest())


def _members(part: Any) -> dict[str, Any]:
    """What a module defines, or an object's classes."""
    own_class = part if isinstance(part, type) else type(part)
    owners = [part] if isinstance(part, ModuleType) else own_class.__mro__[-2::-1]
    members = {name: value for owner in owners for name, value in vars(owner).items()}
    return {
        name: getattr(value, "fget", None) or getattr(value, "__func__", None) or getattr(value, "func", value)
        for name, value in members.items()
        if not name.startswith(("__", "_abc_"))
    }


def _load_current(module: ModuleType, path: Path) -> bytes:
    """Runs the module again if its file may have changed since it was imported. Returns the file."""
    import psutil

    with _loading:
        source, loaded = path.read_bytes(), _loaded_sources.get(module.__name__)
        recent = loaded is None and path.stat().st_ctime > psutil.Process().create_time() - SAFELY_OLD
        if recent or loaded not in (None, source):
            # `importlib.reload` would trust a cache that misses an edit within the same second.
            code, scope = compile(source, path, "exec"), vars(module)
            for name in [name for name in scope if not name.startswith("__")]:
                del scope[name]
            _loaded_sources[module.__name__] = b""  # In case it fails halfway.
            exec(code, scope)
        _loaded_sources[module.__name__] = source
        return source

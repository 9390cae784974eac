"""Which code a user's own part runs, so that numbers are never stored under the hash of other code."""

import hashlib
import inspect
import pickle
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

from distfair import components
from distfair.compute.fingerprint import fingerprint

# A file that was last written this many seconds before the process started is the one that Python imported.
SAFELY_OLD = 60

_loaded_sources: dict[str, bytes] = {}
_loading = threading.RLock()


def is_plugin(kind: Any) -> bool:
    """Whether a name or a part is the user's own."""
    if isinstance(kind, str):
        return "." in kind
    home = kind.__name__ if isinstance(kind, ModuleType) else getattr(kind, "__module__", "")
    return not home.startswith("distfair.")


def code_version(kind: Any) -> str:
    """Of a module's file, which is then the code that is loaded; or of an object's methods, as they are loaded."""
    part = components.module_named(kind) if isinstance(kind, str) else kind
    path = Path(getattr(part, "__file__", None) or "")
    if isinstance(part, ModuleType) and path.suffix == ".py" and path.is_file():
        return hashlib.sha256(_load_current(part, path)).hexdigest()
    return fingerprint({name: each.__code__ for name, each in _members(part).items() if inspect.isfunction(each)})


def full_version(kind: Any) -> str:
    """For an object, also of its options, and of the constants and other functions that its methods use."""
    if isinstance(kind, str | ModuleType):
        return code_version(kind)
    import cloudpickle

    state = {name: getattr(kind, name, None) for name in getattr(kind, "__slots__", ())} | getattr(kind, "__dict__", {})
    try:
        options = cloudpickle.dumps(sorted(state.items()))
    except (TypeError, pickle.PicklingError):  # It can then run only in this process.
        options = repr(state).encode()
    return fingerprint(_members(kind), hashlib.sha256(options).hexdigest())


def _members(part: Any) -> dict[str, Any]:
    """What a module defines, or an object's classes."""
    owners = [part] if isinstance(part, ModuleType) else type(part).__mro__[-2::-1]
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

"""Fingerprints of content, for knowing when nothing has changed."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
import polars as pl

from distfair.storage.folder import Folder

READ_BYTES = 16 * 2**20


def digest(*parts: Any) -> str:
    """Of bytes, arrays, frames, plain values, and containers of them. 32 characters, which MLflow takes."""
    state = hashlib.sha256()
    _feed(state, parts)
    return state.hexdigest()[:32]


def file_digest(folder: Folder, name: str) -> str:
    """As `digest(folder.read(name))`, without holding the file in memory."""
    with folder.open(name) as file:
        state = hashlib.sha256(f"[1{file.size()}:".encode())
        while part := file.read(READ_BYTES):
            state.update(part)
    return state.hexdigest()[:32]


def _feed(state: Any, part: Any) -> None:
    if isinstance(part, np.ndarray | bytes):
        content = np.ascontiguousarray(part).reshape(-1).view(np.uint8).data if isinstance(part, np.ndarray) else part
        state.update(f"{len(content)}:".encode())
        state.update(content)
    elif isinstance(part, pl.Series):
        _feed(state, part.cast(pl.String).fill_null("\1").str.join("\0").item().encode())
    elif isinstance(part, pl.DataFrame):
        _feed(state, part.to_dict())
    elif dataclasses.is_dataclass(part):
        _feed(state, vars(part))
    elif isinstance(part, list | tuple | dict):
        state.update(f"[{len(part)}".encode())
        for each in sorted(part.items()) if isinstance(part, dict) else part:
            _feed(state, each)
    else:
        _feed(state, repr(part).encode())

"""Arrays and lists that a job gives as a file or, in Python, as they are."""

import io
import zipfile
from typing import Any

import numpy as np
import polars as pl
import torch

from distfair.errors import InputError
from distfair.job.model import InMemory
from distfair.reading.table import clean_ids
from distfair.storage.folder import filesystem
from distfair.storage.redaction import redact


def read_array(given: str | InMemory, key: str, member: str | None = None) -> np.ndarray:
    """`key` is the job's, for messages. `member` is the array to take from an `.npz`."""
    if isinstance(given, InMemory):
        return _as_numpy(given.value)
    content = _read(given, key)
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        if member not in loaded and len(loaded) != 1:
            raise InputError(f"{key}: {redact(given)} holds {', '.join(loaded)}. Save the one to use as an .npy.")
        return loaded[member if member in loaded else loaded.files[0]]
    except (ValueError, EOFError, OSError, zipfile.BadZipFile):
        problem = "is damaged, or holds Python objects, which are never loaded"
        raise InputError(f"{key}: {redact(given)} {problem}. Save numbers or strings with numpy.save.") from None


def read_list(given: str | InMemory, key: str) -> pl.Series:
    """From a sequence, an `.npy`, a Parquet file with one column, or text with one value on each line."""
    try:
        if isinstance(given, InMemory):
            values = given.value
            return pl.Series(values if isinstance(values, pl.Series | list) else _flat(_as_numpy(values)), strict=False)
        if given.lower().endswith(".npy"):
            return pl.Series(_flat(read_array(given, key)))
        if given.lower().endswith(".parquet"):
            (column,) = pl.read_parquet(_read(given, key))
            return column
        return pl.Series(_read(given, key).decode("utf-8-sig").rstrip("\r\n").replace("\r\n", "\n").split("\n"))
    except (ValueError, TypeError, pl.exceptions.PolarsError):
        raise InputError(
            f"{key}: is not one list of values. Give one column, or UTF-8 text with one on a line."
        ) from None


def read_ids(given: str | InMemory, key: str) -> pl.Series:
    ids = clean_ids(read_list(given, key)).alias("id")
    if ids.has_nulls() or ids.is_empty():
        raise InputError(f"{key}: has an empty id. Give each place its own.")
    if (repeated := len(ids) - ids.n_unique()) > 0:
        raise InputError(f"{key}: {repeated:,} ids repeat an earlier one. Give each once.")
    return ids


def _read(location: str, key: str) -> bytes:
    system, path = filesystem(location)
    try:
        with system.open_input_stream(path) as stream:
            return stream.read()
    except OSError:
        raise InputError(f"{key}: {redact(location)} cannot be read. Check the path.") from None


def _as_numpy(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return np.asarray(values)


def _flat(values: np.ndarray) -> Any:
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise ValueError("not one list")
    return values.tolist() if values.dtype == object else values

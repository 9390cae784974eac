"""A saved model: model.json, items.parquet and weights.safetensors. Nothing in it is executed."""

import io
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy
import safetensors.torch

from distfair.engine.autoencoder import Autoencoder
from distfair.engine.inputs import Scorer
from distfair.errors import InputError
from distfair.job.model import OPTIONS
from distfair.models.kinds import Arrays, module_of
from distfair.storage.digests import digest
from distfair.storage.folder import Folder

FORMAT = 1
FILES = ("weights.safetensors", "items.parquet", "model.json")


@dataclass(frozen=True)
class SavedModel:
    description: dict[str, Any]  # model.json
    items: pl.Series
    scorer: Autoencoder | Scorer
    digest: str


def save(folder: Folder, kind: str, items: pl.Series, arrays: Arrays, **details: Any) -> None:
    table = io.BytesIO()
    items.alias("item").to_frame().write_parquet(table)
    weights = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    description = json.dumps({"format": FORMAT, "kind": kind, **details}, indent=1).encode()
    # model.json comes last, so a folder that has it is whole.
    for name, content in zip(FILES, (weights, table.getvalue(), description), strict=True):
        folder.write(name, content)


def load(folder: Folder) -> SavedModel:
    for name in reversed(FILES):
        if not folder.has(name):
            raise InputError(f"{folder}: has no {name}. A saved model is a folder with {', '.join(FILES)}.")
    name = "model.json"
    try:
        description = _description(json.loads(folder.read(name)))
        name = "items.parquet"
        items = _items(pl.read_parquet(folder.read(name)))
        name = "weights.safetensors"
        arrays = _arrays(safetensors.torch.load(folder.read(name)))
        scorer = module_of(description["kind"]).scorer(arrays, len(items))
    except (ValueError, KeyError, TypeError, OSError, safetensors.SafetensorError, pl.exceptions.PolarsError) as error:
        cause = f"has no {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise InputError(f"{folder}/{name}: {cause}. Save the model again, as docs/models.md shows.") from None
    return SavedModel(description, items, scorer, digest(description["kind"], items, arrays))


def _description(content: dict[str, Any]) -> dict[str, Any]:
    if content["format"] != FORMAT:
        raise ValueError(f"has format {content['format']!r}, and this distfair reads format {FORMAT}")
    if content["kind"] not in OPTIONS:
        raise ValueError(f"kind {content['kind']!r} is none of {', '.join(OPTIONS)}")
    return content


def _items(table: pl.DataFrame) -> pl.Series:
    items = table.to_dict()["item"].cast(pl.String).str.strip_chars().alias("id")
    if items.has_nulls() or items.is_duplicated().any() or items.is_empty():
        raise ValueError("item must name each column of the model once")
    return items


def _arrays(tensors: dict[str, Any]) -> Arrays:
    arrays = {name: (each.float() if each.is_floating_point() else each).numpy() for name, each in tensors.items()}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinite values")
    return arrays

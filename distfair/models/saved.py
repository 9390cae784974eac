"""A saved model: model.json, items.parquet and weights.safetensors. Nothing in it is executed."""

import io
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy
import safetensors.torch

from distfair.engine.sources import CandidateSource
from distfair.errors import InputError
from distfair.job.model import kind_named, kinds
from distfair.models.kinds import Arrays
from distfair.reading.table import clean_ids
from distfair.storage.digests import digest
from distfair.storage.folder import Folder

FORMAT = 1
FILES = ("weights.safetensors", "items.parquet", "model.json")


@dataclass(frozen=True)
class SavedModel:
    description: dict[str, Any]  # model.json
    items: pl.Series
    source: CandidateSource
    digest: str


def assemble(kind: str, items: pl.Series, arrays: Arrays, **details: Any) -> SavedModel:
    """The model as `load` will give it once it is saved. The arrays must be contiguous."""
    description = {"format": FORMAT, "kind": kind, "digest": digest(kind, items, arrays), **details}
    return SavedModel(description, items, kind_named(kind).source(arrays, len(items)), description["digest"])


def save(folder: Folder, model: SavedModel, arrays: Arrays) -> None:
    table = io.BytesIO()
    model.items.alias("item").to_frame().write_parquet(table)
    # model.json comes last, so a folder that has it is whole.
    contents = safetensors.numpy.save(arrays), table.getvalue(), json.dumps(model.description, indent=1).encode()
    for name, content in zip(FILES, contents, strict=True):
        folder.write(name, content)


def recipe_in(folder: Folder) -> str | None:
    """The hash of the data and settings that the folder's model was trained with, if it tells."""
    try:
        return json.loads(folder.read("model.json"))["recipe"]
    except (ValueError, KeyError, TypeError, OSError):
        return None


def load(folder: Folder) -> SavedModel:
    for name in reversed(FILES):
        if not folder.has(name):
            raise InputError(f"{folder}: has no {name}. A saved model is a folder with {', '.join(FILES)}.")
    name = "model.json"
    try:
        description = _description(json.loads(folder.read(name)))
        name = "items.parquet"
        stored = pl.read_parquet(folder.read(name)).to_dict()["item"]
        items = _items(stored)
        name = "weights.safetensors"
        arrays = _arrays(safetensors.torch.load(folder.read(name)))
        source = kind_named(description["kind"]).source(arrays, len(items))
    except (ValueError, KeyError, TypeError, OSError, safetensors.SafetensorError, pl.exceptions.PolarsError) as error:
        cause = f"has no {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise InputError(f"{folder}/{name}: {cause}. Save the model again, as docs/models.md shows.") from None
    found = digest(description["kind"], stored, arrays)
    # Models that users save themselves have no digest, and nor have those of the first release.
    if description.get("digest", found) != found:
        raise InputError(
            f"{folder}: its weights or items are not those that were saved. Restore the folder or train again; "
            'if you changed them on purpose, remove "digest" from model.json.'
        )
    return SavedModel(description, items, source, found)


def _description(content: dict[str, Any]) -> dict[str, Any]:
    if content["format"] != FORMAT:
        raise ValueError(f"has format {content['format']!r}, and this distfair reads format {FORMAT}")
    if content["kind"] not in kinds():
        raise ValueError(f"kind {content['kind']!r} is none of {', '.join(kinds())}")
    return content


def _items(stored: pl.Series) -> pl.Series:
    items = clean_ids(stored).alias("id")
    if items.has_nulls() or items.is_duplicated().any() or items.is_empty():
        raise ValueError("item must name each column of the model once")
    return items


def _arrays(tensors: dict[str, Any]) -> Arrays:
    arrays = {name: (each.float() if each.is_floating_point() else each).numpy() for name, each in tensors.items()}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinite values")
    return arrays

"""An outside system's vectors for users and items, from tables or from arrays with lists of ids."""

from typing import NamedTuple

import numpy as np
import polars as pl

from distfair.engine.factors import Embeddings
from distfair.errors import InputError
from distfair.job.model import Embeddings as EmbeddingsConfig
from distfair.job.source import Source
from distfair.models.given_arrays import read_array, read_ids, read_list
from distfair.reading.counts import RowCounts
from distfair.reading.table import Table, open_table
from distfair.storage.redaction import redact


class Loaded(NamedTuple):
    users: Table
    items: pl.Series
    source: Embeddings
    label: str


def load(users: EmbeddingsConfig, items: EmbeddingsConfig) -> Loaded:
    """Only the items are read whole."""
    if users.bias:
        raise InputError("model.user_embeddings.bias: changes no user's order of items. Remove it.")
    user_table, item_table = _open(users, "user"), _open(items, "item")
    counts = RowCounts(role="item embeddings", source=item_table.label)
    batches = list(item_table.batches(counts))
    if not batches:
        raise InputError(f"{item_table.label}: has no rows. Check the export.")
    ids = pl.concat([batch.ids["item"].text() for batch in batches]).alias("id")
    if ids.is_duplicated().any():
        repeated = ids.filter(ids.is_duplicated())[0]
        raise InputError(f"{item_table.label}: has several vectors for item {repeated!r:.60}. Keep one for each item.")

    # In the order of their ids, which breaks ties as it does for every other model.
    order = ids.arg_sort().to_numpy()
    numbers = {name: np.concatenate([batch.numbers[name] for batch in batches])[order] for name in batches[0].numbers}
    factors, bias = numbers["vector"], numbers["bias"].astype(np.float32) if "bias" in numbers else None
    _require_same_width(user_table, factors.shape[1], item_table.label)
    return Loaded(user_table, ids.gather(order), Embeddings(factors, bias), item_table.label)


def _require_same_width(users: Table, width: int, items_label: str) -> None:
    first = next(users.batches(RowCounts(role="user embeddings")), None)
    if first and (theirs := first.numbers["vector"].shape[1]) != width:
        raise InputError(
            f"{users.label}: has vectors of {theirs:,} numbers, and {items_label} of {width:,}. "
            "Export both from the same model; an item's bias goes in a column named bias."
        )


def _open(config: EmbeddingsConfig, side: str) -> Table:
    if not config.is_array:
        return open_table(config, f"{side}_embeddings")
    table = open_table(Source(path=_as_frame(config, side)), f"{side}_embeddings")
    table.label = redact(config.path) if isinstance(config.path, str) else f"the {side} embeddings"
    table.notes = []  # They would speak of the columns that were made here.
    return table


def _as_frame(config: EmbeddingsConfig, side: str) -> pl.DataFrame:
    key = f"model.{side}_embeddings"
    vectors = read_array(config.path, key, member=f"{side}_factors")
    if vectors.ndim != 2 or vectors.dtype.kind not in "fiu" or not vectors.size:
        found = f"{vectors.dtype} of shape {list(vectors.shape)}"
        raise InputError(f"{key}: holds {found}. Give a matrix of numbers, with a row for each {side}.")
    columns = {"ids": read_ids(config.ids, f"{key}.ids").alias(side)}
    if config.bias:
        columns["bias"] = read_list(config.bias, f"{key}.bias").cast(pl.Float64, strict=False).alias("bias")
    for name, column in columns.items():
        if len(column) != len(vectors):
            raise InputError(
                f"{key}.{name}: has {len(column):,} values for {len(vectors):,} rows. "
                "Give one for each row, in the same order and with no header."
            )
    return pl.DataFrame([*columns.values(), pl.Series("embedding", np.ascontiguousarray(vectors, np.float32))])

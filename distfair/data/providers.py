"""Who owns each item of the catalogue."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.data.ids import Table, places, require_overlap, without_decimal_point
from distfair.errors import InputError
from distfair.job.data import Data, ProviderSource
from distfair.reading.counts import RowCounts
from distfair.runs.record import DataFacts

# The smallest random provider's size, relative to the largest's. With ten, each has 0.6 of the one before.
SMALLEST_SHARE = 0.6**9


@dataclass(frozen=True)
class Ownership:
    names: pl.Series
    owners: CSR  # items × providers
    weights: np.ndarray | None = None

    @classmethod
    def of_nobody(cls, items: int) -> "Ownership":
        return cls(pl.Series([], dtype=pl.String), CSR.empty(items, 0))


@dataclass(frozen=True)
class ProviderTable:
    rows: pl.DataFrame  # item, a list of providers, and perhaps weight
    account: RowCounts

    @property
    def items(self) -> pl.Series:
        return self.rows["item"].unique().sort()

    def ownership(self, items: pl.Series, items_label: str) -> Ownership:
        require_overlap("item", self.items, self.account.source, items, items_label)
        rows = self.rows.with_columns(place=places(self.rows["item"], items)).filter(pl.col("place") >= 0)
        self.account.drop("of items outside the catalogue", len(self.rows) - len(rows))
        pairs = rows.explode("provider").unique(["place", "provider"])
        names = pairs["provider"].unique().sort()
        owners = CSR.from_pairs(
            pairs["place"].to_numpy(), places(pairs["provider"], names), None, (len(items), len(names))
        )
        if "weight" not in pairs.columns:
            return Ownership(names, owners)
        weights = pairs.group_by("provider").agg(pl.col("weight").first()).sort("provider")["weight"].to_numpy()
        if not weights.any():
            raise InputError(f"{self.account.source}: every weight is 0. Give some provider a weight above 0.")
        return Ownership(names, owners, weights / weights.sum() if np.ptp(weights) else None)


def read_providers(source: ProviderSource, data: Data, facts: DataFacts) -> ProviderTable:
    if source.provider is not None:
        source = source.model_copy(update={"columns": {**source.columns, "provider": source.provider}})
    table = Table(source, "providers", data.columns, facts, source.separator)
    rows, provider = table.whole(), pl.col("provider")
    listed = provider if rows.schema["provider"] == pl.List else pl.concat_list(provider)
    named = rows.with_columns(listed.list.drop_nulls(), item=without_decimal_point(rows["item"]))
    named = named.filter(provider.list.len() > 0)
    table.account.drop("with no provider", len(rows) - len(named))
    distinct = named.unique()
    table.account.drop("repeating a row", len(named) - len(distinct))
    if distinct.is_empty():
        raise InputError(f"{table.label}: {table.columns['provider']} is empty in every row. Name another column.")
    if "weight" in distinct.columns:
        distinct = _with_one_weight_each(distinct, table)
    return ProviderTable(distinct, table.account)


def _with_one_weight_each(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    weight = pl.col("weight")
    wrong = (weight.n_unique() > 1) | weight.is_null().any() | (weight < 0).any()
    found = rows.explode("provider").group_by("provider").agg(weight.unique().sort(), wrong=wrong).filter("wrong")
    if len(found):
        provider, weights, _ = found.sort("provider").row(0)
        raise InputError(
            f"{table.label}: {table.columns['weight']} of provider {provider!r} is {weights[:3]}. Give each provider"
            " one weight of 0 or more, or ignore the column with `columns: {weight: null}`."
        )
    return rows


def random_ownership(items: pl.Series, count: int, seed: int) -> Ownership:
    """Providers of unequal size. An item keeps its provider when the catalogue changes."""
    sizes = np.geomspace(1, SMALLEST_SHARE, count)
    drawn = np.searchsorted(np.cumsum(sizes)[:-1] / sizes.sum(), keys_of(items, seed, "provider") / 2.0**64)
    present, owner = np.unique(drawn, return_inverse=True)
    names = pl.Series([f"provider {number + 1:0{len(str(count))}}" for number in present])
    return Ownership(names, CSR.from_pairs(np.arange(len(items)), owner, None, (len(items), len(names))))

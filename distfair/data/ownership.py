"""Who owns each item of the catalogue, and the groups that providers form."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.data.user_attributes import named_columns
from distfair.data.vocabulary import KeyIndex
from distfair.errors import InputError
from distfair.job import limits
from distfair.reading.counts import RowCounts
from distfair.reading.table import Table

# The smallest random provider's size, relative to the largest's. With ten, each has 0.6 of the one before.
SMALLEST_SHARE = 0.6**9


@dataclass(frozen=True)
class Ownership:
    names: pl.Series
    owners: CSR  # items × providers
    weights: np.ndarray | None = None  # P(d), if not all equal
    groups: dict[str, np.ndarray] = field(default_factory=dict)  # `tier=small` marks its providers

    @classmethod
    def of_nobody(cls, items: int) -> "Ownership":
        return cls(pl.Series([], dtype=pl.String), CSR.empty(items, 0))

    @classmethod
    def at_random(cls, items: pl.Series, count: int, seed: int) -> "Ownership":
        """Providers of unequal size. An item keeps its provider when the catalogue changes."""
        sizes = np.geomspace(1, SMALLEST_SHARE, count)
        drawn = np.searchsorted(np.cumsum(sizes)[:-1] / sizes.sum(), keys_of(items, seed, "provider") / 2.0**64)
        present, owner = np.unique(drawn, return_inverse=True)
        names = pl.Series([f"provider {number + 1:0{len(str(count))}}" for number in present])
        return cls(names, CSR.from_pairs(np.arange(len(items)), owner, None, (len(items), len(names))))


@dataclass(frozen=True)
class ProviderTable:
    label: str
    rows: pl.DataFrame  # item, a list of providers, perhaps weight, and a column for each kind of group
    items: pl.Series  # sorted
    counts: RowCounts
    groups: dict[str, str]  # the name of each kind, to its column

    @classmethod
    def read(cls, table: Table, groups: list[str]) -> "ProviderTable":
        counts, provider = RowCounts(role="providers", source=table.label), pl.col("provider")
        rows = table.frame(counts)
        own = [name for name in ("item", "provider", "weight") if name in rows.columns]
        chosen = named_columns(groups, [name for name in rows.columns if name not in own], table.label, "groups")
        named = rows.filter(provider.list.len() > 0)
        counts.drop("with no provider", len(rows) - len(named))
        distinct = named.unique()
        counts.drop("repeating a row", len(named) - len(distinct))
        if distinct.is_empty():
            raise InputError(f"{table.label}: {table.columns['provider']} is empty in every row. Name another column.")
        if "weight" in own:
            _require_one_weight_each(distinct, table)
        if sum(distinct[column].n_unique() for column in chosen.values()) > limits.SEGMENTS:
            problem = f"gives more groups than the limit of {limits.SEGMENTS:,}"
            raise InputError(f"{table.label}: {problem}. Choose columns with fewer values as its `groups`.")
        return cls(table.label, distinct, distinct["item"].alias("id").unique().sort(), counts, chosen)

    def ownership(self, catalogue: KeyIndex, seed: int) -> tuple[Ownership, RowCounts]:
        rows = self.rows.with_columns(item=catalogue.find(keys_of(self.rows["item"], seed, "item")))
        rows, counts = rows.filter(pl.col("item") >= 0), self.counts.model_copy(deep=True)
        counts.drop("of items outside the catalogue", len(self.rows) - len(rows))
        rows = rows.explode("provider")
        names = rows["provider"].unique().sort()
        rows = rows.with_columns(pl.col("provider").rank("dense") - 1)
        items, providers = rows.select("item", "provider").unique().cast(pl.Int64).to_numpy().T
        owners = CSR.from_pairs(items, providers, None, (len(catalogue), len(names)))
        return Ownership(names, owners, self._weights(rows), self._groups(rows, len(names))), counts

    def _weights(self, rows: pl.DataFrame) -> np.ndarray | None:
        if "weight" not in rows.columns:
            return None
        weights = rows.group_by("provider").agg(pl.col("weight").first()).sort("provider")["weight"].to_numpy()
        if not weights.any():
            raise InputError(f"{self.label}: every weight is 0. Give some provider a weight above 0.")
        return weights / weights.sum() if np.ptp(weights) else None

    def _groups(self, rows: pl.DataFrame, providers: int) -> dict[str, np.ndarray]:
        """A provider is in each group that any of its rows names."""
        return {
            f"{name}={value}": np.bincount(members, minlength=providers) > 0
            for name, column in self.groups.items()
            for value, members in rows.drop_nulls(column)
            .group_by(column)
            .agg(pl.col("provider").unique())
            .sort(column)
            .rows()
        }


def _require_one_weight_each(rows: pl.DataFrame, table: Table) -> None:
    weight = pl.col("weight").fill_nan(None)
    wrong = (weight.n_unique() > 1) | weight.is_null().any() | (weight < 0).any()
    found = rows.explode("provider").group_by("provider").agg(weight.unique().sort(), wrong=wrong).filter("wrong")
    if len(found):
        provider, weights, _ = found.sort("provider").row(0)
        raise InputError(
            f"{table.label}: {table.columns['weight']} of provider {provider!r} is {weights[:3]}. Give each provider"
            " one weight of 0 or more, or ignore the column with `columns: {weight: null}`."
        )

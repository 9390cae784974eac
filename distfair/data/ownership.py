"""Who owns each item of the catalogue, and the groups that providers form."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.data.user_attributes import named_columns
from distfair.data.vocabulary import KeyIndex, numbered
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
    notes: list[str]
    counts: RowCounts
    items: pl.Series  # sorted
    index: KeyIndex  # of those
    rows: np.ndarray  # of each item, in the table
    whole: Ownership  # with a last row for any other item, and with weights as they are given

    @classmethod
    def read(cls, table: Table, groups: list[str], seed: int) -> "ProviderTable":
        counts = RowCounts(role="providers", source=table.label)
        rows = _distinct_rows(table, counts)
        lists = rows["provider"].to_arrow()
        (items, item), (names, provider) = numbered(rows["item"].to_arrow()), numbered(lists.flatten())
        row = lists.value_parent_indices().to_numpy()
        pairs = np.divmod(np.unique(item[row].astype(np.int64) * len(names) + provider), len(names))
        whole = Ownership(names.alias("provider"), CSR.from_pairs(*pairs, None, (len(items) + 1, len(names))))
        if groups or "weight" in table.columns:
            each = rows[row].with_columns(provider=provider)
            whole = replace(
                whole, weights=_weights(each, names, table), groups=_groups(each, groups, len(names), table)
            )
        return cls(table.label, table.notes, counts, items, KeyIndex.of_items(items, seed), np.bincount(item), whole)

    def ownership(self, catalogue: KeyIndex, all_providers: bool) -> tuple[Ownership, RowCounts]:
        """Unless all are wanted, only the providers that own an item of the catalogue count."""
        whole, places = self.whole, self.index.find(catalogue.keys)
        owners, counts = whole.owners[np.where(places < 0, len(self.items), places)], self.counts.model_copy(deep=True)
        counts.drop("of items outside the catalogue", counts.kept - self.rows[places[places >= 0]].sum())
        kept = (np.bincount(owners.columns, minlength=owners.width) > 0) | all_providers
        owners = replace(owners, columns=(np.cumsum(kept, dtype=np.int32) - 1)[owners.columns], width=int(kept.sum()))
        groups = {name: marks[kept] for name, marks in whole.groups.items() if marks[kept].any()}
        weights = None if whole.weights is None else whole.weights[kept]
        if weights is not None and not weights.any():
            raise InputError(f"{self.label}: every weight is 0. Give some provider a weight above 0.")
        shares = weights / weights.sum() if weights is not None and np.ptp(weights) else None
        return Ownership(whole.names if kept.all() else whole.names.filter(kept), owners, shares, groups), counts


def _distinct_rows(table: Table, counts: RowCounts) -> pl.DataFrame:
    rows = table.frame(counts)
    is_named = rows["provider"].to_arrow().value_lengths().to_numpy() > 0
    named = rows if is_named.all() else rows.filter(is_named)
    distinct = named.unique() if named["item"].n_unique() < len(named) else named
    counts.drop("with no provider", len(rows) - len(named))
    counts.drop("repeating a row", len(named) - len(distinct))
    if distinct.is_empty():
        raise InputError(f"{table.label}: {table.columns['provider']} is empty in every row. Name another column.")
    return distinct


def _weights(pairs: pl.DataFrame, names: pl.Series, table: Table) -> np.ndarray | None:
    if "weight" not in table.columns:
        return None
    weight = pl.col("weight")
    wrong = (weight.n_unique() > 1) | weight.is_null().any() | (weight < 0).any()
    found = pairs.group_by("provider").agg(weight.unique().sort(), wrong=wrong).sort("provider")
    if found["wrong"].any():
        provider, weights, _ = found.filter("wrong").row(0)
        raise InputError(
            f"{table.label}: {table.columns['weight']} of provider {names[provider]!r} is {weights[:3]}. Give each"
            " provider one weight of 0 or more, or ignore the column with `columns: {weight: null}`."
        )
    return found["weight"].list.first().to_numpy()


def _groups(pairs: pl.DataFrame, wanted: list[str], providers: int, table: Table) -> dict[str, np.ndarray]:
    """A provider is in each group that any of its rows names."""
    others = [name for name in pairs.columns if name not in ("item", "provider")]
    columns = named_columns(wanted, others, table.label, "groups")
    if sum(pairs[column].n_unique() for column in columns.values()) > limits.SEGMENTS:
        problem = f"gives more groups than the limit of {limits.SEGMENTS:,}"
        raise InputError(f"{table.label}: {problem}. Choose columns with fewer values as its `groups`.")
    groups: dict[str, np.ndarray] = {}
    for name, column in columns.items():
        members = pairs.drop_nulls(column).group_by(column).agg(pl.col("provider").unique()).sort(column)
        groups |= {f"{name}={value}": np.bincount(each, minlength=providers) > 0 for value, each in members.rows()}
    return groups

"""Users' attributes, whose values become segments."""

from dataclasses import dataclass

import polars as pl

from distfair.data.ids import Table, require_overlap, without_decimal_point
from distfair.errors import InputError
from distfair.job import limits
from distfair.job.data import Data, UserSource
from distfair.reading.counts import RowCounts
from distfair.reading.names import plain
from distfair.runs.record import DataFacts

MOST_VALUES_UNASKED = 50


@dataclass(frozen=True)
class Attributes:
    rows: pl.DataFrame  # user, then a column for each attribute
    account: RowCounts

    def of(self, users: pl.Series) -> pl.DataFrame:
        found = users.alias("user").to_frame().join(self.rows, on="user", how="left", maintain_order="left")
        self.account.drop(
            "of users who are not evaluated", len(self.rows) - int(users.is_in(self.rows["user"].implode()).sum())
        )
        return found.drop("user")


def read_attributes(source: UserSource, data: Data, facts: DataFacts, users: pl.Series, users_label: str) -> Attributes:
    table = Table(source, "users", data.columns, facts)
    rows = table.whole().cast(pl.String)
    rows = rows.with_columns(without_decimal_point(rows["user"]))
    require_overlap("user", rows["user"].unique().sort(), table.label, users, users_label)
    available = {plain(name): name for name in rows.columns if name != "user"}
    for name in source.segments or []:
        if plain(name) not in available:
            raise InputError(
                f"{table.label}: has no column {name!r}. Choose segments from {', '.join(available.values())}."
            )
    few = [name for name in available.values() if 0 < rows[name].drop_nulls().n_unique() <= MOST_VALUES_UNASKED]
    chosen = {available[plain(name)]: name for name in source.segments or few}
    if not chosen:
        raise InputError(f"{table.label}: has no column with few values. Choose some in data.users.segments.")

    distinct = pl.DataFrame([rows["user"], *(rows[found].alias(name) for found, name in chosen.items())]).unique()
    table.account.drop("repeating a row", len(rows) - len(distinct))
    if len(twice := distinct.filter(distinct["user"].is_duplicated())):
        raise InputError(f"{table.label}: user {twice['user'].min()!r} has rows that differ. Keep one for each user.")
    if (count := sum(distinct[name].n_unique() for name in chosen.values())) > limits.SEGMENTS:
        problem = f"gives {count:,} segments, above the limit of {limits.SEGMENTS:,}"
        raise InputError(f"{table.label}: {problem}. Choose columns with fewer values in data.users.segments.")
    return Attributes(distinct, table.account)

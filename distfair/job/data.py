"""The `data` section."""

import datetime
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from distfair.job.fields import Count, Number, Section, Whole, with_dates
from distfair.job.source import Columns, Source


class ProviderSource(Source):
    path: Any = Field(None, description="The table of items and their providers, with an optional `weight`.")
    provider: Count | str | None = Field(None, description="The column that names providers.")
    separator: str | None = Field(None, min_length=1, description="Splits a cell into several providers.")
    groups: list[str] = Field([], description="Columns whose values make groups of providers, as in `[tier]`.")
    random: Count | None = Field(None, le=10**6, description="In place of a table: this many random providers.")

    @model_validator(mode="after")
    def _table_or_random(self) -> Self:
        if (self.path is None) == (self.random is None):
            raise ValueError("give either `path` or `random`")
        if self.random and self.groups:
            raise ValueError("groups come from the columns of a table; give its `path` in place of `random`")
        return self


class UserSource(Source):
    segments: list[str] | None = Field(
        None, description="Columns whose values become segments. If omitted, all with at most 50 values."
    )
    min_size: Count = Field(20, description="Values that fewer users have are pooled as `NAME=other`.")

    @model_validator(mode="before")
    @classmethod
    def _columns_as_segments(cls, value: Any) -> Any:
        if isinstance(value, Mapping) and isinstance(value.get("columns"), list):
            return {"segments": value["columns"], **value, "columns": {}}
        return value


class Split(Section):
    by: Literal["users", "time", "last"] = Field(
        "users", description="Hold out `users`, the rows from a `time` on, or each user's `last` rows."
    )
    at: Number | str | None = Field(None, description="time: the first moment of the truth, as in `2027-03-01`.")
    share: Number | None = Field(None, gt=0, lt=1, description="time: or the share of the rows that is truth.")
    items: Count = Field(1, description="last: how many of each user's rows are truth.")

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        return {"by": value} if isinstance(value, str) else value

    @field_validator("at", mode="before")
    @classmethod
    def _as_text(cls, at: Any) -> Any:
        return at.isoformat() if isinstance(at, datetime.date) else with_dates(at) if isinstance(at, str) else at

    @model_validator(mode="after")
    def _only_what_applies(self) -> Self:
        given = [key for key in ("at", "share") if getattr(self, key) is not None]
        if self.by == "time" and len(given) != 1:
            raise ValueError("by time takes either `at` or `share`, as in {by: time, share: 0.1}")
        if self.by != "time" and given:
            raise ValueError(f"`{given[0]}` goes with `by: time`; change one of them")
        if self.by != "last" and self.items != 1:
            raise ValueError("`items` goes with `by: last`; change one of them")
        return self


class Data(Section):
    interactions: Source | None = Field(None, description="User, item and an optional rating; split here.")
    history: Source | None = Field(None, description="In place of `interactions`: your own held-out users' history.")
    truth: Source | None = Field(None, description="What those users went on to choose.")
    served: Source | None = Field(None, description="For an audit: a log of user, item, position, and request or time.")
    split: Split = Field(Split(), description="How `interactions` become history and truth.")
    providers: ProviderSource | None = Field(None, description="Who owns each item.")
    users: UserSource | None = Field(None, description="Attributes of users, for segments.")
    columns: Columns = Field({}, description="Unusual names, as in `{user: uid}`; or a position from 1; null ignores.")
    min_rating: Number | None = Field(None, description="Keep ratings from this up. If omitted, every row counts.")
    min_user_items: Whole | None = Field(
        None, ge=0, description="Drop users with fewer items. If omitted, 5 for a split by users, and else none."
    )
    min_item_users: Whole = Field(0, ge=0, description="Drop items with fewer users; applied first.")
    heldout_users: Number = Field(0.1, gt=0, description="A share or a count, for validation and for test each.")
    truth_share: Number = Field(0.2, ge=0, lt=1, description="The share of a held-out user's items that is truth.")
    unlisted: Literal["miss", "skip"] | None = Field(
        None, description="Users with truth but no list count as a `miss`, or you `skip` them. Needed if most are such."
    )

    @property
    def way(self) -> str:
        """How it is split: by users, time or last, or as given."""
        return self.split.by if self.interactions else "given"

    @field_validator("heldout_users")
    @classmethod
    def _share_or_count(cls, value: float) -> float:
        if value >= 0.5 and not value.is_integer():
            raise ValueError("should be a share below 0.5 or a whole number of users")
        return value

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.interactions and (self.history or self.truth):
            raise ValueError("give either `interactions`, to be split here, or your own `history` and `truth`")
        if self.served and self.interactions:
            raise ValueError("`served` lists are judged as they stand; give `history` and `truth`, not `interactions`")
        if self.split.by != "users" and not self.interactions:
            raise ValueError("`split` cuts `interactions`; give those, or remove it")
        return self

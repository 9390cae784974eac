"""The `data` section."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from distfair.job.fields import Count, Number, Section, Whole
from distfair.job.source import Columns, Source


class ProviderSource(Source):
    path: Any = Field(None, description="The table of items and their providers, with an optional `weight`.")
    provider: Count | str | None = Field(None, description="The column that names providers.")
    separator: str | None = Field(None, min_length=1, description="Splits a cell into several providers.")
    random: Count | None = Field(None, le=10**6, description="In place of a table: this many random providers.")

    @model_validator(mode="after")
    def _table_or_random(self) -> Self:
        if (self.path is None) == (self.random is None):
            raise ValueError("give either `path` or `random`")
        return self


class UserSource(Source):
    segments: list[str] | None = Field(
        None, description="Columns whose values become segments. If omitted, all with at most 50 values."
    )

    @model_validator(mode="before")
    @classmethod
    def _columns_as_segments(cls, value: Any) -> Any:
        if isinstance(value, Mapping) and isinstance(value.get("columns"), list):
            return {"segments": value["columns"], **value, "columns": {}}
        return value


class Data(Section):
    interactions: Source | None = Field(None, description="User, item and an optional rating; split here.")
    history: Source | None = Field(None, description="In place of `interactions`: your own held-out users' history.")
    truth: Source | None = Field(None, description="What those users went on to choose.")
    providers: ProviderSource | None = Field(None, description="Who owns each item.")
    users: UserSource | None = Field(None, description="Attributes of users, for segments.")
    columns: Columns = Field({}, description="Unusual names, as in `{user: uid}`; or a position from 1; null ignores.")
    min_rating: Number | None = Field(None, description="Keep ratings from this up. If omitted, every row counts.")
    min_user_items: Whole = Field(5, ge=0, description="Drop users with fewer items.")
    min_item_users: Whole = Field(0, ge=0, description="Drop items with fewer users; applied first.")
    heldout_users: Number = Field(0.1, gt=0, description="A share or a count, for validation and for test each.")
    truth_share: Number = Field(0.2, ge=0, lt=1, description="The share of a held-out user's items that is truth.")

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
        return self

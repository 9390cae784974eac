"""The `evaluate` section."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from distfair.job import limits
from distfair.job.fields import Count, Number, Section, Whole
from distfair.job.sweep import known_part


class Evaluate(Section):
    users: Count | Literal["all"] = Field("all", description="How many held-out users; a stable sample if not all.")
    keep_users: Whole | Literal["all"] = Field(
        "all", description="Keep per-user rows for a stable sample of this many. Every table is still of all users."
    )
    rounds: Count = Field(100, le=limits.ROUNDS, description="Lists drawn for each user.")
    candidates: Count | Literal["all"] = Field(100, description="The best unseen items that lists are drawn from.")
    k: Count = Field(10, le=limits.LIST_LENGTH, description="The length of a list.")
    patience: Number = Field(0.85, gt=0, le=1, description="The share of attention that reaches the next position.")
    budget: Number = Field(0.05, gt=0, lt=1, description="The relative loss of accuracy that you accept.")
    relevance: Literal["softmax", "minmax"] | None = Field(
        None, description="How scores become relevance: `softmax` for Mult-VAE and `minmax` otherwise, if omitted."
    )
    metrics: list[str] = Field([], description="Your own metrics, each as `package.module`.")
    exposure: bool = Field(True, description="Sum exposure over users: Gini, coverage and providers.parquet.")
    optimum_users: Whole | None = Field(
        None,
        ge=0,
        le=10_000,
        description="Users for the exact optimum. If omitted, 32, or 0 if candidates × k > 2,500.",
    )

    @field_validator("metrics")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        return [known_part("metrics", name) for name in names]

    @model_validator(mode="after")
    def _list_fits(self) -> Self:
        if self.candidates != "all" and self.k > self.candidates:
            raise ValueError(f"k ({self.k}) is above candidates ({self.candidates}); raise candidates or lower k")
        return self

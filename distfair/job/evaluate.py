"""The `evaluate` section."""

from typing import Any, Literal, Self

from pydantic import Field, SerializationInfo, ValidationInfo, field_serializer, field_validator, model_validator

from distfair import components
from distfair.job import limits
from distfair.job.fields import Count, Number, Section, Whole
from distfair.job.sweep import known_part

MOST_CUTOFFS = 20


class Evaluate(Section):
    users: Count | Literal["all"] = Field("all", description="How many held-out users; a stable sample if not all.")
    keep_users: Whole | Literal["all"] = Field(
        "all", description="Keep per-user rows for a stable sample of this many. Every table is still of all users."
    )
    rounds: Count = Field(100, le=limits.ROUNDS, description="Lists drawn for each user.")
    candidates: Count | Literal["all"] = Field(100, description="The best unseen items that lists are drawn from.")
    lengths: Count | list[Count] = Field(
        10, alias="k", description="The length of a list; or several cut-offs, of which the largest is the length."
    )
    patience: Number = Field(0.85, gt=0, le=1, description="The share of attention that reaches the next position.")
    budget: Number = Field(0.05, gt=0, lt=1, description="The relative loss of accuracy that you accept.")
    relevance: Literal["softmax", "minmax"] | None = Field(
        None, description="How scores become relevance: `softmax` for Mult-VAE and `minmax` otherwise, if omitted."
    )
    gain: Literal["binary", "rating", "exponential"] = Field(
        "binary", description="What a hit is worth in `ndcg`: `binary`, its `rating`, or `exponential`, 2^rating − 1."
    )
    exposure: bool = Field(True, description="Sum exposure over users: Gini, coverage and providers.parquet.")
    metrics: list[Any] = Field(
        [], description="Further metrics: built-in ones such as `mrr` or `map@5`, or your own as `package.module`."
    )
    optimum_users: Whole | None = Field(
        None,
        ge=0,
        le=10_000,
        description="Users for the exact optimum. If omitted, 32, or 0 if candidates × k > 2,500.",
    )

    @property
    def cutoffs(self) -> tuple[int, ...]:
        """Ascending."""
        return (self.lengths,) if isinstance(self.lengths, int) else tuple(self.lengths)

    @property
    def k(self) -> int:
        return self.cutoffs[-1]

    def with_k(self, k: int, **changes: Any) -> Self:
        """With this list length, unless the job gave one."""
        return self.model_copy(update=changes if "lengths" in self.model_fields_set else {"lengths": k, **changes})

    @field_validator("lengths")
    @classmethod
    def _ascending(cls, lengths: int | list[int]) -> int | list[int]:
        cutoffs = [lengths] if isinstance(lengths, int) else sorted(set(lengths))
        if not 1 <= len(cutoffs) <= MOST_CUTOFFS:
            raise ValueError(f"has {len(cutoffs):,} cut-offs; give from 1 to {MOST_CUTOFFS}")
        if cutoffs[-1] > limits.LIST_LENGTH:
            raise ValueError(f"{cutoffs[-1]} is above the limit of {limits.LIST_LENGTH:,}; use shorter lists")
        return cutoffs if len(cutoffs) > 1 else cutoffs[0]

    @field_validator("metrics", mode="before")
    @classmethod
    def _known(cls, metrics: Any, info: ValidationInfo) -> Any:
        """Without the metrics across lists, which come with `exposure`."""
        metrics = list(metrics) if isinstance(metrics, list | tuple) else [metrics]
        across = [each for each in metrics if isinstance(each, str) and each in components.ACROSS_LISTS]
        if across and not info.data.get("exposure", True):
            raise ValueError(f"{across[0]} needs sums of exposure; remove `exposure: false`")
        metrics = [each for each in metrics if each not in across]
        for metric in metrics:
            known_part("metrics", components.split_cutoff(metric)[0] if isinstance(metric, str) else metric)
        return metrics

    @field_serializer("metrics")
    def _by_name(self, metrics: list[Any], info: SerializationInfo) -> list[Any]:
        return list(map(components.name_of, metrics)) if info.mode_is_json() else metrics

    @model_validator(mode="after")
    def _list_fits(self) -> Self:
        if self.candidates != "all" and self.k > self.candidates:
            raise ValueError(f"k ({self.k}) is above candidates ({self.candidates}); raise candidates or lower k")
        return self

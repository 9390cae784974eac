"""The `gate` section, which is also what `distfair compare --gate FILE` reads."""

from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from distfair.job.cells import CellPattern
from distfair.job.fields import Number, Section, Whole, resolve

LAST_PASSED = "last-passed"


class Rule(Section):
    metric: str = Field(description="Any metric of the summary.")
    worse_by: Number | None = Field(
        None, ge=0, description="Fail if it is this much worse, relatively, and significantly."
    )
    min: Number | None = Field(None, description="Fail if its mean is below this.")
    max: Number | None = Field(None, description="Fail if its mean is above this.")
    cells: list[CellPattern] = Field([], description="As in `[none, far, 'gaussian:1,far:0.2']`. All, if omitted.")
    segments: list[str] = Field([], description="As in `[all, sparse, country=FI]`. All, if omitted.")

    @field_validator("cells", "segments", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @model_validator(mode="after")
    def _has_a_test(self) -> Self:
        if self.worse_by is None and self.min is None and self.max is None:
            raise ValueError("tests nothing; give worse_by, min or max")
        return self

    def in_words(self) -> str:
        limits = [
            None if self.worse_by is None else f"at most {100 * self.worse_by:.3g}% worse",
            None if self.min is None else f"at least {self.min:g}",
            None if self.max is None else f"at most {self.max:g}",
        ]
        return " and ".join(filter(None, limits))


class Gate(Section):
    baseline: str = Field(LAST_PASSED, description="`last-passed`, or a run folder.")
    rules: list[Rule] = Field(min_length=1, description="The run fails if any rule does.")
    alpha: Number = Field(0.025, gt=0, lt=1, description="The chance, in all, of a false alarm on an unchanged night.")
    slide_runs: Whole = Field(90, ge=0, description="Also compare with the oldest of this many passed runs.")
    max_shrink: Number = Field(
        0.3, ge=0, le=1, description="Fail if the users, their rows or a large segment shrink by more than this share."
    )

    @field_validator("baseline")
    @classmethod
    def _locate(cls, baseline: str, info: ValidationInfo) -> str:
        return baseline if baseline == LAST_PASSED else resolve(baseline, info)

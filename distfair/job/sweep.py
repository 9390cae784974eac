"""The `sweep` section: noise settings times re-ranker settings."""

import difflib
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator, model_validator

from distfair import components
from distfair.job import limits
from distfair.job.fields import Number, Section

Strength = Annotated[Number, Field(ge=0, le=limits.STRENGTH)]


class Span(Section):
    start: Strength = Field(alias="from")
    to: Strength
    step: Number = Field(gt=0)

    def values(self) -> list[float]:
        # Decimals, so that 3 steps of 0.05 are 0.15 and the end is reached.
        start, end, step = (Decimal(repr(value)) for value in (self.start, self.to, self.step))
        if end < start:
            raise ValueError("`to` is below `from`; swap them")
        if (end - start) / step >= limits.CELLS:
            raise ValueError(f"spans more than the limit of {limits.CELLS:,} cells; use a larger step")
        inner = [float(start + index * step) for index in range(int((end - start) / step) + 1)]
        return sorted({*inner, self.to})


def _grid(value: Any) -> Any:
    if value is None or value == "auto":
        return value
    if isinstance(value, dict):
        return Span.model_validate(value).values()
    if hasattr(value, "__iter__") and not isinstance(value, str):
        value = list(value)
    if value == []:
        raise ValueError("is empty; give a number, a list, {from, to, step} or auto")
    return sorted(set(TypeAdapter(list[Strength]).validate_python(value if isinstance(value, list) else [value])))


Grid = Annotated[list[float] | Literal["auto"] | None, BeforeValidator(_grid)]


def known_part(family: components.Family, name: str) -> str:
    known = components.built_in(family)
    if "." in name or name in known:
        return name
    close = difflib.get_close_matches(name.lower(), known, n=1)
    raise ValueError(f"{name!r} is unknown; " + (f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"))


class Setting(Section):
    """A kind and the values of its one knob."""

    family: ClassVar[components.Family]
    knob: ClassVar[str]
    default: ClassVar[Any]

    kind: str
    grid: Grid = None

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        value = {"kind": value} if isinstance(value, str) else value
        if isinstance(value, dict) and value.get("kind") != "none" and not {cls.knob, "grid"} & value.keys():
            return {**value, cls.knob: cls.default}
        return value

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        return known_part(cls.family, kind)

    @model_validator(mode="after")
    def _knob_fits_kind(self) -> Self:
        if self.kind == "none" and self.grid is not None:
            raise ValueError(f"kind none takes no {self.knob}; remove it")
        if self.kind != "none" and self.grid is None:
            raise ValueError(f"{self.knob} is empty; give a number, a list, {{from, to, step}} or auto")
        return self


class Noise(Setting):
    family, knob, default = "noise", "scale", 1.0

    kind: str = Field(description="`none`, `gaussian`, `uniform`, `gumbel`, or your own `package.module`.")
    grid: Grid = Field(None, alias="scale", description="A number, a list, `{from, to, step}` or `auto`. 1 if omitted.")


class Rerank(Setting):
    family, knob, default = "rerankers", "lambda", "auto"

    kind: str = Field(description="`none`, `far`, `pfar`, `equity`, or your own `package.module`.")
    grid: Grid = Field(None, alias="lambda", description="As `scale`. `auto` if omitted.")


class Sweep(Section):
    noise: list[Noise] = Field([Noise(kind="none")], min_length=1, description="Noise settings. `none` if omitted.")
    rerank: list[Rerank] = Field([Rerank(kind="none")], min_length=1, description="Re-rankers. `none` if omitted.")

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        noises, reranks = (
            sum(len(setting.grid) if isinstance(setting.grid, list) else 1 for setting in settings)
            for settings in (self.noise, self.rerank)
        )
        if noises * reranks > limits.CELLS:
            raise ValueError(f"has {noises * reranks:,} cells, above the limit of {limits.CELLS:,}; use coarser grids")
        return self

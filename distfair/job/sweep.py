"""The `sweep` section: noise settings times re-ranker settings."""

import difflib
import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializationInfo,
    TypeAdapter,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from distfair import components
from distfair.cells import CELL_COLUMNS
from distfair.job import limits
from distfair.job.fields import Number, Section

Strength = Annotated[Number, Field(ge=0, le=limits.STRENGTH)]
# A scale is in the units of the scores, which may be of any size.
Scale = Annotated[Number, Field(ge=0)]


class Span(Section):
    start: Scale = Field(alias="from")
    to: Scale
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


_VALUES = TypeAdapter(list[Scale], config=ConfigDict(allow_inf_nan=False))


def _grid(value: Any) -> Any:
    if value is None or value == "auto":
        return value
    if isinstance(value, dict):
        return Span.model_validate(value).values()
    if hasattr(value, "__iter__") and not isinstance(value, str):
        value = list(value)
    if value == []:
        raise ValueError("is empty; give a number, a list, {from, to, step} or auto")
    return sorted(set(_VALUES.validate_python(value if isinstance(value, list) else [value])))


Grid = Annotated[list[float] | Literal["auto"] | None, BeforeValidator(_grid)]


def known_part(family: components.Family, kind: Any) -> Any:
    """A built-in name, `package.module`, or in Python the part itself."""
    if not isinstance(kind, str):
        if not components.is_part(family, kind) and not hasattr(kind, "configure"):
            raise ValueError(f"{kind!r:.60} is neither a name nor a part of your own; see docs/extending.md")
    elif "." not in kind and kind not in components.built_in(family):
        raise ValueError(f"{kind!r} is unknown; {components.advice(kind, components.built_in(family))}")
    return kind


class Setting(Section):
    """A kind, the values of its scale or lambda, and any options of its own. The planner checks those."""

    model_config = ConfigDict(extra="allow")
    family: ClassVar[components.Family]
    grid_key: ClassVar[str]

    kind: Any
    grid: Grid = None
    name: str | None = Field(None, description="What tables call it, so that one kind can have several settings.")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def label(self) -> str:
        """As tables show it."""
        return self.name or components.name_of(self.kind)

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: Any) -> Any:
        if isinstance(value, Setting):
            return value
        value = value if isinstance(value, dict) else {"kind": value}
        for key in value.keys() - {"kind", "name", "grid", cls.grid_key}:
            misspelt = difflib.get_close_matches(str(key).lower(), ["kind", cls.grid_key], n=1, cutoff=0.75)
            if misspelt and misspelt[0] not in value:
                raise ValueError(f"{key} is not a known key; did you mean {misspelt[0]}?")
        if value.get("kind") != "none" and value.get(cls.grid_key, 0) is None:
            raise ValueError(f"{cls.grid_key} is empty; give a number, a list, {{from, to, step}} or auto")
        return value

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: Any) -> Any:
        return known_part(cls.family, kind)

    @field_validator("name")
    @classmethod
    def _usable(cls, name: str | None) -> str | None:
        if name is not None and (name in ("none", *CELL_COLUMNS) or not re.fullmatch(r"\w[\w-]{0,59}", name)):
            raise ValueError(f"{name!r:.80} cannot name a cell; use another word, of letters, digits, - and _")
        return name

    @model_validator(mode="after")
    def _none_stands_alone(self) -> Self:
        if self.kind == "none" and (self.grid is not None or self.name or self.options):
            stray = self.grid_key if self.grid is not None else next(iter(self.options), "name")
            raise ValueError(f"kind none takes no {stray}; remove it")
        return self

    @model_serializer(mode="plain")
    def _as_written(self, info: SerializationInfo) -> dict[str, Any]:
        kind = components.name_of(self.kind) if info.mode_is_json() else self.kind
        options = to_jsonable_python(self.options, fallback=repr) if info.mode_is_json() else self.options
        given = {key: value for key, value in [(self.grid_key, self.grid), ("name", self.name)] if value is not None}
        return {"kind": kind, **given, **options}


class Noise(Setting):
    family, grid_key = "noise", "scale"

    kind: Any = Field(description="`none`, a built-in noise such as `gumbel`, or your own `package.module`.")
    grid: Grid = Field(None, alias="scale", description="A number, a list, `{from, to, step}` or `auto`. 1 if omitted.")


class Rerank(Setting):
    family, grid_key = "rerankers", "lambda"

    kind: Any = Field(
        description="`none`, a built-in re-ranker such as `far`, or your own `package.module`. Other keys are options."
    )
    grid: Grid = Field(None, alias="lambda", description="As `scale`. If omitted, `auto`, or the re-ranker's own.")

    @field_validator("grid")
    @classmethod
    def _within_limit(cls, grid: Any) -> Any:
        if isinstance(grid, list) and grid[-1] > limits.STRENGTH:
            raise ValueError(f"{grid[-1]:g} is above the limit of {limits.STRENGTH:g}; use a smaller lambda")
        return grid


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

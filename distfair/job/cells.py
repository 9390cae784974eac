"""Cells as people write them, on the command line and in a gate's rules."""

from typing import Any

from pydantic import Field, model_validator

from distfair import components
from distfair.cells import CELL_COLUMNS, Cell
from distfair.job.fields import Section
from distfair.job.sweep import Scale, Strength


class CellPattern(Section):
    """As text, `gaussian:0.5,far:0.2`; a kind without a value is any value, and an unnamed family is `none`."""

    noise: str | None = Field(None, description="Any, if omitted.")
    scale: Scale | None = Field(None, description="Any, if omitted.")
    reranker: str | None = Field(None, description="Any, if omitted.")
    strength: Strength | None = Field(None, alias="lambda", description="Any, if omitted.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        fields: dict[str, str | None] = {}
        found: dict[str, str | None]
        for part in filter(str.strip, value.split(",")):
            name, _, given = (piece.strip() for piece in part.replace("=", ":").partition(":"))
            if name in CELL_COLUMNS:
                found = {name: given}
            elif name == "none":
                continue
            elif name in components.built_in("noise") or (
                "." in name and hasattr(components.module_named(name), "epsilon")
            ):
                found = {"noise": name, "scale": given or None}
            else:
                found = {"reranker": name, "lambda": given or None}
            if found.keys() & fields.keys():
                raise ValueError(f"{value!r} names two noises or two re-rankers; keep one of each")
            fields |= found
        return {"noise": "none", "reranker": "none"} | fields

    def matches(self, cell: Cell) -> bool:
        return all(wanted in (None, value) for wanted, value in zip(vars(self).values(), cell, strict=True))

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.model_dump(exclude_none=True).items())

"""Spreads exposure more evenly across all users' lists, with one price for each provider.

The prices maximise `mean worth − lambda · Gini`. The package `prices` fits them; docs/exposure.md explains them.
"""

from dataclasses import dataclass
from typing import Literal

from distfair.engine.priced import Priced


@dataclass(frozen=True)
class Balance(Priced):
    """Nudges little-seen providers or items up, and dominant ones down, across all users' lists."""

    over: Literal["providers", "items"] = "providers"

    DEFAULT_SWEEP = "auto"
    ORDER = 0
    # Worth is relative to the unchanged lists', so one grid suits all data, and every night has the same cells.
    GRID = (0.02, 0.05, 0.08, 0.1, 0.125, 0.16, 0.2, 0.25, 0.32, 0.4, 0.5, 0.63, 0.8, 1.0, 1.25, 1.6, 2.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.over not in ("providers", "items"):
            raise ValueError(f"over is {self.over!r}; use providers or items.")

    @property
    def holders(self) -> Literal["providers", "items"]:
        return self.over

    @property
    def NEEDS(self) -> tuple[str, ...]:
        return ("providers",) if self.over == "providers" else ()

    @property
    def GOAL(self) -> str:
        return "provider_gini" if self.over == "providers" else "item_gini"


configure = Balance

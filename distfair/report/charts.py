"""What a chart shows. Plotly draws it in the page, and svg.py draws it for the files in figures/."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

# Okabe and Ito's colours, which people with colour blindness can tell apart. Neighbours differ most.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C6BB1", "#9A8F00")

Number = float | None
# `line` marks its points and `curve` does not. `bars` lie along x, and only figure files have them.
Style = Literal["line", "curve", "dashed", "dots", "specks", "bars", "boxes"]
Colour = int | Literal["ink", "muted", "bad"]  # a number is a place in the palette


@dataclass
class Axis:
    title: str = ""
    percent: bool = False
    log: bool = False
    names: list[str] = field(default_factory=list)  # shown at 0, 1, 2... in place of numbers


@dataclass
class Series:
    name: str
    x: list[Number]
    y: list[Number]
    style: Style = "line"
    colour: Colour = 0
    labels: list[str] = field(default_factory=list)  # of the points
    settings: list[int] = field(default_factory=list)  # each point's place in the run's cells
    spread: list[list[Number]] = field(default_factory=list)  # low and high; for boxes, the quartiles between them
    y_by_setting: dict[int, list[Number]] = field(default_factory=dict)  # in the page, y follows the chosen setting


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    budget: float | None = None  # on x
    marked: int | None = None  # the setting to ring
    metric: str = ""


@dataclass
class Figure:
    """Charts that belong together, and the file figures/NAME.svg."""

    name: str
    charts: list[Chart]
    columns: int = 2
    height: int = 320  # of each chart


def numbers(values: Iterable[Number] | np.ndarray) -> list[Number]:
    """To the six digits that a chart can use, with None for what is undefined."""
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in np.asarray(values, float).tolist()]

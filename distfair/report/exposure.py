"""Each provider's share of attention, for as many settings as a page can hold."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.report import words
from distfair.report.charts import Number, numbers
from distfair.runs.run import Run

MOST_VALUES, MOST_SETTINGS, MOST_NAMES, CURVE_POINTS = 200_000, 200, 50_000, 50
NAME_BYTES = 1_800_000  # of all names together; past that they are cut shorter


def has_exposure(run: Run) -> bool:
    return bool(run.record.data.providers) and run.has("providers")


class ProviderShares:
    """`shares` is [cells, providers], with the providers in the order of their unchanged share."""

    def __init__(self, run: Run, needed: list[Cell], wanted: list[Cell]) -> None:
        """It holds the unchanged lists, all of `needed`, and as many of `wanted` as fit."""
        self.run, size = run, run.record.data.providers
        first = list(dict.fromkeys([BASELINE, *needed]))
        room = max(len(first), min(MOST_VALUES // size, MOST_SETTINGS))
        self.cells = list(dict.fromkeys([*first, *wanted]))[:room]

        # The table has every provider for each cell in turn, so a cell's rows are a slice that can be read alone.
        table, places = run.scan_providers(), [run.record.cells.index(cell) for cell in self.cells]
        if len(run.record.cells) * size <= 10 * MOST_VALUES:
            exposure = table.select("exposure").collect().to_numpy().reshape(-1, size)[places]
        else:
            slices = [table.slice(place * size, size).select("exposure") for place in places]
            exposure = pl.concat(slices).collect().to_numpy().reshape(-1, size)
        order = np.argsort(-exposure[0], kind="stable")
        self.names = table.head(size).select("provider").collect().to_series().gather(order)
        self.shares = exposure[:, order] / np.maximum(exposure.sum(1, keepdims=True), np.finfo(float).tiny)

    @cached_property
    def _cumulative(self) -> np.ndarray:
        """[cells, providers + 1]: what the least served so many get together."""
        return np.pad(np.sort(self.shares).cumsum(1), ((0, 0), (1, 0)))

    def top(self, part: float) -> tuple[int, np.ndarray]:
        """How many providers that part is, rounded up, and what the best served of them get in each cell."""
        number = math.ceil(part * len(self.names))
        return number, self._cumulative[:, -1] - self._cumulative[:, -1 - number]

    def bottom_half(self) -> tuple[int, np.ndarray]:
        return len(self.names) // 2, self._cumulative[:, len(self.names) // 2]

    def lorenz(self) -> tuple[list[Number], list[list[Number]]]:
        """x, and each cell's y. The points crowd where the curve is steep."""
        size = len(self.names)
        points = np.unique(np.round(size * (1 - np.linspace(0, 1, CURVE_POINTS) ** 2)).astype(int))
        return numbers(points / size), self._cumulative[:, points].round(4).tolist()

    @cached_property
    def sizes(self) -> dict[str, np.ndarray]:
        """Each provider's shares of the `catalogue` and of `demand`, where the run has them."""
        if not self.run.has("provider_shares"):
            return {}
        rows = self.names.to_frame().join(self.run.table("provider_shares"), "provider", "left", maintain_order="left")
        return {name: rows[name].to_numpy() for name in ("catalogue", "demand") if rows[name].count()}

    @cached_property
    def for_search(self) -> dict[str, Any]:
        """Shares as places in a list of their texts, which takes a fraction of the room."""
        values = np.nan_to_num(np.vstack([self.shares, *self.sizes.values()])[:, :MOST_NAMES])
        exact = pl.Series(values.ravel())
        rounded = exact.round_sig_figs(3).zip_with(exact >= 0.009995, exact.round_sig_figs(2))  # as words.share does
        places = (rounded.rank("dense") - 1).to_numpy().reshape(values.shape).tolist()
        names = self.names.head(MOST_NAMES)
        longest = words.LONGEST_NAME if names.str.len_bytes().sum() <= NAME_BYTES else NAME_BYTES // MOST_NAMES
        return {
            "names": [words.shortened(name, longest) for name in names],
            "texts": [words.share(value) for value in rounded.unique().sort()],
            "shares": {self.run.record.cells.index(cell): row for cell, row in zip(self.cells, places, strict=False)},
            "sizes": places[len(self.cells) :],
        }

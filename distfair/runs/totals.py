"""Running sums over shards: all that the summary needs, in space that does not grow with users.

Every sum is exact, so the order in which shards arrive cannot change a bit of it.
"""

import numpy as np
import torch

from distfair.compute.arrays import tensor
from distfair.engine.exposure import Exposure
from distfair.engine.moments import MOMENTS, Moments

# A moment is split into a coarse part, which float64 adds exactly, and a whole number of fine steps.
COARSE, FINE = 2.0**-10, 2.0**-52


class Totals:
    def __init__(self, segments: int, metrics: int, cells: int, items: int) -> None:
        self.coarse = np.zeros((segments, MOMENTS, metrics, cells))
        self.fine = np.zeros(self.coarse.shape, np.int64)
        # Rows are handed out in order, so the pages of items that no list held are never touched.
        self.row_of_item, self.used = np.full(items, -1), 0
        self.item_sums = np.zeros((items, 2, cells), np.int64)

    def add(self, moments: Moments, exposure: Exposure | None) -> None:
        coarse = np.round(moments.sums / COARSE) * COARSE
        self.coarse[moments.segments] += coarse
        self.fine[moments.segments] += np.round((moments.sums - coarse) / FINE).astype(np.int64)
        if exposure:
            self.add_exposure(exposure)

    def add_exposure(self, exposure: Exposure) -> None:
        new = exposure.items[self.row_of_item[exposure.items] < 0]
        self.row_of_item[new] = np.arange(self.used, self.used + len(new))
        self.used += len(new)
        sums = torch.from_numpy(self.item_sums)
        sums.index_add_(0, torch.from_numpy(self.row_of_item[exposure.items]), tensor(exposure.sums, sums.device))

    @property
    def moments(self) -> np.ndarray:
        """[segments, 3, metrics, cells]: count, sum, sum of squares."""
        return self.coarse + self.fine * FINE

    @property
    def exposure(self) -> Exposure:
        return Exposure(self.row_of_item.argsort()[len(self.row_of_item) - self.used :], self.item_sums[: self.used])

"""Each list's candidates with their worth, and the lists that given prices make of them.

The fit spends nearly all of its time here. Lists lie side by side in blocks, so that one instruction serves many
of them on a CPU, and a warp reads adjacent values on a GPU.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import worker_count
from distfair.compute.kernels import add, helper, kernel, lanes, rows, split
from distfair.engine.users import QUANTUM

BLOCK = 256  # The compiler leaves shorter loops unvectorised.
MANY_PRICES = 2**17


@dataclass(frozen=True)
class Offers:
    """[blocks, candidates, BLOCK], with each list's candidates from the best to the worst."""

    worth: Tensor  # float32; −inf for padding
    bundle: Tensor  # int32: whose price it gets
    jitter: Tensor  # int8
    length: Tensor  # int32 [blocks, BLOCK]

    @classmethod
    def of(cls, worth: Tensor, bundle: Tensor, jitter: Tensor, length: Tensor) -> "Offers":
        """From [lists, candidates], and the length of each list."""
        padding = -len(worth) % BLOCK

        def in_blocks(values: Tensor) -> Tensor:
            padded = torch.nn.functional.pad(values, (0, 0, 0, padding))
            return padded.view(-1, BLOCK, values.shape[1]).mT.contiguous()

        return cls(in_blocks(worth), in_blocks(bundle), in_blocks(jitter), in_blocks(length[:, None])[:, 0])

    @property
    def bytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values())

    def add_totals(self, prices: Tensor, jitters: Tensor, attention: Tensor, totals: Tensor) -> None:
        """For each row of prices [settings, bundles], add each bundle's attention and then the lists' worth.

        `totals` is int64 [settings, bundles + 1], in QUANTUMs.
        """
        weights = attention, 1 / (QUANTUM * attention.cumsum(0))
        scratch = self._scratch(len(prices), len(attention))
        _add_totals(prices, jitters, tuple(vars(self).values()), weights, scratch, totals)

    def lists(self, prices: Tensor, jitter: float, k: int) -> Tensor:
        """[lists, k]: the places among the candidates that one row of prices picks. Padded lists follow."""
        picks = self.bundle.new_zeros(len(self.worth), BLOCK, k)
        _pick(prices, jitter, tuple(vars(self).values()), self._scratch(1, k), picks)
        return picks.flatten(0, 1)

    def _scratch(self, settings: int, k: int) -> tuple[Tensor, Tensor]:
        workers = worker_count(self.worth, settings * len(self.worth), 8 * (k + 1) * BLOCK)
        return self.worth.new_empty(workers, k + 1, BLOCK, dtype=torch.int64), self.worth.new_empty(workers, BLOCK)


@helper
def _choose(prices: Any, strength: float, offers: Any, block: int, best: Any, looked_up: Any) -> None:
    """Leave in `best[position]` the key of each list's pick. Keys order by value, then by the earlier candidate."""
    k, keys, unit = len(best) - 1, best[len(best) - 1], np.float32(strength / 128)
    for candidate in range(offers[0].shape[1]):
        worth, bundle, jitter = offers[0][block, candidate], offers[1][block, candidate], offers[2][block, candidate]
        for lane in lanes(BLOCK):
            looked_up[lane] = prices[np.uint32(bundle[lane])]
        for lane in lanes(BLOCK):
            price = looked_up[lane]
            value = worth[lane] + price + np.float32(jitter[lane]) * (unit * min(abs(price), np.float32(1)))
            bits = np.int64(np.float32(value).view(np.int32))
            keys[lane] = ((bits ^ (bits >> 32 & 0x7FFFFFFF)) << 31) - candidate
        # An insertion sort without branches: each position keeps the better key, and hands on the other.
        for position in range(min(candidate, k)):
            held = best[position]
            for lane in lanes(BLOCK):
                # `max` and `min` would compile to a masked store, which is slow with AVX2. No difference overflows.
                rise = max(keys[lane] - held[lane], 0)
                held[lane], keys[lane] = held[lane] + rise, keys[lane] - rise
        if candidate < k:
            for lane in lanes(BLOCK):
                best[candidate, lane] = keys[lane]


@kernel
def _add_totals(prices: Any, jitters: Any, offers: Any, weights: Any, scratch: Any, totals: Any) -> None:
    (worth, bundle, _, length), (attention, per_attention) = offers, weights
    for worker in rows(len(scratch[0])):
        best, looked_up = scratch[0][worker], scratch[1][worker]
        for task in range(worker, len(worth) * len(prices), len(scratch[0])):
            # Keep whichever is the larger in the cache: a block's offers, or a setting's prices and totals.
            if prices.size > MANY_PRICES:
                setting, block = split(task, len(worth))
            else:
                block, setting = split(task, len(prices))
            _choose(prices[setting], jitters[setting], offers, block, best, looked_up)
            for lane in lanes(BLOCK):
                total = 0.0
                for position in range(length[block, lane]):
                    candidate = np.uint32(-best[position, lane] & 0x7FFFFFFF)
                    received = attention[position] * per_attention[length[block, lane] - 1]
                    add(totals, (setting, np.uint32(bundle[block, candidate, lane])), np.int64(received + 0.5))
                    total += received * worth[block, candidate, lane]
                add(totals, (setting, prices.shape[1]), np.int64(total + 0.5))


@kernel
def _pick(prices: Any, jitter: float, offers: Any, scratch: Any, picks: Any) -> None:
    for worker in rows(len(scratch[0])):
        best, looked_up = scratch[0][worker], scratch[1][worker]
        for block in range(worker, len(picks), len(scratch[0])):
            _choose(prices, jitter, offers, block, best, looked_up)
            for lane in lanes(BLOCK):
                for position in range(offers[3][block, lane]):
                    picks[block, lane, position] = -best[position, lane] & 0x7FFFFFFF

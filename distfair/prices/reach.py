"""Which items beyond the usual candidates a user is offered.

Small providers are seldom among anyone's best hundred. So each bundle is offered to the users who like it the most,
and to about as many as any other bundle. The rule knows no prices, so every lambda has the same items to choose from.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import to_host
from distfair.compute.kernels import cpu_kernel
from distfair.engine.batches import Batch
from distfair.engine.candidates import best_of
from distfair.engine.users import Users
from distfair.prices.holders import Holders
from distfair.prices.worth import moments

# The bars are set on the first users: at most this many, and fewer in a large catalogue.
SAMPLE_USERS, FEWEST_USERS, SAMPLE_SCORES = 512, 64, 2**25


@dataclass(frozen=True, eq=False)
class Reach:
    """Takes the items whose standardised score is furthest above their bar."""

    count: int
    bars: np.ndarray  # float32 [items]

    def __call__(self, users: Users, scores: Tensor) -> Tensor:
        spread = moments(users, users.noiseless)[1].float()
        margins = torch.mul(spread, users.catalogue.derived(self._bars))
        torch.sub(scores, margins, out=margins).scatter_(1, users.items.long(), -torch.inf)
        best = best_of(margins, self.count)
        return best.items.masked_fill(best.scores == -torch.inf, -1)

    def _bars(self, _: object) -> np.ndarray:
        return self.bars


def sample_users(items: int) -> int:
    return min(max(SAMPLE_SCORES // items, FEWEST_USERS), SAMPLE_USERS)


def fit_reach(count: int, holders: Holders, batches: Iterable[Batch], users: int) -> Reach:
    """A bundle's bar is the standardised score that its share of the sample's reached items would pass."""
    best = np.full((holders.bundles, max(1, count * users // holders.bundles)), -np.inf, np.float32)
    for batch in batches:
        mean, spread = (part.float() for part in moments(batch.users, batch.users.noiseless))
        standardised = (batch.catalogue_scores() - mean).div_(spread.masked_fill_(spread == 0, torch.inf))
        standardised.scatter_(1, batch.users.items.long(), -torch.inf)
        _keep_best(to_host(standardised), holders.bundle_of_item, best)
    bars = best.min(1, where=np.isfinite(best), initial=np.inf)
    return Reach(count, np.where(np.isfinite(bars), bars, 0).astype(np.float32)[holders.bundle_of_item])


@cpu_kernel
def _keep_best(values: Any, bundle_of_item: Any, heaps: Any) -> None:
    """Each bundle's row is a heap with its least value first."""
    for row in values:
        for item in range(len(row)):
            if row[item] > heaps[bundle_of_item[item], 0]:
                heap, place, child = heaps[bundle_of_item[item]], 0, 1
                while child < len(heap):
                    child += child + 1 < len(heap) and heap[child + 1] < heap[child]
                    if heap[child] >= row[item]:
                        break
                    heap[place], place, child = heap[child], child, 2 * child + 1
                heap[place] = row[item]

"""The re-ranker that fitted prices make: the best k by worth + price."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor

from distfair import components
from distfair.compute.devices import tensor
from distfair.engine.priced import Priced
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users
from distfair.prices.offers import Offers
from distfair.prices.reach import Reach
from distfair.prices.worth import Valued, value
from distfair.serving.worth import WorthModel


class CellPrices(NamedTuple):
    of_bundles: np.ndarray  # float32
    jitter: float


@dataclass(eq=False)
class PricedReranker:
    options: Priced
    worth: WorthModel
    bundle_of_item: np.ndarray
    reach: Reach | None
    prices: dict[tuple[str, float | None, float], CellPrices] = field(default_factory=dict)  # by noise, scale, lambda

    EXPORTABLE = True

    def __post_init__(self) -> None:
        """Reports and estimates treat the setting as they did before it was fitted."""
        self.__doc__, self.estimate_cost = self.options.__doc__, self.options.estimate_cost
        self.GOAL, self.ASSUMES = components.declared(self.options, "GOAL"), self.options.ASSUMES

    def valued(self, users: Users, rounds: Rounds) -> Valued:
        return value(users, rounds, self.worth, users.catalogue.derived(self._bundles))

    def lists(self, users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
        if self not in rounds.cache:
            valued = self.valued(users, rounds)
            rounds.cache[self] = valued.candidate, Offers.of(*valued[1:])
        candidates, offers = rounds.cache[self]
        prices, jitter = self.prices[rounds.noise, rounds.scale, strength]
        places = offers.lists(tensor(prices, users.device), jitter, users.k)[: len(candidates)]
        return candidates.gather(1, places.long()).view(len(users), len(rounds), -1)

    def _bundles(self, _: object) -> np.ndarray:
        return self.bundle_of_item

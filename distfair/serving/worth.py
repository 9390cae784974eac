"""Worth: the chance that a user takes an item, over its mean in the unchanged lists."""

from typing import NamedTuple

import numpy as np


class WorthModel(NamedTuple):
    """A logistic regression. A user's mean and spread are those of their usual candidates' scores."""

    constant: float
    deviation: float  # the score less the user's mean
    standardised: float  # that deviation over the user's spread
    log_rank: float  # an item beyond the candidates has the rank of the last of them
    reached: float  # 1 for such an item
    mean: float
    log_spread: float
    usual_spread: float  # stands in where a user's scores are all equal
    unit: float  # the mean chance in the unchanged lists

    def rank_terms(self, candidates: int) -> np.ndarray:
        return self.log_rank * np.log(np.arange(1, candidates + 1))

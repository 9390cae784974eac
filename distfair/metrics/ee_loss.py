"""How far attention is from what an ideal ranker would give (expected exposure loss).

Σ (mean attention − target)² over all unseen items (Diaz et al. 2020)
"""

from torch import Tensor

from distfair.engine.tally import Tally
from distfair.engine.users import Users
from distfair.metrics import ee_disparity, ee_relevance

BETTER = "lower"
NEEDS = ("truth",)


def measure(tally: Tally, users: Users) -> Tensor:
    on_truth, on_other = ee_relevance.targets(users)
    target_squares = users.truth_size * on_truth**2 + (users.unseen - users.truth_size) * on_other**2
    # Disparity is undefined without a list, and so is this: showing nothing must not count as fair.
    disparity, relevance = tally.value(ee_disparity.measure), tally.value(ee_relevance.measure)
    return (disparity - relevance + target_squares[:, None]).clamp_(min=0)

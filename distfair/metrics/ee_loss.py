"""How far attention is from what an ideal ranker would give (expected exposure loss).

Σ (mean attention − target)² over all unseen items (Diaz et al. 2020)
"""

from torch import Tensor

from distfair.compute.arrays import squares
from distfair.engine.tally import Tally
from distfair.engine.users import Users
from distfair.metrics import ee_relevance

BETTER = "lower"


def measure(tally: Tally, users: Users) -> Tensor:
    on_truth, on_other = ee_relevance.targets(users)
    target_squares = users.truth_size * on_truth**2 + (users.unseen - users.truth_size) * on_other**2
    return (squares(tally.attention) - ee_relevance.measure(tally, users) + target_squares[:, None]).clamp_(min=0)

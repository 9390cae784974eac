"""How much attention goes where an ideal ranker would put it (expected exposure relevance).

2 Σ mean attention · target (Diaz et al. 2020). The ideal ranker shuffles the truth, then all other unseen items.
"""

from torch import Tensor

from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)


def measure(tally: Tally, users: Users) -> Tensor:
    on_truth, on_other = targets(users)
    return 2 * dot(tally.attention, on_other[:, None] + users.hit * (on_truth - on_other)[:, None])


def targets(users: Users) -> tuple[Tensor, Tensor]:
    """The attention that the ideal ranker gives each item of the truth, and each other unseen item."""
    reach, size = users.attention.cumsum(0), users.truth_size
    share = reach[size.clamp(1, users.k) - 1] / reach[users.unseen.clamp(1, users.k) - 1]
    return (share / size).where(size > 0, float("nan")), (1 - share) / (users.unseen - size).clamp(min=1)

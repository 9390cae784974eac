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
    on_truth, on_other = (target[:, None] for target in targets(users))
    # A list's attention sums to 1, so what the truth does not get goes to the others.
    to_truth = dot(tally.attention, users.hit)
    return 2 * (on_truth * to_truth + on_other * (tally.has_list.float() - to_truth).clamp_(min=0))


def targets(users: Users) -> tuple[Tensor, Tensor]:
    """The attention that the ideal ranker gives each item of the truth, and each other unseen item."""
    if (targets, users.k) not in users.cache:
        users.cache[targets, users.k] = _targets(users)
    return users.cache[targets, users.k]


def _targets(users: Users) -> tuple[Tensor, Tensor]:
    reach, size = users.attention.cumsum(0), users.truth_size
    share = reach[size.clamp(1, users.k) - 1] / reach[users.unseen.clamp(1, users.k) - 1]
    return (share / size).where(size > 0, float("nan")), (1 - share) / (users.unseen - size).clamp(min=1)

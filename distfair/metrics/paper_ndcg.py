"""The paper's NDCG. It discounts by column order, so it ignores the ranking.

Σ mean s_c · discount_c ÷ the same without noise, as Borges and Stefanidis's code has it
"""

import torch
from torch import Tensor

from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("scores", "ranks")


def measure(tally: Tally, users: Users) -> Tensor:
    discount = (1 / torch.arange(2, users.scores.shape[1] + 2, device=users.device).log2()).expand_as(users.scores)
    total = dot(tally.rank_means[1], discount)
    if users.unit is not None or users.offset is not None:
        weight = dot(users.valid[:, None].float(), discount)
        total = users.in_true_units(total.double() / weight)  # The weight cancels in the ratio.
    # Scores that are all equal rank nothing, and earn no mark.
    differ = users.noiseless.scaled[:, :, 0] > 0
    return tally.where_not_reranked((total / total[:, :1]).where(differ, torch.nan))

"""The paper's NDCG. It discounts by column order, so it ignores the ranking.

Σ mean s_c · discount_c ÷ the same without noise, as Borges and Stefanidis's code has it
"""

import torch
from torch import Tensor

from distfair.compute.arrays import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"


def measure(tally: Tally, users: Users) -> Tensor:
    discount = 1 / torch.arange(2, users.valid.shape[1] + 2, device=users.device).log2()
    total = dot(tally.score, discount * users.valid)
    # Scores that are all equal rank nothing, and earn no mark.
    return tally.where_not_reranked((total / total[:, :1]).where(users.gain.any(1, keepdim=True), torch.nan))

"""The paper's unfairness. It takes the noisy scores as relevance, so noise moves its target.

mean over candidates of |mean over rounds of ((N − rank)/(N − 1) − minmax(s))|, as Borges and Stefanidis's code has it
"""

import torch
from torch import Tensor

from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "lower"
NEEDS = ("scores", "ranks")


def measure(tally: Tally, users: Users) -> Tensor:
    gaps = tally.rank_means[0].abs()
    return tally.where_not_reranked(dot(gaps, torch.ones_like(users.scores)) / users.count[:, None])

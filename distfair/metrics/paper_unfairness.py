"""The paper's unfairness. It takes the noisy scores as relevance, so noise moves its target.

mean over candidates of |mean over rounds of ((N − rank)/(N − 1) − minmax(s))|, as Borges and Stefanidis's code has it
"""

from torch import Tensor

from distfair.compute.arrays import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "lower"


def measure(tally: Tally, users: Users) -> Tensor:
    return tally.where_not_reranked(dot(tally.rank_gap.abs(), users.valid) / users.count[:, None])

"""Give each candidate the attention that its relevance deserves, at the least loss of quality.

A candidate that has had more attention than it is due carries a price, and each list maximises
`Σ_j discount_j · gain − attention_j · price`. The prices track the dual of the exact linear programme.
"""

from typing import Any

import numpy as np
from torch import Tensor

from distfair.core.arrays import dot
from distfair.core.kernels import kernel, tasks
from distfair.core.rounds import Rounds
from distfair.core.users import Users

REMEMBERS = True

RAMP = 1.0
OFFSET = 0.5
SWAPS = 1


def lists(users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
    # Quality is relative to the user's noiseless DCG, so prices are too.
    top_gains = users.noiseless.gain[..., : users.k]
    ideal = dot(top_gains, users.discount[: top_gains.shape[2]].expand(len(users), -1))[:, 0]
    # In the units of `received`, which do not yet allow for short lists.
    due = users.relevance / users.attention_scale[:, None]
    ceiling = strength * ideal * users.attention_scale
    result = users.items.new_zeros(len(users), len(rounds), users.k)
    ranking, state = (rounds.gain, rounds.order, users.count), (received.clone(), due.new_empty(due.shape))
    _choose(ceiling, due, ranking, rounds.first, users.worths, state, result, RAMP, OFFSET, SWAPS)
    return result


@kernel
def _choose(ceiling: Any, due: Any, ranking: Any, first_round: int, worths: Any, state: Any, lists: Any, ramp, offset, swaps) -> None:
    gains, orders, count = ranking
    discount, attention = worths[1], worths[2]
    for user in tasks(len(lists)):
        received, price = state[0][user], state[1][user]
        length = min(lists.shape[2], count[user])
        slope = 1 / (ramp * attention[0])
        for turn in range(lists.shape[1]):
            gain, order, picks = gains[user, turn], orders[user, turn], lists[user, turn]
            for rank in range(count[user]):
                surplus = received[order[rank]] - (first_round + turn + 1) * due[user, order[rank]]
                price[rank] = ceiling[user] * min(max(surplus * slope + offset, 0.0), 1.0)
            for position in range(length):
                best, best_value = 0, -np.inf
                for rank in range(count[user]):
                    value = discount[position] * gain[rank]
                    if value <= best_value:  # Gains descend and no price is negative.
                        break
                    value -= attention[position] * price[rank]
                    if value > best_value:
                        best, best_value = rank, value
                picks[position], price[best] = best, np.inf
            if swaps:
              for position in range(length):
                rank = picks[position]
                surplus = received[order[rank]] - (first_round + turn + 1) * due[user, order[rank]]
                price[rank] = ceiling[user] * min(max(surplus * slope + offset, 0.0), 1.0)
              for _ in range(swaps):
                for a in range(length):
                    for b in range(a + 1, length):
                        x, y = picks[a], picks[b]
                        if (discount[a] - discount[b]) * (gain[y] - gain[x]) > (attention[a] - attention[b]) * (price[y] - price[x]):
                            picks[a], picks[b] = y, x
            for position in range(length):
                picks[position] = order[picks[position]]
                received[picks[position]] += attention[position]

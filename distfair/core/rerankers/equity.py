"""Give each candidate the attention that its relevance deserves, at the least loss of quality.

A candidate that has had more attention than it is due carries a price, and each list maximises
`Σ_j discount_j · gain − attention_j · price`. The prices track the dual of the exact linear programme.
"""

from typing import Any

import numpy as np
from torch import Tensor

from distfair.core.arrays import dot
from distfair.core.kernels import helper, kernel, tasks
from distfair.core.rounds import Rounds
from distfair.core.users import Users

REMEMBERS = True

# A price climbs from 0 to its ceiling over this many first positions' worth of surplus, and has this share of the
# ceiling at no surplus. Both were chosen for the share of the exact optimum, which is flat around them.
RAMP, SHARE_WHEN_EVEN = 1.25, 0.7
SWAP_PASSES, SWAP_REACH = 3, 10


def lists(users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
    # Quality is relative to the user's noiseless DCG, so prices are too.
    top_gains = users.noiseless.gain[..., : users.k]
    ideal = dot(top_gains, users.discount[: top_gains.shape[2]].expand(len(users), -1))[:, 0]
    # `received` does not allow for short lists, so these are put in its units.
    ceiling, due = strength * (ideal * users.attention_scale), users.relevance / users.attention_scale[:, None]
    result = users.items.new_zeros(len(users), len(rounds), users.k)
    ranking, state = (
        (rounds.gain, rounds.order, users.count),
        (received.contiguous().clone(), *due.new_empty(2, *due.shape)),
    )
    _serve(ceiling, due, ranking, rounds.first, users.worths, state, result)
    return result


@helper
def _fill(picks: Any, gain: Any, price: Any, barred: Any, discount: Any, attention: Any) -> None:
    """Each position in turn, then swaps: attention and discount fall at different rates, so greed can misorder."""
    for position in range(len(picks)):
        best, best_value = 0, -np.inf
        for rank in range(len(gain)):
            value = discount[position] * gain[rank]
            if value <= best_value:  # Gains descend, and no price is negative.
                break
            value -= attention[position] * price[rank] + barred[rank]
            if value > best_value:
                best, best_value = rank, value
        picks[position], barred[best] = best, np.inf
    for _ in range(SWAP_PASSES):
        settled = True
        for high in range(len(picks)):
            for low in range(high + 1, min(high + SWAP_REACH, len(picks))):
                above, below = picks[high], picks[low]
                gained = (discount[high] - discount[low]) * (gain[below] - gain[above])
                if gained > (attention[high] - attention[low]) * (price[below] - price[above]):
                    picks[high], picks[low], settled = below, above, False
        if settled:
            break


@kernel
def _serve(ceiling: Any, due: Any, ranking: Any, first_round: int, worths: Any, state: Any, lists: Any) -> None:
    (gains, orders, count), discount, attention = ranking, worths[1], worths[2]
    slope = 1 / (RAMP * attention[0])
    for user in tasks(len(lists)):
        received, price, barred = state[0][user], state[1][user], state[2][user]
        for turn in range(lists.shape[1]):
            order, picks = orders[user, turn], lists[user, turn, : min(lists.shape[2], count[user])]
            for rank in range(count[user]):
                surplus = received[order[rank]] - (first_round + turn + 1) * due[user, order[rank]]
                price[rank], barred[rank] = ceiling[user] * min(max(surplus * slope + SHARE_WHEN_EVEN, 0.0), 1.0), 0
            _fill(picks, gains[user, turn, : count[user]], price, barred, discount, attention)
            for position in range(len(picks)):
                picks[position] = order[picks[position]]
                received[picks[position]] += attention[position]

"""Rotates a user's items from visit to visit, so that each gets the attention that its relevance deserves.

A candidate that has had more attention than it is due carries a price, and each list maximises
`Σ_j discount_j · gain − attention_j · price`. The prices track the dual of the exact linear programme.
"""

from typing import Any

import numpy as np
from torch import Tensor

from distfair.compute.kernels import helper, kernel, tasks
from distfair.compute.sums import dot
from distfair.engine.inputs import Plan
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users

GOAL = "unfairness"
DEFAULT_SWEEP = "auto"
ORDER = 3
REMEMBERS = True
STRONGEST = 10  # Next to no unfairness is left by then, so an `auto` grid ends there.

# A price climbs from 0 to its ceiling over this many first positions' worth of surplus, and has this share of the
# ceiling at no surplus. Both were chosen for the share of the exact optimum, which is flat around them.
RAMP, SHARE_WHEN_EVEN = 1.25, 0.7
SWAP_PASSES, SWAP_REACH, SCAN = 3, 10, 128


def cost(plan: Plan) -> float:
    return 3 * plan.candidates + 50 * plan.k


def lists(users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
    # Quality is relative to the user's noiseless DCG, so prices are too.
    top_gains = users.noiseless.gain[..., : users.k]
    ideal = dot(top_gains, users.discount[: top_gains.shape[2]].expand(len(users), -1))[:, 0]
    # `received` does not allow for short lists, so these are put in its units.
    ceiling, due = strength * (ideal * users.attention_scale), users.relevance / users.attention_scale[:, None]
    result = users.items.new_zeros(len(users), len(rounds), users.k)
    ranking = rounds.gain, rounds.order, users.count
    state = received.contiguous().clone(), *rounds.gain.new_empty(3, *due.shape)
    _serve(ceiling, due, ranking, rounds.first, users.position_weights, state, result)
    return result


@kernel
def _serve(ceiling: Any, due: Any, ranking: Any, first_round: int, weights: Any, state: Any, lists: Any) -> None:
    (gains, orders, count), discount, attention = ranking, weights[1], weights[2]
    slope = 1 / (RAMP * attention[0])
    for user in tasks(len(lists)):
        received, asked, price, barred = state[0][user], state[1][user], state[2][user], state[3][user]
        owed, most = due[user], ceiling[user]
        for turn in range(lists.shape[1]):
            gain, order = gains[user, turn, : count[user]], orders[user, turn]
            picks = lists[user, turn, : min(lists.shape[2], count[user])]
            for candidate in range(len(gain)):
                surplus = received[candidate] - (first_round + turn + 1) * owed[candidate]
                asked[candidate] = most * min(max(surplus * slope + SHARE_WHEN_EVEN, 0.0), 1.0)
            for rank in range(len(gain)):
                price[rank], barred[rank] = asked[np.uint32(order[rank])], 0
            for position in range(len(picks)):
                best = _best(gain, price, barred, np.float32(discount[position]), np.float32(attention[position]))
                picks[position], barred[best] = best, np.inf
            _swap(picks, gain, price, discount, attention)
            for position in range(len(picks)):
                picks[position] = order[picks[position]]
                received[picks[position]] += attention[position]


@helper
def _best(gain: Any, price: Any, barred: Any, discount: Any, attention: Any) -> int:
    """The rank that is worth most in one position. Of equals, the first."""
    best = _key(np.float32(-np.inf), 0)
    for first in range(0, len(gain), SCAN):
        if _key(discount * gain[first], first) <= best:  # Gains descend, and no price is negative.
            break
        for offset in range(min(SCAN, len(gain) - first)):
            rank = np.uint64(first + offset)
            best = max(best, _key(discount * gain[rank] - attention * price[rank] - barred[rank], first + offset))
    return -best & 0xFFFFFFFF


@helper
def _key(value: Any, rank: int) -> int:
    """An integer that orders by value, then by the earlier rank. Finding the largest needs no branch."""
    bits = np.int64(np.float32(value).view(np.int32))
    return ((bits ^ (bits >> 32 & 0x7FFFFFFF)) << 32) - rank  # type: ignore[return-value]


@helper
def _swap(picks: Any, gain: Any, price: Any, discount: Any, attention: Any) -> None:
    """Attention and discount fall at different rates, so filling positions in turn can misorder them."""
    for _ in range(SWAP_PASSES):
        settled = True
        for high in range(len(picks)):
            for step in range(1, min(SWAP_REACH, len(picks) - high)):
                low = np.uint64(high + step)
                above, below = np.uint32(picks[high]), np.uint32(picks[low])
                gained = (discount[high] - discount[low]) * (gain[below] - gain[above])
                if gained > (attention[high] - attention[low]) * (price[below] - price[above]):
                    picks[high], picks[low], settled = below, above, False
        if settled:
            break

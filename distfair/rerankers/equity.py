"""Rotates a user's items from visit to visit, so that each gets the attention that its relevance deserves.

A candidate that has had more attention than it is due carries a price, and each list maximises
`Σ_j discount_j · gain − attention_j · price`. The prices track the dual of the exact linear programme.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.kernels import helper, kernel, lanes, rows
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
SWAP_PASSES, SWAP_REACH = 3, 10
# One user's rounds must follow each other, so a group of users goes through each step together, side by side in
# memory. The search for a position's best item looks at this many ranks in a step.
CPU_GROUP, GPU_GROUP, SCAN = 128, 32, 10

# Gives each round's gains by rank, which descend, and for each user the scale of prices.
Gains = Callable[[Users, Rounds], tuple[Tensor, Tensor]]


def estimate_cost(plan: Plan) -> float:
    return plan.k * (8 + 0.05 * plan.candidates) + 0.2 * plan.candidates


def lists(users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
    return lists_by(_quality_gains, users, rounds, strength, received)


def _quality_gains(users: Users, rounds: Rounds) -> tuple[Tensor, Tensor]:
    """Those of ndcg_quality. That is relative to the user's noiseless DCG, so prices are too."""
    top_gains = users.noiseless.gain[..., : users.k]
    return rounds.gain, dot(top_gains, users.discount[: top_gains.shape[2]].expand(len(users), -1))[:, 0]


def lists_by(gains: Gains, users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
    if gains not in rounds.cache:
        rounds.cache[gains] = _shared_by_strengths(gains, users, rounds)
    price_scale, *ranking = rounds.cache[gains]
    # Without noise every round has one order, so all is kept by rank.
    received = received.gather(1, users.noiseless.order[:, 0].long()) if rounds.noise == "none" else received
    received, ceiling = _side_by_side(received, 0), strength * price_scale
    groups, width, size = received.shape
    prices = received.new_empty(groups, 2, width, size, dtype=torch.float32)
    picked = prices.new_empty(groups, users.k, 2, size), users.items.new_empty(groups, users.k, size)
    result = users.items.new_zeros(groups, size, len(rounds), users.k)
    state = received, prices, *picked
    _serve(ceiling, tuple(ranking), rounds.noise == "none", rounds.first, users.position_weights, state, result)
    return result.flatten(0, 1)[: len(users)]


def _shared_by_strengths(gains: Gains, users: Users, rounds: Rounds) -> tuple[Tensor, ...]:
    """The scale of prices, the attention due in a round, gains and candidates by rank, and the length of the lists."""
    due = users.relevance
    if rounds.noise == "none":
        rounds, due = users.noiseless, users.noiseless.probability[:, 0]
    gain, price_scale = gains(users, rounds)
    gain = gain.masked_fill(rounds.ranked == -torch.inf, -torch.inf)
    # `received` does not allow for short lists, so these are put in its units.
    price_scale, due = price_scale * users.attention_scale, due / users.attention_scale[:, None]
    fills = [(price_scale, 0), (due, 0), (gain, -torch.inf), (rounds.order, 0), (users.length, 0)]
    return tuple(_side_by_side(*each) for each in fills)


def _side_by_side(values: Tensor, padding: float) -> Tensor:
    """From [users, …, candidates] to a new [groups, …, candidates, users of a group], padded to whole steps."""
    size = GPU_GROUP if values.is_cuda else min(len(values), CPU_GROUP)
    ends = [0, -values.shape[-1] % SCAN] + [0, 0] * (values.ndim - 2) if values.ndim > 1 else []
    padded = torch.nn.functional.pad(values, [*ends, 0, -len(values) % size], value=padding)
    return padded.unflatten(0, (-1, size)).movedim(1, -1).contiguous()


@kernel
def _serve(ceiling: Any, ranking: Any, by_rank: bool, first_round: int, weights: Any, state: Any, lists: Any) -> None:
    (due, gains, orders, lengths), discount, attention = ranking, weights[1], weights[2]
    for group in rows(len(lists)):
        received, picked, picks, length = state[0][group], state[2][group], state[3][group], lengths[group]
        asked, price = state[1][group, 0], state[1][group, 0 if by_rank else 1]
        for turn in range(lists.shape[2]):
            gain, order = gains[group, 0 if by_rank else turn], orders[group, 0 if by_rank else turn]
            _set_prices(asked, ceiling[group], received, due[group], first_round + turn + 1, attention[0])
            for place in range(0 if by_rank else len(price)):
                for user in lanes(len(length)):
                    price[place, user] = asked[np.uint32(order[place, user]), user]
            for position in range(len(picks)):
                factors = np.float32(discount[position]), np.float32(attention[position])
                _find_best(gain, price, factors, picked[position, 0], picks[position])
                for user in lanes(len(length)):
                    rank = np.uint32(picks[position, user])
                    picked[position, 0, user] = gain[rank, user] if position < length[user] else np.float32(np.nan)
                    picked[position, 1, user], price[rank, user] = price[rank, user], np.inf
            _swap(picks, picked, discount, attention)
            for user in lanes(len(length)):
                for position in range(length[user]):
                    rank = np.uint32(picks[position, user])
                    lists[group, user, turn, position] = candidate = np.uint32(order[rank, user])
                    received[rank if by_rank else candidate, user] += attention[position]


@helper
def _set_prices(prices: Any, ceiling: Any, received: Any, due: Any, rounds: int, first_attention: float) -> None:
    slope = 1 / (RAMP * first_attention)
    for candidate in range(len(prices)):
        for user in lanes(len(ceiling)):
            share = (received[candidate, user] - rounds * due[candidate, user]) * slope + SHARE_WHEN_EVEN
            share = share if share > 0 else 0.0
            prices[candidate, user] = ceiling[user] * (share if share < 1 else 1.0)


@helper
def _find_best(gain: Any, price: Any, factors: Any, best: Any, ranks: Any) -> None:
    """For each user, the rank that is worth most in one position. Of equals, the first."""
    discount, attention = factors
    for user in lanes(len(best)):
        best[user], ranks[user] = -np.inf, 0
    for first in range(0, len(gain), SCAN):
        gains, prices, searching = gain[first : first + SCAN], price[first : first + SCAN], np.int32(0)
        for user in lanes(len(best)):
            most, found = best[user], ranks[user]
            for step in range(SCAN):
                value = discount * gains[step, user] - attention * prices[step, user]
                found = np.int32(first + step) if value > most else found
                most = value if value > most else most
            best[user], ranks[user] = most, found
            # Gains descend, and no price is negative.
            searching = np.int32(searching | np.int32(discount * gains[SCAN - 1, user] > most))
        if not searching:
            break


@helper
def _swap(picks: Any, picked: Any, discount: Any, attention: Any) -> None:
    """Attention and discount fall at different rates, so filling positions in turn can misorder them."""
    for _ in range(SWAP_PASSES):
        swapped = np.int32(0)
        for high in range(len(picks)):
            for low in range(high + 1, min(high + SWAP_REACH, len(picks))):
                above, below, upper, lower = picked[high], picked[low], picks[high], picks[low]
                quality, cost = discount[high] - discount[low], attention[high] - attention[low]
                for user in lanes(len(upper)):
                    one, other = (above[0, user], above[1, user]), (below[0, user], below[1, user])
                    better = quality * (other[0] - one[0]) > cost * (other[1] - one[1])
                    # With a plain exchange, the first store would be a masked one, which is slow with AVX2.
                    step = np.int32(lower[user] - upper[user]) & -np.int32(better)
                    upper[user], lower[user] = upper[user] + step, lower[user] - step
                    above[0, user], above[1, user] = other if better else one
                    below[0, user], below[1, user] = one if better else other
                    swapped = np.int32(swapped | np.int32(better))
        if not swapped:
            break

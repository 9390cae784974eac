"""Draw a batch's rounds under one kind of noise."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.components import declared
from distfair.compute.kernels import kernel, lanes, rows, split
from distfair.engine.draws import uniforms
from distfair.engine.inputs import Plan
from distfair.engine.rounds import EqualRounds, Rounds
from distfair.engine.users import Users

BLOCK_ROUNDS, SHORT_BLOCK_ROUNDS, BLOCK_SCORES = 128, 20, 2**22
# Noise this strong has shuffled the list, and stronger noise would overflow.
LARGEST_SCALE, LARGEST_LATENT_SCALE = 1e37, 1e15
LARGEST_SCORE = np.finfo(np.float32).max


def block_length(plan: Plan, noise: str, candidates: int) -> int:
    """Rounds are drawn a block at a time, so that memory does not grow with them.

    Short blocks stay in the cache. A decoder, and a re-ranker that remembers, work better on long ones.
    """
    rerankers = {cell.reranker for cell in plan.cells if cell.noise == noise} - {"none"}
    remembers = any(declared(plan.part("rerankers", name), "REMEMBERS") for name in rerankers)
    long = noise == "none" or remembers or plan.part("noise", noise).LATENT
    return max(1, min(plan.rounds, BLOCK_ROUNDS if long else SHORT_BLOCK_ROUNDS, BLOCK_SCORES // candidates))


def draw_rounds(users: Users, noise: str, scales: Sequence[float | None]) -> Iterator[Rounds]:
    """Each block of the plan's rounds, at each scale. Scales share their draws."""
    plan = users.plan
    length = block_length(plan, noise, users.items.shape[1])
    for first in range(0, plan.rounds, length):
        block = range(first, min(first + length, plan.rounds))
        if noise == "none":
            yield EqualRounds(users.noiseless, block)
            continue
        scores_at = _noisy_scores(users, noise, block)
        for scale in scales:
            yield Rounds(scores_at(scale or 0.0), users.count, plan.relevance, first, users.unit, noise, scale)


def _noisy_scores(users: Users, noise: str, block: range) -> Callable[[float], Tensor]:
    part = users.plan.part("noise", noise)
    if part.LATENT:
        if "decoder" not in users.cache:
            users.cache["decoder"] = users.candidates.decoder()
        decoder = users.cache["decoder"]
        places = torch.arange(decoder.width, device=users.device).expand(len(users), -1)
        shift = decoder.project(part.epsilon(uniforms(users.keys, noise, block, places)))
        return lambda scale: decoder.scores(shift, min(scale, LARGEST_LATENT_SCALE))
    draws = uniforms(users.keys, noise, block, users.catalogue.keys[users.items])
    epsilon = part.epsilon(draws).float().expand_as(draws).contiguous()
    unit = torch.ones(len(users), dtype=torch.float64, device=users.device) if users.unit is None else users.unit

    def scores_at(scale: float) -> Tensor:
        scores = torch.empty_like(epsilon)
        _add_noise(users.scores, users.count, (scale / unit).clamp_(max=LARGEST_SCALE).float(), epsilon, scores)
        return scores

    return scores_at


@kernel
def _add_noise(scores: Any, count: Any, scale: Any, epsilon: Any, result: Any) -> None:
    for row in rows(epsilon.shape[0] * epsilon.shape[1]):
        user, turn = split(row, epsilon.shape[1])
        noiseless, noise, noisy, factor = scores[user], epsilon[user, turn], result[user, turn], scale[user]
        for candidate in lanes(len(noisy)):
            score = noiseless[candidate] + factor * noise[candidate]
            score = score if score > -LARGEST_SCORE else -LARGEST_SCORE
            score = score if score < LARGEST_SCORE else LARGEST_SCORE
            noisy[candidate] = score if candidate < count[user] else noiseless[candidate]

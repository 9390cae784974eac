"""The worth of each candidate of a batch, in each round."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.kernels import kernel, split, tasks
from distfair.engine.inputs import Catalogue
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users
from distfair.serving.worth import WorthModel


class Valued(NamedTuple):
    """[users × rounds, candidates]: the usual candidates by their scores, then the reached ones, then padding."""

    candidate: Tensor
    worth: Tensor
    bundle: Tensor
    jitter: Tensor
    length: Tensor  # [users × rounds], of each list


def moments(users: Users, rounds: Rounds) -> tuple[Tensor, Tensor]:
    """float64 [users, rounds]: the mean and the spread of the usual candidates' scores, as they are stored."""
    mean, spread = rounds.scores.new_zeros(2, len(users), len(rounds), dtype=torch.float64)
    _moments(rounds.scores.contiguous(), users.usual.count, mean, spread)
    return mean, spread


def value(users: Users, rounds: Rounds, model: WorthModel, bundle_of_item: Tensor) -> Valued:
    shape = len(users) * len(rounds), users.items.shape[1]
    kinds = torch.int32, torch.float32, torch.int32, torch.int8
    result = tuple(users.items.new_zeros(shape, dtype=kind) for kind in kinds)
    mean, spread = moments(users, rounds)
    unit = torch.ones_like(mean[:, 0]) if users.unit is None else users.unit
    terms = tensor(np.array(model), users.device), tensor(model.rank_terms(shape[1]), users.device)
    ranking = rounds.ranked, rounds.order, users.items, users.usual.count, users.count
    scale = mean, spread, users.in_true_units(mean), unit
    _value(result[0], result[1:], ranking, scale, terms, (bundle_of_item, users.catalogue.keys))
    candidate, worth, bundle, jitter = result
    return Valued(candidate, worth, bundle, jitter, users.length.repeat_interleave(len(rounds)))


def by_rank(model: WorthModel, users: Users, rounds: Rounds) -> Tensor:
    """Worth alone [users, rounds, candidates], for a re-ranker that has no prices and no reach."""
    return value(users, rounds, model, users.catalogue.derived(_one_bundle)).worth.view_as(rounds.ranked)


def _one_bundle(catalogue: Catalogue) -> np.ndarray:
    return np.zeros(len(catalogue), np.int32)


@kernel
def _moments(scores: Any, count: Any, mean: Any, spread: Any) -> None:
    for row in tasks(mean.size):
        user, turn = split(row, mean.shape[1])
        own, total, squares = scores[user, turn, : count[user]], 0.0, 0.0
        if len(own):
            for score in own:
                total += np.float64(score) - own[0]
            centre = own[0] + total / len(own)
            for score in own:
                squares += (score - centre) * (score - centre)
            mean[user, turn], spread[user, turn] = centre, math.sqrt(squares / len(own))


@kernel
def _value(candidates: Any, results: Any, ranking: Any, scale: Any, terms: Any, catalogue: Any) -> None:
    (worth, bundle, jitter), (ranked, order, items, usual, count) = results, ranking
    (mean, spread, true_mean, unit), (model, rank_terms), (bundle_of_item, keys) = scale, terms, catalogue
    for row in tasks(len(candidates)):
        user, turn = split(row, ranked.shape[1])
        true_spread = spread[user, turn] * unit[user] if spread[user, turn] > 0 else model[7]
        slope = (model[1] + model[2] / true_spread) * unit[user]
        level = model[0] + model[5] * true_mean[user, turn] + model[6] * math.log(true_spread)
        # Jitter is a hash of the item and of the user's candidates, so that serving needs no user id.
        request = 0
        for candidate in range(usual[user]):
            request += keys[items[user, candidate]] >> 32 & 0xFFFFFFFF
        request = request & 0xFFFFFFFF | 1

        # Noise can rank a reached item above a usual one. It is still worth no more than the last of those.
        last = count[user] - 1
        while last > 0 and order[user, turn, last] >= usual[user]:
            last -= 1
        usual_place, reached_place = 0, usual[user]
        for rank in range(count[user]):
            candidate = order[user, turn, rank]
            if candidate < usual[user]:
                place, score, extra = usual_place, ranked[user, turn, rank], rank_terms[usual_place]
                usual_place += 1
            else:
                place, score = reached_place, ranked[user, turn, max(rank, last)]
                extra = rank_terms[usual[user] - 1] + model[4]
                reached_place += 1
            logit, item = level + slope * (score - mean[user, turn]) + extra, items[user, candidate]
            candidates[row, place], bundle[row, place] = candidate, bundle_of_item[item]
            worth[row, place] = 1 / (model[8] * (1 + math.exp(min(-logit, 60.0))))
            jitter[row, place] = (np.int64(keys[item] >> 32) * request >> 24 & 0xFF) - 128
        for place in range(count[user], candidates.shape[1]):
            worth[row, place] = -np.inf

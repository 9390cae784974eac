"""Fit worth to the truth of a stable sample of users. With seven terms it cannot learn any user's own truth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distfair.compute.devices import to_host
from distfair.engine.batches import Batch
from distfair.engine.inputs import Shard
from distfair.engine.users import position_weights
from distfair.execution.session import Session
from distfair.execution.stage import WorkerContext
from distfair.prices.stages import Scoring, Shards, UserStage, cut
from distfair.prices.worth import moments
from distfair.serving.worth import WorthModel

SAMPLE_USERS, TASK_USERS = 4096, 512
MISSES_PER_USER = 16  # All hits are kept, and so many of the other candidates stand for the rest.
# Without truth, worth falls with the score about as the gain of ndcg_quality does. Few hits move it little from there.
PRIOR, PRIOR_WEIGHT = np.array([-4.0, 0, 0.5, 0, -1, 0, 0]), np.array([0.01, *[2.0] * 6])
# Worth must fall down a user's ranking, or prices of 0 would change the lists.
LIMITS = [(None, None), (0, None), (0.02, None), (None, 0), (None, 0), (None, None), (None, None)]


class Sample(NamedTuple):
    """Some candidates of each user."""

    user: np.ndarray
    deviation: np.ndarray
    rank: np.ndarray  # from 1
    reached: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    hit: np.ndarray
    weight: np.ndarray  # how many candidates it stands for; 0 for users without truth
    attention: np.ndarray  # in the unchanged list


class _Sampling(UserStage[list[Sample]]):
    def start(self, worker: WorkerContext) -> Callable[[tuple[range, Shard]], list[Sample]]:
        evaluator = self.scoring.evaluator(worker)
        return lambda task: [_sample(batch, task[0].start) for batch in self.scoring.batches(evaluator, task[1])]


def _sample(batch: Batch, first_user: int) -> Sample:
    users, rounds = batch.users, batch.users.noiseless
    mean, spread = (part[:, 0] for part in moments(users, rounds))
    unit = 1 if users.unit is None else to_host(users.unit)[:, None]
    deviation = (to_host(rounds.ranked[:, 0]) - to_host(mean)[:, None]) * unit
    hit = to_host(users.hit.gather(1, rounds.order[:, 0].long())) > 0
    count, usual, length = (to_host(part)[:, None] for part in (users.count, users.usual.count, users.length))
    place, stride = np.arange(hit.shape[1]), np.maximum(count // MISSES_PER_USER, 1)
    drawn = (place + (users.shard.keys >> np.uint64(40)).astype(np.int64)[:, None]) % stride == 0
    weight = np.where(hit, 1, drawn * stride) * (users.shard.truth.sizes > 0)[:, None]
    attention = position_weights(users.k, users.plan.patience)[2, place.clip(max=users.k)] * (place < length)
    columns = Sample(
        user=first_user + batch.rows[:, None],
        deviation=deviation,
        rank=np.minimum(place + 1, usual),
        reached=place >= usual,
        mean=to_host(users.in_true_units(mean))[:, None],
        spread=to_host(spread)[:, None] * unit,
        hit=hit,
        weight=weight,
        attention=attention * to_host(users.attention_scale)[:, None],
    )
    kept = ((weight > 0) | (place < length)) & (place < count)
    return Sample(*(np.broadcast_to(column, kept.shape)[kept] for column in columns))


def calibrate(scoring: Scoring, shards: Shards, session: Session) -> tuple[WorthModel, tuple[float, float]]:
    """Also returns a typical user's mean score and spread."""
    users = range(min(shards.users, SAMPLE_USERS))
    found = session.map(
        _Sampling(scoring, shards), cut(users, TASK_USERS), core_seconds=scoring.core_seconds(shards.users)
    )
    columns = [np.concatenate(column) for column in zip(*(part for _, parts in found for part in parts), strict=True)]
    order = columns[0].argsort(kind="stable")
    return fit_worth(Sample(*(column[order] for column in columns)))


def fit_worth(sample: Sample) -> tuple[WorthModel, tuple[float, float]]:
    from scipy.optimize import minimize
    from scipy.special import expit

    if not len(sample.user):
        return WorthModel._make([*PRIOR.tolist(), 1.0, 1.0]), (0.0, 1.0)
    usual_mean = float(np.median(sample.mean))
    usual_spread = float(np.median(sample.spread[sample.spread > 0])) if sample.spread.any() else 1.0
    spread = np.where(sample.spread > 0, sample.spread, usual_spread)
    # In units in which each term is near 1, whatever the scale of the scores.
    scale = max(usual_spread, float(np.median(np.abs(sample.mean - usual_mean))))
    terms = np.stack(
        [
            np.ones_like(spread),
            sample.deviation / usual_spread,
            sample.deviation / spread,
            np.log(sample.rank),
            sample.reached,
            (sample.mean - usual_mean) / scale,
            np.log(spread / usual_spread),
        ]
    )
    weights = PRIOR
    if sample.hit.any():
        counted = sample.weight > 0
        known, hit, weight = np.ascontiguousarray(terms[:, counted]), sample.hit[counted], sample.weight[counted]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logit, shift = weights @ known, weights - PRIOR
            chance = expit(logit)
            surprise = np.log1p(np.exp(-np.abs(logit))) + logit.clip(0) - hit * logit
            penalty = PRIOR_WEIGHT * shift
            return weight @ surprise + penalty @ shift / 2, known @ (weight * (chance - hit)) + penalty

        weights = minimize(loss, PRIOR, jac=True, method="L-BFGS-B", bounds=LIMITS, options={"ftol": 1e-8}).x
    unit = float(sample.attention @ expit(weights @ terms) / sample.attention.sum())
    weights = weights / [1, usual_spread, 1, 1, 1, scale, 1]
    weights[0] -= weights[5] * usual_mean + weights[6] * np.log(usual_spread)
    return WorthModel._make([*weights.tolist(), usual_spread, unit]), (usual_mean, usual_spread)

"""`auto` grids: try a sample of users over a very wide range, and keep the part in which something happens.

Values come from one fixed ladder, so that runs on different nights share most of their cells.
"""

from collections.abc import Callable, Sequence

import numpy as np

from distfair.cells import Cell
from distfair.components import declared
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.sources import CandidateSource
from distfair.errors import InputError
from distfair.execution.arithmetic import repeatable_arithmetic
from distfair.planning.policies import Policy

RUNGS = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)
POWERS = range(-9, 13)
SPARSE_RUNGS = (0, 3, 7)  # 1, 2 and 5

SAMPLE_USERS, SAMPLE_SCORES, NOISE_ROUNDS, RERANK_ROUNDS = 256, 2**15, 4, 32
# Shares of a re-ranker's full effect: where it starts, the stretch that gets every rung, and saturation.
# The effect is the loss of quality, which starts as the square of the gain, hence so small a first share.
START, STEEP_FROM, STEEP_TO, SATURATED = 0.0003, 0.005, 0.9, 0.995
# The same for noise, whose full effect, a random order, interests nobody.
NOISE_FROM, NOISE_TO = 0.02, 0.55
MOST_VALUES = 30


def sample_size(plan: Plan) -> int:
    return min(SAMPLE_USERS, max(8, SAMPLE_SCORES // plan.candidates))


def stand_in(policy: Policy) -> Sequence[float]:
    """A grid of the usual size, for an estimate that evaluates nobody."""
    return declared(policy.part, "GRID") or range(1, 6 if policy.family == "noise" else 21)


def automatic(
    policy: Policy, plan: Plan, source: CandidateSource, catalogue: Catalogue, sample: Callable[[], Shard]
) -> Sequence[float]:
    if grid := declared(policy.part, "GRID"):
        return grid
    if declared(policy.part, "PRICED"):
        raise InputError(f"sweep.rerank: {policy.name} has no `auto` grid. Give its lambda.")
    with repeatable_arithmetic():
        return _search(policy, plan, source, catalogue, sample())


def _size_of_scores(evaluator: Evaluator, sample: Shard) -> int:
    """The power of ten, in steps of three, that is nearest to the usual range of a user's scores."""
    ranges = []
    for users in (batch.users for batch in evaluator.batches(sample)):
        scores = users.noiseless.ranked[:, 0].double()
        spread = scores[:, 0] - scores.gather(1, (users.count[:, None].long() - 1).clamp(min=0))[:, 0]
        ranges += (spread if users.unit is None else spread * users.unit).tolist()
    ranges = [each for each in ranges if 0 < each < np.inf]
    return int(np.clip(3 * round(np.log10(np.median(ranges)) / 3), -294, 294)) if ranges else 0


def _search(policy: Policy, plan: Plan, source: CandidateSource, catalogue: Catalogue, sample: Shard) -> list[float]:
    noise, strongest = policy.family == "noise", declared(policy.part, "STRONGEST")
    rounds = min(plan.rounds, NOISE_ROUNDS if noise else RERANK_ROUNDS)
    plan = plan.with_cells([], metrics=("ndcg_quality",), rounds=rounds, exposure=False)
    # Noise on the scores is in their units. Everything else is free of them.
    size = _size_of_scores(Evaluator(plan, source, catalogue), sample) if noise and not policy.part.LATENT else 0
    ladder = np.array([float(f"{rung}e{power + size}") for power in POWERS for rung in RUNGS])
    tried = ladder[ladder <= strongest][::3]
    cells = [Cell(policy.name, each) if noise else Cell(reranker=policy.name, strength=each) for each in tried.tolist()]
    quality = Evaluator(plan.with_cells(cells), source, catalogue).measure(sample).values[0]
    loss = np.maximum.accumulate(np.nansum(1 - quality[:, 1:], axis=0))
    if loss[-1] < 1e-6:  # It changes nothing for these users, as when every candidate has a provider of its own.
        return [1.0] if noise else [0.0, 1.0, min(strongest, 1e6)]

    effect = np.interp(np.log(ladder), np.log(tried), loss / loss[-1])
    if noise:
        first, last = np.searchsorted(effect, [NOISE_FROM, NOISE_TO])
        return ladder[first - first % 2 : last + 2 : 2][:MOST_VALUES].tolist()
    start, steep_from, steep_to, saturated = np.searchsorted(effect, [START, STEEP_FROM, STEEP_TO, SATURATED])
    # The sample may have missed the users whom it reaches first and last, so the ends get a margin.
    span = range(max(start - 5, 0), min(saturated + 5, np.searchsorted(ladder, strongest, "right")))
    choices = (
        [at for at in span if (steep_from <= at <= steep_to and at % stride == 0) or at % len(RUNGS) in sparse]
        for stride, sparse in [(1, SPARSE_RUNGS), (1, (0,)), (2, (0,)), (5, (0,)), (10, (0,))]
    )
    return [0.0, *ladder[next(places for places in choices if len(places) < MOST_VALUES)].tolist()]

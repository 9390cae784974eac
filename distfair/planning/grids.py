"""`auto` grids: try a sample of users over a very wide range, and keep the part in which something happens.

Values come from one fixed ladder, so that runs on different nights share most of their cells.
"""

from dataclasses import replace

import numpy as np

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Shard
from distfair.execution.worker import Setup

RUNGS = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)
LADDER = np.array([float(f"{rung}e{power}") for power in range(-9, 13) for rung in RUNGS])
SPARSE_RUNGS = (0, 3, 7)  # 1, 2 and 5

SAMPLE_USERS, SAMPLE_SCORES, NOISE_ROUNDS, RERANK_ROUNDS = 256, 2**15, 4, 32
# Shares of a re-ranker's full effect: where it starts, the stretch that gets every rung, and saturation.
# The effect is the loss of quality, which starts as the square of the gain, hence so small a first share.
START, STEEP_FROM, STEEP_TO, SATURATED = 0.0003, 0.005, 0.9, 0.995
# The same for noise, whose full effect, a random order, interests nobody.
NOISE_FROM, NOISE_TO = 0.02, 0.55
MOST_VALUES = 30


def automatic(setup: Setup, users: Shard, family: components.Family, kind: str) -> list[float]:
    noise = family == "noise"
    strongest = getattr(components.load(family, kind), "STRONGEST", np.inf)
    tried = LADDER[strongest >= LADDER][::3]
    cells = [Cell(kind, value) if noise else Cell(reranker=kind, strength=value) for value in tried.tolist()]
    rounds = min(setup.plan.rounds, NOISE_ROUNDS if noise else RERANK_ROUNDS)
    plan = replace(setup.plan, cells=(BASELINE, *cells), metrics=("ndcg_quality",), rounds=rounds, exposure=False)
    sample = users[: min(SAMPLE_USERS, max(8, SAMPLE_SCORES // plan.candidates))]
    quality = Evaluator(plan, setup.model, setup.catalogue).measure(sample).values[0]
    loss = np.maximum.accumulate(np.nansum(1 - quality[:, 1:], axis=0))
    if loss[-1] < 1e-6:  # It changes nothing for these users, as when every candidate has a provider of its own.
        return [1.0] if noise else [0.0, 1.0, min(strongest, 1e6)]

    effect = np.interp(np.log(LADDER), np.log(tried), loss / loss[-1])
    if noise:
        first, last = np.searchsorted(effect, [NOISE_FROM, NOISE_TO])
        return LADDER[first - first % 2 : last + 2 : 2][:MOST_VALUES].tolist()
    start, steep_from, steep_to, saturated = np.searchsorted(effect, [START, STEEP_FROM, STEEP_TO, SATURATED])
    # The sample may have missed the users whom it reaches first and last, so the ends get a margin.
    span = range(max(start - 5, 0), min(saturated + 5, np.searchsorted(LADDER, strongest, "right")))
    choices = (
        [at for at in span if (steep_from <= at <= steep_to and at % stride == 0) or at % len(RUNGS) in sparse]
        for stride, sparse in [(1, SPARSE_RUNGS), (1, (0,)), (2, (0,)), (5, (0,)), (10, (0,))]
    )
    return [0.0, *LADDER[next(places for places in choices if len(places) < MOST_VALUES)].tolist()]

"""Before a GPU is trusted with a run, it must agree with the CPU on a few of the run's users."""

import copy
from dataclasses import replace

import numpy as np

from distfair.engine.evaluator import Evaluator, ShardResult
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.sources import CandidateSource
from distfair.errors import RunError

USERS, ROUNDS = 32, 4
TOLERANCE = 1e-3
# Rounding swaps a near tie now and then, and that changes one user's values by any amount. A fault changes many.
MOST_DIFFERENT = 0.25


def check_against_cpu(evaluator: Evaluator, source: CandidateSource, catalogue: Catalogue, shard: Shard) -> None:
    """Raises RunError if they differ beyond rounding. It reads the shard's first users, over a few rounds."""
    plan, sample = replace(evaluator.plan, rounds=min(evaluator.plan.rounds, ROUNDS)), shard[:USERS]
    # The copy shares the weights that are already on the device.
    on_device = copy.copy(evaluator)
    on_device.plan = plan
    found, expected = on_device.measure(sample), Evaluator(plan, source, catalogue, "cpu").measure(sample)
    if difference := _in_values(plan, found, expected) or _in_exposure(len(catalogue), found, expected):
        raise RunError(
            f"A GPU and the CPU disagree on {difference}, for {len(sample)} users, so the GPU's results cannot be"
            " trusted. Set cluster.device to cpu, and report the card, its driver and your torch version."
        )


def _in_values(plan: Plan, found: ShardResult, expected: ShardResult) -> str | None:
    differs = ~np.isclose(found.values, expected.values, TOLERANCE, TOLERANCE, equal_nan=True)
    policies = np.array([" and ".join(dict.fromkeys([cell.noise, cell.reranker])) for cell in plan.cells])
    for policy in dict.fromkeys(policies.tolist()):
        # For each metric and user, the share of this policy's cells that differ.
        for name, shares in zip(plan.metric_names, differs[:, :, policies == policy].mean(2), strict=True):
            if shares.sum() > max(MOST_DIFFERENT * len(shares), 1):
                return f"{name} under {policy}"
    return None


def _in_exposure(items: int, found: ShardResult, expected: ShardResult) -> str | None:
    if not found.exposure or not expected.exposure:
        return None
    totals = np.zeros((2, items, 2))
    for total, exposure in zip(totals, (found.exposure, expected.exposure), strict=True):
        total[exposure.items] = exposure.sums.sum(2, dtype=float)
    moved = abs(totals[0] - totals[1]).sum(0) / 2
    return "the items' exposure" if (moved > MOST_DIFFERENT * totals[1].sum(0)).any() else None

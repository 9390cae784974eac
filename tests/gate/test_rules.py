"""The gate's rules and error rates, over simulated nights."""

import numpy as np
import pytest
from scipy import stats

import distfair
from distfair.cells import BASELINE, Cell
from distfair.gate.series import accept
from tests.gate.simulated import Nights

ALPHA, USERS = 0.025, 3000
CELLS = [BASELINE, *(Cell(reranker="far", strength=step / 10) for step in range(1, 4))]
OTHER_CELL = Cell(reranker="far", strength=2.0)


def for_sparse(factor, users=USERS):
    return np.where(np.arange(users) % 3 == 0, factor, 1)[:, None]


def assert_within_alpha(failed, nights):
    """A gate that errs on `ALPHA` of all nights stays within this bound in 99 tests of 100."""
    print(f"failed on {failed} of {nights} nights")
    assert failed <= stats.binom.ppf(0.99, nights, ALPHA)


@pytest.mark.slow
@pytest.mark.parametrize("returning", [1, 0.5, 0])
def test_unchanged_nights_fail_within_alpha(returning):
    failed = 0
    for seed in range(100):
        nights = Nights(USERS, seed, returning, worse_by=0)
        failed += sum(nights.judge(cells=CELLS).record.gate.outcome == "failed" for _ in range(5))
    assert_within_alpha(failed, 400)


# False alarms come in runs, after a lucky baseline or five quiet nights, so the widest spread needs the most series.
@pytest.mark.parametrize(
    ("day", "series"),
    [(0.03, 1), *(pytest.param(*each, marks=pytest.mark.slow) for each in [(0, 30), (0.005, 30), (0.03, 100)])],
)
def test_after_five_nights_the_days_own_spread_is_allowed_for(day, series):
    """A `day` of 0.005 spreads differences 1.5 times as far as sampling alone does, and 0.03 seven times."""
    verdicts = []
    for seed in range(series):
        nights = Nights(USERS, seed, day=day, worse_by=0)
        for _ in range(5):
            nights.judge(worse_by=0.2)
        verdicts += [nights.judge().record.gate for _ in range(10)]
    assert min(verdict.nights for verdict in verdicts) == 5
    assert_within_alpha(sum(verdict.outcome == "failed" for verdict in verdicts), len(verdicts))


def test_a_gini_is_judged_by_size_and_then_by_the_nights_spread_too():
    nights = Nights(30, metric="item_gini")
    outcomes = [nights.judge(gini=gini).record.gate.outcome for gini in (0.5, 0.512, 0.495, 0.504, 0.495, 0.504, 0.495)]
    assert outcomes == ["passed", "failed", *["passed"] * 5]
    assert [nights.judge(gini=gini).record.gate.outcome for gini in (0.507, 0.6)] == ["passed", "failed"]


@pytest.mark.parametrize("trials", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_a_drop_confined_to_sparse_users_is_caught_and_named(trials):
    nights, caught = Nights(10_000), 0
    for _ in range(trials):
        verdict = distfair.compare(nights.write(), nights.write(for_sparse(0.95, 10_000)), nights.job.gate).verdict
        caught += "for sparse" in verdict.lines()[0]
    print(f"caught {caught} of {trials}")
    assert caught >= 0.95 * trials


def test_the_smallest_drop_that_it_reports_is_caught_half_of_the_time():
    nights = Nights(600, worse_by=0, segments="all")

    def verdict(factor):
        return distfair.compare(nights.write(), nights.write(factor), nights.job.gate).verdict

    drop = verdict(1).rules[0].smallest_drop
    assert 10 <= sum(verdict(1 - drop).outcome == "failed" for _ in range(40)) <= 30


def test_a_slow_slide_is_caught_and_can_be_accepted():
    nights, runs = Nights(10_000, segments="all"), []
    while not runs or runs[-1].record.gate.outcome == "passed":
        runs.append(nights.judge(0.996 ** len(runs)))
    assert runs[0].record.gate.baseline is None
    assert 3 <= len(runs) <= 10
    assert "slow slide" in runs[-1].record.gate.failures[0]
    assert runs[-1].record.gate.baseline == str(runs[-2].folder)

    sudden = nights.judge(0.9).record.gate
    assert sudden.baseline == str(runs[-2].folder) and "slow slide" not in " ".join(sudden.lines())
    accept(lower := nights.judge(0.9))
    after = nights.judge(0.9).record.gate
    assert (after.outcome, after.baseline, after.anchor) == ("passed", str(lower.folder), None)


@pytest.mark.parametrize(
    ("rule", "tonight", "failure"),
    [
        ({}, {"factor": 1.2}, None),
        ({}, {"factor": 0.8}, "ndcg for all users: "),
        ({"segments": ["dedicated"]}, {"factor": for_sparse(0.5)}, None),
        ({"cells": ["far:0.1"]}, {"factor": np.array([0.5, 1, 1, 1])}, None),
        ({"cells": [{"reranker": "far"}]}, {"factor": np.array([1, 1, 0.5, 1])}, "at far:0.2"),
        ({"min": 0.5}, {}, "is below 0.5"),
        ({"max": 0.1}, {}, "is above 0.1"),
        ({}, {"factor": np.nan}, "users with truth fell from 3,000 to 0"),
        ({}, {"factor": for_sparse(np.nan)}, "users with truth in sparse"),
        ({}, {"factor": np.array([1, 1, np.nan, 1])}, "has no value"),
        ({"worse_by": None, "max": 9}, {"factor": np.array([1, 1, np.nan, 1])}, "has no value"),
        ({"segments": ["country=FI"]}, {}, "has no value"),
        ({"cells": ["equity"]}, {}, "no cell with"),
        ({}, {"metrics": {}}, "no such metric"),
        ({}, {"cells": CELLS[:-1]}, "the baseline has this cell"),
        ({}, {"cells": [*CELLS[:-1], OTHER_CELL], "automatic": ["far"]}, None),
        ({}, {"cells": [BASELINE, OTHER_CELL], "automatic": ["far"]}, "the baseline has this cell"),
    ],
)
def test_rules(rule, tonight, failure):
    nights = Nights(USERS, **rule)
    before, after = nights.write(cells=CELLS), nights.write(**{"cells": CELLS} | tonight)
    verdict = distfair.compare(before, after, nights.job.gate).verdict
    assert verdict.outcome == ("failed" if failure else "passed")
    assert not failure or failure in verdict.lines()[0]

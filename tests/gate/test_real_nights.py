"""False alarms on healthy nights, each a whole run."""

import implicit
import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from tests.gate.exports import run_night, set_up, tables
from tests.gate.test_rules import assert_within_alpha

pytestmark = pytest.mark.slow
DAYS, FIRST_DAY, NIGHTS, CANDIDATES = 100, 60, 25, 10


def test_nights_with_fresh_truth_fail_within_alpha():
    set_up(gate={"rules": [{"metric": "ndcg", "worse_by": 0}]})
    outcomes = []
    for night in range(1, 101):
        # Short series, since the nights' own spread would make the gate more lenient from the sixth on.
        verdict = run_night(night, tables(night), set={"name": f"series {(night - 1) // 5}"}).record.gate
        outcomes += [verdict.outcome] if verdict.baseline else []
    assert_within_alpha(outcomes.count("failed"), len(outcomes))


def dated(rows, rng):
    """The set keeps each user's purchases in order but has no dates, so they are spread over random days."""
    days = rows.select("user", day=pl.Series(rng.integers(0, DAYS, len(rows)))).select(
        pl.col("day").sort().over("user")
    )
    return rows.hstack(days)


def scores_of(history, users, seed):
    """The best unseen items by a model that is trained anew."""
    matrix = csr_matrix((np.full(len(history), 20, "f"), history.select("user", "item").to_numpy().T))
    with threadpool_limits(1):
        model = implicit.als.AlternatingLeastSquares(
            16, 30, iterations=8, random_state=seed, num_threads=1, use_gpu=False
        )
        model.fit(matrix, show_progress=False)
        items, scores = model.recommend(users, matrix[users], CANDIDATES)
    return pl.DataFrame({"user": users.repeat(CANDIDATES), "item": items.ravel(), "score": scores.ravel()})


@pytest.mark.parametrize("returning", ["none", "some", "all"])
def test_rolling_nights_fail_within_alpha_once_five_have_passed(shared, returning):
    """A night's truth is the next days' purchases, and its history is all that came before."""
    rows = dated(pl.read_csv(shared / "data/amazon-beauty/interactions.csv"), np.random.default_rng(0))
    set_up(evaluate={"k": CANDIDATES, "rounds": 1, "optimum_users": 0})
    pl.DataFrame({"user": rows["user"].unique()}).with_columns(panel=pl.col("user") // 2 % 3).write_parquet(
        "users.parquet"
    )
    verdicts, user, day = [], pl.col("user"), pl.col("day")
    for night in range(NIGHTS):
        today = FIRST_DAY + night
        known = rows.filter(day < today)
        # Users who bought today; of those, odd and even ones in turn; or a fixed panel, whoever of it bought.
        truth = rows.filter(day.is_between(today, today + (returning == "none")), user.is_in(known["user"].implode()))
        chosen = {"some": truth, "none": truth.filter(user % 2 == night % 2), "all": rows.filter(day < FIRST_DAY)}
        users = chosen[returning]["user"].unique().sort()
        frames = {
            role: each.filter(user.is_in(users.implode())).drop("day")
            for role, each in [("history", known), ("truth", truth)]
        }
        run = run_night(night, frames | {"scores": scores_of(known, users.to_numpy(), night)})
        verdicts.append(run.record.gate)
        print(night, run.summary.filter(metric="ndcg").select("mean", "n").row(0), *run.record.gate.lines()[:2])
    early = [verdict.outcome for verdict in verdicts[1:] if not verdict.nights]
    print(f"before five had passed, failed on {early.count('failed')} of {len(early)}")
    later = [verdict.outcome for verdict in verdicts if verdict.nights]
    assert len(later) >= NIGHTS - 8
    assert_within_alpha(later.count("failed"), len(later))

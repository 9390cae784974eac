"""False alarms on healthy nights, each a whole run."""

import implicit
import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from tests.gate.exports import JOB, run_night, set_up, tables
from tests.gate.test_rules import assert_within_alpha

pytestmark = pytest.mark.slow
DAYS, FIRST_DAY, NIGHTS, CANDIDATES = 100, 55, 25, 10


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


def truths(rows, returning):
    """Each night's truth. Its users are whoever bought; of those, odd and even ones in turn; or one fixed panel."""
    length, user = {"some": 1, "none": 2, "all": 15}[returning], pl.col("user")
    found = [rows.filter(pl.col("day").is_between(day, day + length, "left")) for day in FIRST_DAY + np.arange(NIGHTS)]
    if returning == "all":
        everyone = [rows.filter(pl.col("day") < FIRST_DAY), *found]
        panel = list(set.intersection(*(set(each["user"]) for each in everyone)))
        return [each.filter(user.is_in(panel)) for each in found]
    return [each.filter(user % 2 == night % 2) for night, each in enumerate(found)] if returning == "none" else found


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
@pytest.mark.parametrize("order", ["as bought", "shuffled"])
def test_rolling_nights_fail_within_alpha_once_five_have_passed(shared, order, returning):
    """A night's truth is the next days' purchases, and its history is all that came before.

    Later purchases are harder to predict, so in their own order NDCG really slides, and an alarm for that is not a
    false one. There each night is judged against its baseline alone. Shuffled, they are judged by the whole gate.
    """
    rows = pl.read_csv(shared / "data/amazon-beauty/interactions.csv")
    rows = rows.sample(fraction=1, shuffle=True, seed=0) if order == "shuffled" else rows
    rows = dated(rows, np.random.default_rng(0))
    gate = JOB["gate"] | ({} if order == "shuffled" else {"slide_runs": 0})
    set_up(evaluate={"k": CANDIDATES, "rounds": 1, "optimum_users": 0}, gate=gate)
    pl.DataFrame({"user": rows["user"].unique()}).with_columns(panel=pl.col("user") // 2 % 3).write_parquet(
        "users.parquet"
    )
    verdicts = []
    for night, truth in enumerate(truths(rows, returning)):
        known = rows.filter(pl.col("day") < FIRST_DAY + night)
        users = truth["user"].filter(truth["user"].is_in(known["user"].implode())).unique().sort()
        frames = {
            role: each.filter(pl.col("user").is_in(users.implode())).drop("day")
            for role, each in [("history", known), ("truth", truth)]
        }
        run = run_night(night, frames | {"scores": scores_of(known, users.to_numpy(), night)})
        verdicts.append(run.record.gate)
    early = [verdict.outcome for verdict in verdicts[1:] if not verdict.nights]
    print(f"before five had passed, failed on {early.count('failed')} of {len(early)}")
    later = [verdict.outcome for verdict in verdicts if verdict.nights]
    levels = [verdict.rules[0].after for verdict in verdicts]
    print(f"NDCG went from {np.mean(levels[:5]):.4f} to {np.mean(levels[-5:]):.4f}")
    drops = [verdict.rules[0].smallest_drop for verdict in verdicts[1:]]
    print(f"{len(users)} users; the smallest drops were {np.median(drops[:4]):.0%}, then {np.median(drops[4:]):.0%}")
    print(*(verdict.lines()[0] for verdict in verdicts if verdict.failures), sep="\n")
    assert len(later) >= NIGHTS - 8
    assert_within_alpha(later.count("failed"), len(later))

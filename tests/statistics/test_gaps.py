import numpy as np
import polars as pl
import pytest

import distfair
from distfair.cells import BASELINE
from distfair.engine.moments import MOMENTS, moments
from distfair.runs.run import cell_of, is_cell
from distfair.statistics.gaps import gaps_table
from distfair.statistics.segments import Segments

USERS = 2000
COUNTRIES = {"A": 1200, "B": 500, "C": 200, "D": 50, "E": 30, "F": 20}


def simulated_gaps(trials, hit_rate, factor):
    """Each trial's gaps in two unrelated metrics. `factor` multiplies the hit rate in country B."""
    rng, sizes = np.random.default_rng(0), np.arange(USERS) % 3 + 1
    country = pl.Series("country", np.repeat(list(COUNTRIES), list(COUNTRIES.values())))
    segments = Segments(np.bincount(sizes), {"country": COUNTRIES}, 20)
    membership = segments.membership(segments.label(sizes, country.to_frame()), np.arange(USERS) % 2)
    rates = hit_rate * np.where(country == "B", factor, 1)[:, None]
    for _ in range(trials):
        values = rng.beta(1.2, 2.8, (2, USERS, 1)) * (rng.random((2, USERS, 1)) < rates)
        found, sums = moments(values.astype("f"), membership), np.zeros((segments.count, MOMENTS, 2, 1))
        sums[found.segments] = found.sums
        yield gaps_table(sums, segments, [BASELINE], ["ndcg", "other"], "ndcg").filter(pl.col("p") < 0.05)


@pytest.mark.parametrize("trials", [200, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("hit_rate", [1, 0.1])
def test_with_no_gap_at_most_one_trial_in_twenty_shows_one(hit_rate, trials):
    shown = sum(len(gaps) > 0 for gaps in simulated_gaps(trials, hit_rate, 1))
    print(f"{shown} of {trials}")
    assert shown <= 0.05 * trials


@pytest.mark.parametrize("trials", [40, pytest.param(500, marks=pytest.mark.slow)])
def test_a_planted_gap_is_found(trials):
    found = sum(len(gaps.filter(segment="country=B", metric="ndcg")) for gaps in simulated_gaps(trials, 1, 0.8))
    print(f"{found} of {trials}")
    assert found >= 0.9 * trials


def test_a_run_says_a_planted_gap_and_tells_it_from_that_of_history():
    """Long histories get more hits. Members have longer histories and nothing else; women get fewer hits."""
    rng, users = np.random.default_rng(0), np.arange(3000)
    size, woman = users % 3 + 1, rng.random(3000) < 0.3
    member = rng.random(3000) < size / 4
    hit = rng.random(3000) < size / 4 * np.where(woman, 0.6, 1)
    history = pl.DataFrame({"user": users, "item": pl.int_ranges(10, 10 + pl.Series(size), eager=True)}).explode("item")
    data = {
        "history": history,
        "truth": pl.DataFrame({"user": users, "item": np.where(hit, 0, 2)}),
        "users": pl.DataFrame(
            {"user": users, "gender": np.where(woman, "F", "M"), "member": np.where(member, "y", "n")}
        ),
    }
    scores = pl.DataFrame(
        {"user": users.repeat(3), "item": np.tile([0, 1, 2], 3000), "score": np.tile([3, 2, 1], 3000)}
    )
    job = {
        "data": data,
        "model": {"scores": scores},
        "evaluate": {"k": 2, "rounds": 1, "optimum_users": 0},
        "sweep": {},
    }
    run = distfair.run(job, workers=0, track=False)
    gaps = {row["segment"]: row for row in run.table("gaps").filter(metric="ndcg").iter_rows(named=True)}
    assert gaps["gender=F"]["p"] < 0.001 and gaps["member=n"]["p"] < 0.001
    assert gaps["gender=F"]["ratio"] == pytest.approx(0.6, abs=0.08)
    assert gaps["gender=F"]["adjusted_gap"] == pytest.approx(gaps["gender=F"]["gap"], abs=0.03)
    assert abs(gaps["member=n"]["adjusted_gap"]) < 0.04 < 0.1 < abs(gaps["member=n"]["gap"])
    assert "lower for users with gender=F" in " ".join(str(run).split())


def test_the_table_is_that_of_the_users_rows(finished):
    gaps = finished.table("gaps")
    decided = {cell_of(row) for row in finished.decision.iter_rows(named=True)}
    assert {cell_of(row) for row in gaps.iter_rows(named=True)} == {BASELINE, *decided}
    users = finished.users.filter(is_cell(BASELINE)).drop_nulls("ndcg").with_columns(pl.col("ndcg").cast(float))
    own, others = users.filter(region="north"), users.filter(pl.col("region") != "north")
    classes = (
        own.group_by("class")
        .agg(pl.len(), pl.mean("ndcg"))
        .join(others.group_by("class").agg(pl.mean("ndcg")), "class")
    )
    row = gaps.filter(is_cell(BASELINE), segment="region=north", metric="ndcg").row(0, named=True)
    assert (row["mean"], row["others"]) == pytest.approx((own["ndcg"].mean(), others["ndcg"].mean()))
    assert (row["gap"], row["ratio"]) == pytest.approx((row["mean"] - row["others"], row["mean"] / row["others"]))
    assert row["adjusted_gap"] == pytest.approx(
        np.average(classes["ndcg"] - classes["ndcg_right"], weights=classes["len"])
    )
    assert row["gap_low"] < row["gap"] < row["gap_high"]

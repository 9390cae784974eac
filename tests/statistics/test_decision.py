"""The decision against simulated users whose true losses are known, and on real runs."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.optimize import brentq

import distfair
from distfair.cells import BASELINE, CELL_COLUMNS
from distfair.runs.run import cell_of, is_cell
from distfair.statistics.advice import advise
from distfair.statistics.changes import pays_most
from distfair.statistics.decision import at_budgets
from distfair.statistics.sums import Sums
from tests.statistics import populations
from tests.statistics.populations import BUDGET, SWEEPS, WORLDS, named_losses, population, samples


@pytest.mark.parametrize("sweep", SWEEPS)
@pytest.mark.parametrize("world", WORLDS)
def test_the_named_setting_is_seldom_over_budget_and_spends_over_half(world, sweep):
    cells, values = population(world, sweep)
    losses = {users: named_losses(cells, values, users, 2000) for users in (300, 1500, 20_000)}
    print(
        *(
            f"{users} users: over in {np.mean(each > BUDGET):.1%}, spends {each.mean():.1%};"
            for users, each in losses.items()
        )
    )
    assert all(np.mean(each > BUDGET) <= 0.05 for each in losses.values())
    # When one user in ten has a hit, 1,500 users hold too little evidence for any test that keeps its promise.
    assert losses[20_000 if world == "rare hits" else 1500].mean() > BUDGET / 2


def test_a_plain_t_test_would_be_too_lenient_with_rare_hits():
    cells, values = population("rare hits", "one policy")
    over = np.flatnonzero(populations.LOSSES > BUDGET)[0] + 1
    slack = samples((values[:, over] - (1 - BUDGET) * values[:, 0])[:, None], 1500, 500)
    assert np.mean(slack.mean > 1.645 * np.sqrt(slack.variance / slack.n)) > 0.08
    assert np.mean(named_losses(cells, values, 1500, 500) > BUDGET) < 0.05


@pytest.mark.parametrize("world", WORLDS)
def test_a_segment_pays_most_only_if_it_really_does(world):
    values = population(world, "one policy")[1][:, [0, 10]]

    def payers(first):
        """Of 400 trials with six segments, one of them small."""
        parts = [
            samples(first if at == 0 else values, size, 400, at)
            for at, size in enumerate([1000, 25, 60, 200, 500, 1000])
        ]
        stacked = np.stack([np.broadcast_arrays(*vars(part).values()) for part in parts], 2)
        sums = np.concatenate([stacked.sum(2, keepdims=True), stacked], 2)
        return np.array([pays_most(Sums(*sums[:, trial]))[:, 1] for trial in range(400)])

    assert payers(values).any(1).mean() <= 0.05
    assert payers(population(world, "one policy")[1][:, [0, -1]] * [1, 0.85])[:, 1].mean() > 0.8


def job_of(users, **changes):
    """Scores that are the users' true chances of a hit, over ten providers of which a few own most items."""
    rng, items = np.random.default_rng(0), 12
    rows = pl.DataFrame(
        {"user": np.arange(users).repeat(items), "item": rng.random((users, 60)).argsort()[:, :items].ravel()}
    )
    scores = rows.with_columns(score=rng.beta(1, 2, len(rows)))
    history = pl.DataFrame(
        {"user": np.arange(users), "item": pl.int_ranges(60, 61 + pl.Series(np.arange(users) % 3), eager=True)}
    )
    providers = pl.DataFrame({"item": range(63), "provider": (np.arange(63) % 20 - 10).clip(0)})
    data = {
        "history": history.explode("item"),
        "truth": rows.filter(rng.random(len(rows)) < scores["score"].to_numpy()),
    }
    rerank = [{"kind": "far", "lambda": [0.02, 0.05, 0.1, 0.2, 1]}, {"kind": "equity", "lambda": [0.1, 0.2, 0.4, 1]}]
    return {
        "data": data | {"providers": providers},
        "model": {"scores": scores},
        "evaluate": {"k": 4, "rounds": 10, "optimum_users": 0},
        "sweep": {"rerank": rerank},
        "cluster": {"workers": 0, "shard_users": 400},
        "tracking": {"enabled": False},
    } | changes


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return distfair.run(job_of(1500), out=tmp_path_factory.mktemp("decided"))


def literal_bound(before, after, error):
    def passes_by(budget):
        slack, one_user = after - (1 - budget) * before, (before**2).sum() / before.sum()
        variance = len(slack) * slack.var(ddof=1) + one_user * max(slack.sum(), 0)
        return slack.sum() - one_user / 2 - stats.t.ppf(1 - error, len(slack) - 1) * np.sqrt(variance)

    return 0 if passes_by(0) > 0 else brentq(passes_by, 0, 1)


@pytest.mark.parametrize(("goal", "policy"), [("provider coverage", "far"), ("item fairness", "equity")])
def test_the_decision_is_the_literal_walk_with_figures_on_all_users(run, goal, policy):
    row = run.decision.filter(goal=goal).row(0, named=True)
    users, metric = run.users.drop_nulls("ndcg"), row["metric"]
    before, passing = users.filter(is_cell(BASELINE))["ndcg"].to_numpy().astype(float), []
    for cell in (cell for cell in run.record.cells if cell.reranker == policy):
        bound = literal_bound(before, users.filter(is_cell(cell))["ndcg"].to_numpy().astype(float), 0.05)
        if bound > run.record.budget:
            break
        passing.append((cell, bound))
    assert 0 < len(passing) < sum(cell.reranker == policy for cell in run.record.cells)
    assert (cell_of(row), row["least_budget"]) == (passing[-1][0], pytest.approx(passing[-1][1]))
    means = run.summary.filter(is_cell(cell_of(row)), segment="all")
    assert row["after"] == means.filter(metric=metric)["mean"].item()
    assert row["accuracy_after"] == means.filter(metric="ndcg")["mean"].item()
    assert row["users"] == 1500


def test_the_advice_gives_the_other_goals_and_what_it_assumes(run):
    advice = {row["goal"]: advise(row, run.record) for row in run.decision.iter_rows(named=True)}
    assert list(advice) == ["provider equality", "provider coverage", "item fairness"]
    assert "10 " in advice["item fairness"].assumes and not advice["provider coverage"].assumes
    assert "helps provider equality" in advice["provider coverage"].other_goals
    shown = " ".join(str(run).split())
    assert all(each.action in shown for each in advice.values()) and advice["item fairness"].assumes in shown


def test_the_budget_can_be_moved_under_the_same_rule(run):
    moved = at_budgets(run, [0.0001, 0.05, 0.12])
    assert_frame_equal(moved.filter(budget=0.05).drop("budget"), run.decision)
    again = distfair.run(job_of(1500), set={"evaluate.budget": 0.12})
    assert_frame_equal(moved.filter(budget=0.12).drop("budget"), again.decision)
    assert not again.decision.select(CELL_COLUMNS).equals(run.decision.select(CELL_COLUMNS))
    assert moved.filter(budget=0.0001)["reranker"].to_list() == ["none"] * 3


def test_too_few_users_are_told_how_many_would_do():
    few = distfair.run(job_of(50))
    assert few.decision.select("reranker", "outcome").unique().rows() == [("none", "too few users")]
    needed = few.decision["users_needed"].max()
    assert "50 users are too few" in " ".join(str(few).split()) and "Use " not in str(few)
    assert 100 <= needed <= 3000
    assert distfair.run(job_of(needed)).decision["outcome"].to_list() == ["use"] * 3


def test_settings_that_are_clearly_too_costly_are_not_blamed_on_the_users():
    run = distfair.run(job_of(600, sweep={"rerank": [{"kind": "equity", "lambda": 1}]}))
    row = run.decision.filter(goal="item fairness").row(0, named=True)
    assert (cell_of(row), row["outcome"], row["users_needed"]) == (BASELINE, "too costly", None)
    assert "milder" in advise(row, run.record).action


REAL = {
    "ml-latest-small": {"interactions": "ratings.csv", "providers": "movies.csv"},
    "amazon-beauty": {"interactions": "interactions.csv", "providers": "brands.csv"},
    "gowalla": {"interactions": "interactions.csv.gz"},
    "lastfm-2k": {"interactions": "user_artists.dat"},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_on_real_data_no_named_setting_is_shown_to_be_over_budget(shared, name):
    data = {role: str(shared / "data" / name / file) for role, file in REAL[name].items()}
    job = {"data": data, "model": {"kind": "item-knn"}, "evaluate": {"optimum_users": 0}}
    run = distfair.run(job, workers=0, track=False)
    print(run)
    accuracy = run.summary.filter(segment="all", metric="ndcg")
    for row in run.decision.iter_rows(named=True):
        assert accuracy.filter(is_cell(cell_of(row)))["mean"].item() > (1 - BUDGET) * accuracy["mean"][0]
    named = run.decision.filter(outcome="use")
    assert str(run).count("Use ") == len(named) and (named["least_budget"] <= BUDGET).all()

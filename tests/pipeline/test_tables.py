"""A run's tables against literal versions of their definitions, computed from its per-user rows."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.optimize import linprog

import distfair
from distfair.analysis import optimum
from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.runs.run import is_cell
from distfair.statistics.budget import budget_table
from distfair.statistics.significance import Difference
from tests.support.project import assert_same_results


def test_the_files_have_the_columns_that_the_docs_promise(finished):
    assert finished.users.columns[:7] == ["user", "class", "region", *CELL_COLUMNS]
    assert finished.summary.columns == [*CELL_COLUMNS, "segment", "metric", "mean", "std", "n", "ci_low", "ci_high"]
    assert finished.budget.columns[:8] == ["noise", "scale", "reranker", "segment", "lambda", "apcr", "gain", "reached"]
    assert finished.providers.columns == [*CELL_COLUMNS, "provider", "slots", "exposure"]
    assert len(finished.users) == len(finished.population) * 3 * 6
    for table in (finished.users, finished.summary, finished.providers):
        assert (table["scale"].is_null() == (table["noise"] == "none")).all()
        assert (table["lambda"].is_null() == (table["reranker"] == "none")).all()
        assert not table.select(pl.any_horizontal(pl.col(pl.Float32, pl.Float64).is_nan().any())).item()


def test_the_summary_is_that_of_the_users_rows(finished):
    metrics = [name for name, facts in finished.record.metrics.items() if facts.per_user]
    rows = finished.users.unpivot(metrics, index=["class", "region", *CELL_COLUMNS], variable_name="metric")
    segments = pl.concat_list(pl.lit("all"), "class", "region=" + pl.col("region"))
    value, key = pl.col("value").cast(pl.Float64), [*CELL_COLUMNS, "segment", "metric"]
    expected = (
        rows.drop_nulls("value")
        .with_columns(segment=segments)
        .explode("segment")
        .group_by(key)
        .agg(mean=value.mean(), std=value.std(), n=pl.len().cast(pl.Int64))
    )
    low, high = stats.t.interval(
        0.95, expected["n"] - 1, expected["mean"], expected["std"] / expected["n"] ** 0.5 + 1e-30
    )
    found = finished.summary.filter(pl.col("metric").is_in(metrics))
    assert_frame_equal(found.sort(key), expected.with_columns(ci_low=low, ci_high=high).sort(key), abs_tol=1e-7)


@pytest.mark.parametrize(
    ("ndcg", "expected"),
    [
        ([0.4, 0.39, 0.37, 0.1], (1.5, 0.45, 1.25, True)),
        ([0.4, 0.36, 0.4, 0.1], (0.5, 0.3, 0.5, True)),
        ([0.4, 0.41, 0.4, 0.39], (3, 0.6, 2, False)),
    ],
    ids=["between two", "the first fall counts", "never"],
)
def test_the_budget_point_is_interpolated(ndcg, expected):
    rows = [
        ("none", None, "far" if strength else "none", float(strength) or None, "all", metric, mean)
        for metric, means in [("ndcg", ndcg), ("apcr", [0.2, 0.4, 0.5, 0.6])]
        for strength, mean in enumerate(means)
    ]
    summary = pl.DataFrame(rows, [*CELL_COLUMNS, "segment", "metric", "mean"], orient="row")
    found = budget_table(summary, "ndcg", 0.05).select("lambda", "apcr", "gain", "reached").row(0)
    assert found == pytest.approx(expected)


def test_the_folds_are_two_halves_of_the_users(finished):
    rows = finished.users.join(finished.population.select("user", "fold"), on="user").filter(is_cell(BASELINE))
    expected = dict(rows.group_by("fold").agg(pl.mean("ndcg")).rows())
    found = finished.folds.filter(is_cell(BASELINE), metric="ndcg").select("segment", "mean")
    assert dict(found.rows()) == pytest.approx(expected)


def test_changes_are_those_of_the_users_rows(finished):
    cell = Cell("gaussian", 0.5, "far", 1)
    before, after = (
        finished.users.filter(is_cell(each), region="north")["ndcg"].cast(float) for each in (BASELINE, cell)
    )
    ratio = after.mean() / before.mean()
    margin = stats.t.ppf(0.975, len(before) - 1) * stats.sem(after - ratio * before) / before.mean()
    row = finished.table("changes").filter(is_cell(cell), segment="region=north", metric="ndcg")
    expected = before.mean(), after.mean(), ratio - 1, ratio - 1 - margin, ratio - 1 + margin
    assert row.select("before", "after", "change", "change_low", "change_high").row(0) == pytest.approx(expected)


def test_the_intervals_of_changes_cover_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    before = rng.beta(1.2, 2.8, (300, 2000))
    after = 0.9 * before + rng.normal(0, 0.05, before.shape)
    variances = (
        np.mean((x - x.mean(0)) * (y - y.mean(0)), 0) / 299 for x, y in [(before,) * 2, (after,) * 2, (before, after)]
    )
    result = Difference(before.mean(0), after.mean(0), *variances, np.array(299)).relative()
    assert 0.935 < np.mean((result["change_low"] < -0.1) & (result["change_high"] > -0.1)) < 0.965


def test_the_optimum_is_that_of_the_literal_linear_programme():
    scores, k = np.random.default_rng(0).normal(size=7), 3
    gain, relevance = 2 ** ((scores - scores.min()) / np.ptp(scores)) - 1, np.exp(scores) / np.exp(scores).sum()
    discount, attention = 1 / np.log2(np.arange(k) + 2), 0.85 ** np.arange(k) / (0.85 ** np.arange(k)).sum()
    quality = np.outer(gain, discount).ravel() / (np.sort(gain)[::-1][:k] @ discount)
    received, once, gaps = np.kron(np.eye(7), attention), np.kron(np.eye(7), np.ones(k)), np.eye(7)
    limits = np.block([[received, -gaps], [-received, -gaps], [once, 0 * gaps]]), [*relevance, *-relevance, *[1] * 7]
    filled = np.hstack([np.tile(np.eye(k), 7), np.zeros((k, 7))]), np.ones(k)
    for weight, point in zip(optimum.WEIGHTS, optimum.frontier(gain, relevance, discount, attention), strict=True):
        best = linprog([*-quality, *[weight / 2] * 7], *limits, *filled)
        assert point[0] - weight * point[1] == pytest.approx(-best.fun, abs=1e-7)


def test_no_policy_beats_the_optimum_and_equity_comes_near(project):
    sweep = {"noise": ["none", {"kind": "gumbel", "scale": 0.5}], "rerank": [{"kind": "equity", "lambda": [0.3, 0.5]}]}
    shares = distfair.run(project.job(sweep=sweep, evaluate={"rounds": 100, "optimum_users": 12})).optimum_shares
    assert shares["share"].max() <= 1 + 1e-4
    equity = shares.filter(noise="none", reranker="equity")["share"].min()
    assert shares.filter(is_cell(Cell("gumbel", 0.5)))["share"][0] < 0.93 < equity


@pytest.mark.parametrize("providers", [10, 150])
def test_an_auto_grid_runs_from_no_effect_to_saturation(project, providers):
    sweep = {"rerank": ["far", {"kind": "pfar", "lambda": 1e12}]}
    result = distfair.run(project.job(data={"providers": {"random": providers}}, sweep=sweep))
    lambdas, curve = result.summary.filter(segment="all", metric="apcr").select("lambda", "mean").to_numpy().T
    effect = (curve[1:-1] - curve[0]) / (curve[-1] - curve[0])
    assert effect[1] < 0.02 and effect[-1] > 0.99
    steep = np.flatnonzero(np.diff(effect) > 0.1) + 1
    assert len(steep) and (lambdas[steep + 1] / lambdas[steep] < 1.3).all()


def test_the_order_of_rows_changes_no_bit_even_through_training(project):
    shuffled = {name: frame.sample(fraction=1, shuffle=True, seed=1) for name, frame in project.frames.items()}
    model = {"kind": "mult-vae", "epochs": 2, "hidden": 16, "latent": 8}
    for name, data in [("ordered", project.frames), ("shuffled", shuffled)]:
        distfair.run(project.job(data=data, model=model, runs=f"{name}-models"), out=name)
    assert_same_results("ordered", "shuffled")

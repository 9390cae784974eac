"""What the fit promises beyond being optimal: the same bits, any noise and model, and plain words when it fails."""

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.prices import passes
from distfair.runs.run import is_cell
from tests.support.markets import Market, literal_gini, literal_worth, mean_of, row_of
from tests.support.project import assert_same_results

BALANCE, FLOOR = {"kind": "balance", "lambda": [0.1, 0.6]}, {"kind": "quota", "floors": {"tier=small": 0.3}}


def test_the_order_of_rows_changes_no_bit():
    market = Market(users=600, owners="several")
    job = market.job(BALANCE, FLOOR, model=market.embeddings())
    distfair.run(job, out="plain")
    shuffled = {name: job["data"][name].sample(fraction=1, shuffle=True, seed=0) for name in ("history", "truth")}
    shuffled["providers"] = {"path": market.provider_table().reverse(), "groups": ["tier"]}
    distfair.run(market.job(BALANCE, FLOOR, model=market.embeddings(), data=shuffled), out="shuffled")
    assert_same_results("plain", "shuffled")


def test_neither_the_size_of_tasks_nor_a_full_cache_changes_a_bit(monkeypatch):
    job = Market(users=600).job({"kind": "balance", "lambda": 0.3})
    distfair.run(job, out="plain")
    monkeypatch.setattr(passes, "CACHE_BYTES", 60_000)
    monkeypatch.setattr(passes, "TASK_OFFERS", 3000)
    distfair.run(job, out="other")
    assert_same_results("plain", "other")


@pytest.mark.slow
def test_ray_gives_the_same_bits():
    market = Market(users=3000, owners="some")
    for workers in (0, 2):
        job = market.job(BALANCE, FLOOR, model=market.embeddings(), cluster={"workers": workers})
        distfair.run(job, out=f"with-{workers}")
    assert_same_results("with-0", "with-2")


def test_a_cell_has_the_same_results_in_any_sweep_and_changes_no_other():
    market, far = Market(), {"kind": "far", "lambda": 1}
    sweeps = {"all": [BALANCE, FLOOR, far], "one": [{"kind": "balance", "lambda": 0.6}], "none": [far]}
    runs = {
        name: distfair.run(market.job(*sweep, model=market.embeddings()), out=name) for name, sweep in sweeps.items()
    }
    for name in ("one", "none"):
        cells = pl.any_horizontal(map(is_cell, runs[name].record.cells))
        assert runs["all"].users.filter(cells).equals(runs[name].users)


def test_a_lambda_of_0_and_a_quota_that_is_met_change_nothing():
    market = Market()
    job = market.job(
        {"kind": "balance", "lambda": 0}, {"kind": "quota", "caps": {"tier=small": 0.9}}, model=market.embeddings()
    )
    unchanged = distfair.recommend(job, "none")
    assert distfair.recommend(job, "balance:0").equals(unchanged)
    assert distfair.recommend(job, "quota:1").equals(unchanged)


def test_reach_lists_providers_that_are_no_one_s_candidates():
    market = Market(items=120, providers=30)
    sweep = [{"kind": "balance", "lambda": 1, "reach": reach, "name": f"reach{reach}"} for reach in (0, 15)]
    job = market.job(*sweep, model=market.embeddings(), candidates=6)
    run, lists = distfair.run(job, out="run"), distfair.recommend(job, "reach15:1")
    assert mean_of(run, "providers_shown", "reach0:1") < mean_of(run, "providers_shown", "reach15:1") == 1
    assert mean_of(run, "provider_gini", "reach15:1") < mean_of(run, "provider_gini", "reach0:1") - 0.1
    assert literal_gini(market.exposure(lists) @ market.holds) == pytest.approx(
        mean_of(run, "provider_gini", "reach15:1")
    )
    assert not market.seen[market.places(lists["user"]), market.places(lists["item"])].any()


def test_a_quota_goes_part_of_the_way_and_holds_under_noise():
    market = Market()
    noise = ["none", {"kind": "gumbel", "scale": 0.5}]
    run = distfair.run(
        market.job(FLOOR | {"lambda": [0.5, 1]}, noise=noise, model=market.embeddings(), rounds=10), out="run"
    )
    for under in ("none", "gumbel:0.5"):
        today, half, whole = (
            row_of(run, "groups", f"{under},{cell}", group="tier=small")["exposure"]
            for cell in ("none", "quota:0.5", "quota:1")
        )
        assert today < 0.2
        assert (half, whole) == pytest.approx(((today + 0.3) / 2, 0.3), abs=0.002)
    assert run.table("quotas")["met"].all()


def test_prices_under_latent_noise_are_fitted_on_the_rounds_that_are_measured(project):
    sweep = {"noise": [{"kind": "gaussian", "scale": 1}], "rerank": [{"kind": "balance", "lambda": 0.3}]}
    run, cell = distfair.run(project.job(sweep=sweep, evaluate={"rounds": 3}), out="run"), "gaussian:1,balance:0.3"
    assert mean_of(run, "provider_gini", cell) == pytest.approx(row_of(run, "price_fits", cell)["gini"], abs=1e-4)
    assert mean_of(run, "provider_gini", cell) < mean_of(run, "provider_gini", "gaussian:1") - 0.05


def test_a_quota_out_of_reach_says_which_bound_and_how_near():
    market = Market()
    run = distfair.run(market.job({"kind": "quota", "floors": {"tier=small": 0.9}}), out="run")
    users = market.places(run.population["user"])
    candidates = np.argsort(-np.where(market.seen, -np.inf, market.scores))[users, :12]
    small = market.holds[:, market.small].any(1)[candidates].sum(1).clip(max=3)
    nearest = ((1 - 0.85**small) / (1 - 0.85**3)).mean()
    bound = row_of(run, "quotas", "quota:1")
    assert not bound["met"] and bound["exposure"] == pytest.approx(nearest, abs=1e-6)
    [note] = run.record.policy_notes
    assert f"tier=small gets {100 * nearest:.3g}% against a floor of 90%" in note


def test_users_with_equal_ranks_share_the_load():
    """With ranks alone every user's worth is the same, so without jitter their lists would all flip at one price."""
    market = Market(users=1000, items=24, providers=2)
    ranks = market.score_table().with_columns(rank=pl.col("item").rank("ordinal").over("user")).drop("score")
    quota = {"kind": "quota", "floors": {"tier=small": 0.1}}
    run = distfair.run(market.job(quota, model={"scores": ranks}, data={"truth": None}, candidates=16), out="run")
    assert row_of(run, "quotas", "quota:1")["exposure"] == pytest.approx(0.1, abs=0.01)


def test_less_of_the_gain_carries_over_with_fewer_users_for_each_provider():
    runs = [
        distfair.run(
            Market(users, 200, providers).job({"kind": "balance", "lambda": 2}, candidates=150), out=str(users)
        )
        for users, providers in ((1000, 5), (120, 200))
    ]
    many, few = (row_of(run, "price_fits", "balance:2")["carry_over"] for run in runs)
    assert few < 0.7 and 0.9 < many < 1.1
    assert (
        not runs[0].record.policy_notes and f"about {round(few, 1):.0%} of its gain" in runs[1].record.policy_notes[0]
    )


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_worth_is_the_chance_that_a_user_takes_an_item(scale):
    market = Market(users=1500)
    scores = market.score_table().with_columns(pl.col("score") * scale + 1000 * scale)
    run = distfair.run(market.job({"kind": "balance", "lambda": 0}, model={"scores": scores}), out="run")
    ranked = -np.sort(-np.where(market.seen, -np.inf, market.scores))[:, :12]
    worth, unit = literal_worth(run, "balance:0", (ranked + 1000) * scale)
    # Only users with some truth are evaluated, and they take a little more than others.
    assert np.median(np.abs(worth * unit * (1 + np.exp(3 - ranked)) - 1)) < 0.12


def test_worth_does_not_learn_the_truth_that_it_is_judged_on():
    """Truth that ignores the scores: no list can find more of it than another."""
    market, gains = Market(users=400), []
    for seed in range(6):
        truth = market.pairs((np.random.default_rng(seed).random(market.seen.shape) < 0.1) & ~market.seen)
        run = distfair.run(market.job({"kind": "balance", "lambda": 0.3}, data={"truth": truth}), out=str(seed))
        gains.append(mean_of(run, "ndcg", "balance:0.3") - mean_of(run, "ndcg"))
    assert np.mean(gains) < 2.6 * np.std(gains, ddof=1) / np.sqrt(len(gains))


@pytest.mark.parametrize(("users", "providers"), [(1, 3), (2, 1), (40, 6)])
def test_tiny_markets_and_short_equal_scores_are_fitted(users, providers):
    market = Market(users, 12, providers, seed=1)
    scores = market.score_table().filter(pl.int_range(pl.len()).over("user") <= pl.col("user").rank("dense"))
    job = market.job(
        "balance", {"kind": "quota", "each": 1, "of": "equal"}, model={"scores": scores.with_columns(score=1.0)}
    )
    job["data"] = {"providers": job["data"]["providers"]}
    run = distfair.run(job, out="run")
    assert run.table("prices")["price"].is_finite().all()
    assert mean_of(run, "provider_gini", "balance:1") <= mean_of(run, "provider_gini")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"kind": "balance", "over": "brands"}, "providers or items"),
        ({"kind": "balance", "reach": -1}, "reach is -1"),
        ({"kind": "quota"}, "give either"),
        ({"kind": "quota", "floors": {"tier=small": 20}}, "shares from 0 to 1"),
        ({"kind": "quota", "floors": {"tier=smal": 0.2}}, "did you mean tier=small"),
        ({"kind": "quota", "floors": {"tier=small": 0.2}, "caps": {"tier=small": 0.1}}, "above its cap"),
        ({"kind": "quota", "each": 0.5}, "`each` and `of` go together"),
        ({"kind": "quota", "each": 0.5, "of": "equal", "lambda": 2}, "at most 1"),
    ],
)
def test_bad_options_are_refused(setting, words):
    with pytest.raises(distfair.InputError, match=words):
        distfair.run(Market(users=20).job(setting), out="run")


def test_a_quota_that_is_already_met_says_so():
    result = distfair.run(Market().job({"kind": "quota", "floors": {"tier=large": 0.1}}))
    assert "quota:1 changes nothing: the unchanged lists already meet it." in repr(result)


def test_an_unknown_group_is_refused_before_training(tmp_path):
    job = Market().job({"kind": "quota", "floors": {"tier=tiny": 0.1}}, model={"kind": "item-knn"})
    with pytest.raises(distfair.InputError, match="'tier=tiny' is unknown"):
        distfair.run(job | {"runs": str(tmp_path)})
    assert not list(tmp_path.glob("models/*"))

"""The fitted lists against a linear programme over all users, which may also choose lists at random."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import distfair
from tests.support.markets import Market, attention_of, literal_gini, literal_worth, mean_of, row_of

K, CANDIDATES = 3, 12


class Programme:
    """Its variables are how often each user's candidate takes each position."""

    def __init__(self, market, run, cell):
        users = np.sort(market.places(run.population["user"]))
        scores = np.where(market.seen, -np.inf, market.scores)[users]
        self.items = np.argsort(-scores, kind="stable")[:, :CANDIDATES]
        worth, _ = literal_worth(run, cell, np.take_along_axis(scores, self.items, 1))
        self.unchanged = (worth[:, :K] @ attention_of(K)).mean()
        self.attention = np.tile(attention_of(K), self.items.size) / len(users)
        self.worth = np.repeat(worth, K) * self.attention / self.unchanged
        self.filled = sparse.kron(sparse.eye(len(users)), np.tile(np.eye(K), CANDIDATES))
        self.once = sparse.kron(sparse.eye(self.items.size), np.ones(K))

    def best(self, holds, limits, bounds, costs=()):
        """The most of worth − costs · further variables, where limits · (exposure, further variables) ≤ bounds."""
        exposure = sparse.csr_matrix(holds[np.repeat(self.items, K)].T * self.attention)
        holders, further = holds.shape[1], len(costs)
        equal = sparse.bmat([[self.filled, None], [exposure, -sparse.eye(holders, holders + further)]])
        at_most = sparse.block_diag([self.once, sparse.csr_matrix(limits)])
        found = linprog(
            np.concatenate([-self.worth, np.zeros(holders), costs]),
            at_most,
            np.concatenate([np.ones(self.once.shape[0]), bounds]),
            equal,
            np.concatenate([np.ones(self.filled.shape[0]), np.zeros(holders)]),
        )
        assert found.success
        return -found.fun


def distances(holders):
    """Limits that keep one further variable above the difference of each pair's exposure."""
    first, second = np.triu_indices(holders, 1)
    differences, slack = np.eye(holders)[first] - np.eye(holders)[second], -np.eye(len(first))
    return np.block([[differences, slack], [-differences, slack]])


@pytest.mark.parametrize("over", ["providers", "items"])
def test_balance_is_within_its_gap_of_the_best_policy(over):
    market = Market(users=200, items=40 if over == "providers" else 20)
    run = distfair.run(market.job({"kind": "balance", "over": over, "lambda": [0.2, 0.8]}), out="run")
    holds = market.holds if over == "providers" else np.eye(20)
    programme, limits = Programme(market, run, "balance:0.2"), distances(holds.shape[1])
    for strength in (0.2, 0.8):
        fit, price = row_of(run, "price_fits", f"balance:{strength}"), strength / programme.unchanged
        costs = np.full(len(limits) // 2, price / holds.shape[1])
        best = programme.best(holds, limits, np.zeros(len(limits)), costs)
        gini = mean_of(run, f"{over[:-1]}_gini", f"balance:{strength}")
        assert gini == pytest.approx(fit["gini"], abs=1e-6)
        assert gini < mean_of(run, f"{over[:-1]}_gini") - 0.01
        assert -1e-6 <= best - (fit["worth"] - price * gini) <= fit["duality_gap"] + 1e-6 < 0.004


@pytest.mark.parametrize("owners", ["some", "several"])
def test_no_lists_as_equal_have_more_worth_where_items_have_several_providers_or_none(owners):
    market = Market(users=200, owners=owners)
    run = distfair.run(market.job({"kind": "balance", "lambda": 0.5}), out="run")
    fit, gini, limits = (
        row_of(run, "price_fits", "balance:0.5"),
        mean_of(run, "provider_gini", "balance:0.5"),
        distances(6),
    )
    as_equal = np.concatenate([np.full(6, -gini), np.full(len(limits) // 2, 1 / 6)])
    limits = np.vstack([limits, as_equal])
    best = Programme(market, run, "balance:0.5").best(market.holds, limits, np.zeros(len(limits)), np.zeros(15))
    assert gini < mean_of(run, "provider_gini") - 0.05
    assert -1e-6 <= best - fit["worth"] <= fit["duality_gap"] + 1e-6 < 0.004


@pytest.mark.parametrize(
    "quota",
    [
        {"floors": {"tier=small": 0.15}},
        {"floors": {"tier=small": 0.15}, "caps": {"no provider": 0.05}},
        {"each": 0.9, "of": "demand"},
    ],
    ids=["floor", "floor and cap", "each"],
)
def test_a_quota_is_met_at_the_least_cost(quota):
    market = Market(users=500, items=24, owners="some")
    job = market.job({"kind": "quota", **quota})
    run, exposure = distfair.run(job, out="run"), market.exposure(distfair.recommend(job, "quota:1"))
    if "each" in quota:
        holds, floors = market.holds, 0.9 * market.taken.sum(0) @ market.holds / market.taken.sum()
        limits, bounds = -np.eye(6), -floors
    else:
        holds = np.column_stack([market.holds[:, market.small].any(1), ~market.holds.any(1)])
        limits, bounds = np.diag([-1, 1]), np.array([-0.15, quota.get("caps", {"no provider": 1})["no provider"]])
    assert (limits @ (exposure @ holds) <= bounds + 0.002).all()
    least_cost = 1 - Programme(market, run, "quota:1").best(holds, limits, bounds)
    fit = row_of(run, "price_fits", "quota:1")
    assert least_cost > 0.005
    assert 1 - fit["worth"] == pytest.approx(least_cost, rel=0.01)
    assert fit["duality_gap"] < 0.02 * least_cost and fit["shortfall"] < 0.002


def test_the_lists_are_the_best_k_by_worth_and_price():
    market = Market(owners="several")
    job = market.job({"kind": "balance", "lambda": 0.5})
    run, lists = distfair.run(job, out="run"), distfair.recommend(job, "balance:0.5")
    assert run.table("prices")["provider"].to_list() == market.providers.tolist()
    programme, prices = Programme(market, run, "balance:0.5"), market.holds @ run.table("prices")["price"].to_numpy()
    scores = np.take_along_axis(market.scores[np.sort(market.places(run.population["user"]))], programme.items, 1)
    values = literal_worth(run, "balance:0.5", scores)[0] + prices[programme.items]
    listed = market.places(lists["item"]).reshape(-1, K)
    chosen = np.take_along_axis(values, (programme.items[:, None] == listed[..., None]).argmax(2), 1)
    assert (-np.sort(-values)[:, :K] - chosen).max() < 0.04 * np.abs(prices).max()  # Jitter breaks near ties.
    assert literal_gini(market.exposure(lists) @ market.holds) == pytest.approx(
        mean_of(run, "provider_gini", "balance:0.5"), abs=1e-6
    )

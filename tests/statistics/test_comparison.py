"""Differences between two runs, against their literal definition."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import distfair
from distfair.cells import BASELINE, Cell
from distfair.statistics import shared_users
from distfair.statistics.significance import corrected_table, holm
from distfair.statistics.summary import long_table
from tests.gate.simulated import write_run


def pair(seed, first, second, noise=0.05, **changes):
    """Two runs of these users, and their values. A user's class is drawn afresh for each run."""
    rng = np.random.default_rng(seed)
    levels = rng.beta(1.2, 2.8, max(first[-1], second[-1]) + 1)
    frames = [
        pl.DataFrame({"user": users, "size": rng.integers(1, 4, len(users))}).with_columns(
            ndcg=(levels[users] + rng.normal(0, noise, len(users))).astype("f").astype(float)
        )
        for users in (first, second)
    ]
    runs = [
        write_run(rows["user"].to_numpy(), rows["ndcg"].to_numpy(), sizes=rows["size"].to_numpy(), **changes)
        for rows in frames
    ]
    return runs, frames


def difference(runs, segment="all"):
    return distfair.compare(*runs).comparison.differences(["ndcg"]).filter(segment=segment).row(0, named=True)


@pytest.mark.parametrize("segment", ["all", "sparse"])
@pytest.mark.parametrize("first_of_new", [0, 150, 400])
def test_a_difference_is_over_all_users_and_shared_ones_sharpen_it(first_of_new, segment):
    runs, frames = pair(0, np.arange(400), first_of_new + np.arange(330))
    before, after = (rows if segment == "all" else rows.filter(size=1) for rows in frames)
    both = before.join(after, on="user")
    covariance = np.cov(both["ndcg"], both["ndcg_right"])[0, 1] if len(both) else 0
    variance = sum(rows["ndcg"].var() / len(rows) for rows in (before, after))
    variance -= 2 * len(both) * covariance / (len(before) * len(after))
    row = difference(runs, segment)
    assert (row["n_before"], row["n"]) == (len(before), len(after))
    assert row["change"] == pytest.approx(after["ndcg"].mean() / before["ndcg"].mean() - 1)
    assert row["variance"] == pytest.approx(variance)


def test_it_is_the_paired_test_with_all_users_shared_and_welchs_with_none():
    for second, test in [
        (np.arange(200), stats.ttest_rel),
        (np.arange(200, 250), lambda *values, **options: stats.ttest_ind(*values, equal_var=False, **options)),
    ]:
        runs, (before, after) = pair(1, np.arange(200), second)
        assert difference(runs)["p_worse"] == pytest.approx(
            test(after["ndcg"], before["ndcg"], alternative="less").pvalue
        )


@pytest.mark.parametrize("limit", ["the comparison's", "keep_users"])
def test_a_bounded_sample_gives_nearly_the_variance_of_all_users(limit, monkeypatch):
    """A tenth of each run's users are its own, spread through the runs' common order."""
    users = np.arange(40_000)
    first, second = users[users % 11 != 0], users[users % 13 != 0]
    exact = difference(pair(2, first, second)[0])
    if limit != "keep_users":
        monkeypatch.setattr(shared_users, "MOST_USERS", 3000)
    comparison = distfair.compare(*pair(2, first, second, kept=3000 if limit == "keep_users" else None)[0]).comparison
    sampled = comparison.differences(["ndcg"]).row(0, named=True)
    assert [sample.shards for sample in comparison.shared_users.samples] == [1, 1]
    assert sampled["change"] == exact["change"]
    assert 0.9 < sampled["variance"] / exact["variance"] < 1.2


@pytest.mark.parametrize("kept", [0, 40])
def test_a_sample_that_misses_the_few_users_who_moved_does_not_make_them_significant(kept):
    users = np.arange(5000)
    values = (users % 10 == 0).astype(float)
    runs = [write_run(users, each, kept=kept) for each in (values, np.where(users == 4000, 0, values))]
    assert difference(runs)["p_worse"] > 0.1


def test_holms_correction():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03, 0.5])), [0.09, np.nan, 0.04, 0.09, 0.5])


def test_many_settings_do_not_drown_the_first_question_and_the_table_stays_within_its_error():
    cells = [BASELINE, *(Cell(reranker="far", strength=step) for step in range(1, 50))]
    rng, shape = np.random.default_rng(0), (2, 5, len(cells))

    def corrected(p):
        return corrected_table(long_table(cells, ["all", "sparse"], ["ndcg", *"abcd"], {"p": p}), "ndcg")["p"]

    assert corrected(np.full(shape, 0.01))[0] == pytest.approx(0.02)
    false_findings = sum(corrected(rng.random(shape)).min() < 0.05 for _ in range(300))
    assert false_findings <= stats.binom.ppf(0.99, 300, 0.05)

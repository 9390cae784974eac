"""Logs of served lists."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import distfair
from distfair.job.load import load_cell
from distfair.runs.run import is_cell
from tests.support.project import assert_refused


def log_of(rng, users=120, tilt=0.0):
    """Users have uneven numbers of lists, of uneven lengths. `tilt` favours the first items."""
    rows = []
    for user in range(users):
        for visit in range(1 + rng.geometric(0.3)):
            items = np.argsort(rng.gumbel(size=40) - tilt * np.arange(40))[::-1][: rng.integers(1, 9)]
            rows += [
                (user, f"r{user}-{visit}", at + 1, item, item == user % 40) for at, item in enumerate(items.tolist())
            ]
    return pl.DataFrame(rows, ["user", "request", "position", "item", "clicked"], orient="row")


BRANDS = pl.DataFrame({"item": range(40), "brand": [f"b{item // 5}" for item in range(40)]}).with_columns(
    tier=pl.when(pl.col("item") < 10).then(pl.lit("large")).otherwise(pl.lit("small"))
)


def test_auditing_recommended_lists_gives_that_cells_figures(project, cli):
    data = {"interactions": None, "history": project.history, "truth": project.truth}
    job, cell = project.job(data=data), "gaussian:2,far:1"
    measured = distfair.run(
        job | {"sweep": {"noise": [{"kind": "gaussian", "scale": 2}], "rerank": [{"kind": "far", "lambda": 1}]}}
    )
    distfair.recommend(job, cell).write_parquet("served.parquet")
    for name in ("history", "truth"):
        data[name].write_csv(f"{name}.csv")
    tables = ["--truth", "truth.csv", "--history", "history.csv", "--providers", project.data["providers"]]
    result = cli("audit", "served.parquet", *tables, "--users", project.data["users"], "--out", "audit", "--no-track")
    assert result.returncode == 0, result.stderr

    audit, chosen, key = distfair.open_run("audit"), is_cell(load_cell(cell)), ["segment", "metric"]
    both = audit.summary.join(measured.summary.filter(chosen), on=key)
    assert {"ndcg", "apcr", "provider_gini", "catalog_coverage", "popularity"} <= set(both["metric"])
    assert len(both) == len(audit.summary)
    np.testing.assert_allclose(both["mean"], both["mean_right"], atol=1e-6)
    columns = ["provider", "slots", "exposure"]
    assert_frame_equal(audit.providers.select(columns), measured.providers.filter(chosen).select(columns))


def test_accuracy_by_a_logs_own_clicks_is_not_passed_off_as_any_other(cli):
    log, truth = log_of(np.random.default_rng(0)), pl.DataFrame({"user": range(120), "item": 3})
    distfair.audit(log, out="clicks", track=False)
    distfair.audit(log.drop("clicked"), truth=truth, out="truth", track=False)
    assert ["own clicks" in " ".join(cli("report", run).stdout.split()) for run in ("clicks", "truth")] == [True, False]
    assert "not comparable" in cli("compare", "truth", "clicks").stdout
    assert "not comparable" not in cli("compare", "clicks", "clicks").stdout


def test_uneven_lists_are_each_users_rounds_and_clicks_are_truth():
    log = log_of(np.random.default_rng(0))
    shuffled = pl.concat([log, log[:7]]).sample(fraction=1, shuffle=True, seed=0)
    audit = distfair.audit(shuffled, providers={"path": BRANDS, "groups": ["tier"]}, track=False)
    assert audit.record.data.lists == log["request"].n_unique()
    assert audit.record.data.accounts[0].dropped == {"repeating an item within a list": 7}

    rows = log.join(BRANDS, on="item").with_columns(gain=pl.col("clicked") / (pl.col("position") + 1).log(2))
    lists = rows.group_by("user", "request").agg(ndcg=pl.sum("gain"), providers_per_list=pl.n_unique("brand"))
    expected = lists.group_by(pl.col("user").cast(pl.String)).agg(pl.mean("ndcg", "providers_per_list"))
    expected = expected.with_columns(pl.col("ndcg").replace(0, None))  # No click is no truth.
    assert_frame_equal(audit.users.select(expected.columns), expected, check_row_order=False, check_dtypes=False)
    assert dict(audit.providers.select("provider", "slots").rows()) == dict(rows["brand"].value_counts().rows())
    assert audit.groups["group"].to_list() == ["tier=large", "tier=small", "no provider"]

    by_time = log.with_columns(request=1.8e9 + pl.col("request").str.split("-").list.last().cast(int)).rename(
        {"request": "timestamp"}
    )
    assert distfair.audit(by_time, providers=BRANDS, track=False).users.equals(audit.users)


def test_two_audits_can_be_compared_and_gated(cli):
    for name, seed, tilt in [("before", 0, 0), ("same", 1, 0), ("narrow", 2, 0.5)]:
        distfair.audit(log_of(np.random.default_rng(seed), 300, tilt), providers=BRANDS, out=name, track=False)
    Path("gate.yaml").write_text("rules: [{metric: apcr, worse_by: 0.05}]")
    codes = [cli("compare", "before", name, "--gate", "gate.yaml").returncode for name in ("same", "narrow")]
    assert codes == [0, 1]


def test_a_log_given_as_interactions_is_sent_to_audit(cli):
    log_of(np.random.default_rng(0)).write_csv("served.csv")
    assert_refused(cli("run", "served.csv"), "distfair audit")
    assert cli("audit", "served.csv", "--no-track").returncode == 0


def test_lists_for_a_sample_of_users_make_the_caller_choose():
    scores = pl.DataFrame({"user": [1, 1, 2, 2], "item": [7, 8, 7, 8], "score": [2, 1, 2, 1]})
    truth = pl.DataFrame({"user": range(1, 13), "item": 7})
    with pytest.raises(distfair.InputError, match=r'nothing for 10 of the 12 users.*unlisted="skip".*unlisted="miss"'):
        distfair.evaluate(scores, truth=truth)
    means = [
        distfair.evaluate(scores, truth=truth, unlisted=word).summary.filter(metric="ndcg")["mean"].item()
        for word in ("skip", "miss")
    ]
    assert means == pytest.approx([1, 1 / 6])
    with pytest.raises(distfair.InputError, match=r"data\.unlisted to skip"):
        distfair.run({"data": {"truth": truth}, "model": {"scores": scores}}, track=False)


def test_without_truth_groups_are_set_against_the_catalogue():
    log = pl.DataFrame({"user": [1, 1, 2, 2], "item": ["a", "b", "b", "a"], "position": [1, 2, 1, 2]})
    brands = pl.DataFrame({"item": list("abcd"), "brand": list("xxyz"), "tier": ["large", "large", "small", "small"]})
    audit = distfair.audit(log, providers={"path": brands, "groups": ["tier"]}, track=False)
    assert "providers with tier=small, who have 50.0% of the items" in " ".join(repr(audit).split())

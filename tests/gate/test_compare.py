import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.cells import BASELINE, CELL_COLUMNS
from distfair.runs.run import is_cell
from tests.support.project import assert_refused


@pytest.fixture(scope="module")
def worse(project, tmp_path_factory):
    """A barely trained model, for fewer users."""
    folder = tmp_path_factory.mktemp("worse")
    model = {"epochs": 1, "hidden": 8, "latent": 4}
    return distfair.run(project.job(model=model, evaluate={"users": 150}, runs=str(folder)))


def test_differences_are_over_all_of_each_runs_users(finished, worse):
    before, after = (run.users.filter(is_cell(BASELINE), region="north") for run in (finished, worse))
    rows = distfair.compare(finished, worse).differences.filter(is_cell(BASELINE), segment="region=north")
    for metric, sign in [("ndcg", -1), ("unfairness", 1)]:
        expected = len(before), len(after), sign * (after[metric].mean() / before[metric].mean() - 1)
        assert rows.filter(metric=metric).select("n_before", "n", "worsening").row(0) == pytest.approx(
            expected, rel=1e-5
        )


def test_several_runs_give_the_table_of_models(project, finished, worse, cli):
    """Popularity turns scores into relevance in another way than Mult-VAE does."""
    popular = distfair.run(project.job(model={"kind": "popularity"}, sweep={}), out="popular")
    table = distfair.compare(finished, worse, popular).table
    figures = ["mean", "change", "change_low", "change_high", "p"]
    assert table.columns == ["model", *CELL_COLUMNS, "segment", "metric", *figures]
    rows = {(row["model"], row["metric"]): row for row in table.filter(is_cell(BASELINE), segment="all").to_dicts()}
    first, other = rows["finished", "ndcg"], rows["popular", "ndcg"]
    assert first["change"] is None and other["change"] == pytest.approx(other["mean"] / first["mean"] - 1)
    assert other["change_low"] < other["change"] < other["change_high"] < 0 and other["p"] < 0.05
    assert rows["popular", "unfairness"]["mean"] and rows["popular", "unfairness"]["change"] is None

    folders = finished.folder, worse.folder, "popular"
    assert f"{other['change']:+.1%}*" in cli("compare", *folders).stdout
    assert len(json.loads(cli("compare", *folders, "--format", "json").stdout)["comparison"]) == len(table)
    Path("gate.yaml").write_text("rules: [{metric: ndcg, worse_by: 0.02}]")
    assert_refused(cli("compare", *folders, "--gate", "gate.yaml"), "two runs")
    assert_refused(cli("compare", finished.folder, "popular", "--gate", "gate.yaml"), "relevance")
    assert_refused(cli("compare", finished.folder), "at least two")


def test_two_audits_are_compared_and_gated_whatever_their_lists_number_and_length():
    def audit(name, lists, length, click_rate):
        rng = np.random.default_rng(0)
        user, request, position = np.indices((400, lists, length)).reshape(3, -1)
        served = pl.DataFrame({"user": user, "request": user * lists + request, "position": position + 1})
        served = served.with_columns(item=(user + position) % 50).filter(pl.col("request") % 7 > 0)
        hit = (np.arange(400) + np.where(rng.random(400) < click_rate, 0, 25)) % 50
        return distfair.audit(served, truth=pl.DataFrame({"user": range(400), "item": hit}), out=name, track=False)

    first, same, poor = audit("first", 3, 5, 0.6), audit("same", 4, 6, 0.6), audit("poorer", 2, 4, 0.3)
    gate = {"rules": [{"metric": "ndcg", "worse_by": 0.02}]}
    healthy, broken = (distfair.compare(first, each, gate=gate).verdict for each in (same, poor))
    assert healthy.failures == [] and "had 5 items, and now has 6" in " ".join(healthy.lines())
    assert broken.lines()[0].startswith("FAILED: ndcg")


def test_the_command_exits_with_1_only_when_a_gate_fails(finished, worse, cli):
    Path("gate.yaml").write_text("rules: [{metric: ndcg, worse_by: 0.02}, {metric: item_gini, worse_by: 0.02}]")
    plain, failed = (
        cli("compare", finished.folder, worse.folder),
        cli("compare", finished.folder, worse.folder, "--gate", "gate.yaml"),
    )
    assert (plain.returncode, failed.returncode) == (0, 1)
    for words in ("sparse", "The largest significant changes", "Providers whose share", "FAILED"):
        assert words in failed.stdout
    assert cli("compare", worse.folder, finished.folder, "--gate", "gate.yaml").returncode == 0
    assert "No change is significant" in cli("compare", finished.folder, finished.folder, "--gate", "gate.yaml").stdout

    content = json.loads(
        cli("compare", finished.folder, worse.folder, "--gate", "gate.yaml", "--format", "json").stdout
    )
    assert any(failure.startswith("item_gini") for failure in content["gate"]["failures"])
    assert sum(row["after"] for row in content["providers"]) == pytest.approx(1)
    assert "| ndcg |" in cli("compare", finished.folder, worse.folder, "--format", "markdown").stdout


def test_runs_with_other_definitions_are_refused(project, finished, cli):
    other = distfair.run(project.job(evaluate={"k": 6}, sweep={}))
    assert_refused(cli("compare", finished.folder, other.folder), "k 5, not 6")
    job = project.job_file(
        evaluate={"k": 7}, gate={"baseline": str(finished.folder), "rules": [{"metric": "ndcg", "min": 0}]}
    )
    assert_refused(cli("run", job, "--out", "refused"), "k 5, not 7")


def test_auto_grids_pair_across_runs(project):
    sweep = {"rerank": [{"kind": "far", "lambda": "auto"}]}
    fewer = project.frames["interactions"].filter(pl.int_range(pl.len()) % 10 > 0)
    one, other = (
        distfair.run(project.job(sweep=sweep, data={"interactions": rows}))
        for rows in (project.frames["interactions"], fewer)
    )
    assert len(distfair.compare(one, other).comparison.cells) >= 0.8 * len(other.record.cells) > 10

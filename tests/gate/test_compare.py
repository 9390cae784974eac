import json
from pathlib import Path

import polars as pl
import pytest
from scipy import stats

import distfair
from distfair.cells import BASELINE
from distfair.runs.run import is_cell
from tests.support.project import assert_refused


@pytest.fixture(scope="module")
def worse(project, tmp_path_factory):
    """A barely trained model, for fewer users."""
    folder = tmp_path_factory.mktemp("worse")
    model = {"epochs": 1, "hidden": 8, "latent": 4}
    return distfair.run(project.job(model=model, evaluate={"users": 150}, runs=str(folder)))


def test_differences_are_paired_over_the_users_that_both_runs_have(finished, worse):
    both = (
        finished.users.filter(is_cell(BASELINE))
        .join(worse.users.filter(is_cell(BASELINE)), on="user")
        .filter(region="north")
    )
    comparison = distfair.compare(finished, worse).comparison
    for metric, sign, side in [("ndcg", -1, "less"), ("unfairness", 1, "greater")]:
        [row] = comparison.differences([metric]).filter(is_cell(BASELINE), segment="region=north").to_dicts()
        before, after = both[metric], both[f"{metric}_right"]
        assert (row["n"], row["worsening"]) == pytest.approx(
            (len(both), sign * (after.mean() / before.mean() - 1)), rel=1e-5
        )
        assert row["p_worse"] == pytest.approx(stats.ttest_rel(after, before, alternative=side).pvalue, rel=1e-3)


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

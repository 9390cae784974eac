"""The commands of the first minutes."""

from pathlib import Path

import polars as pl
import pytest

from tests.support.project import assert_refused


def test_a_dry_run_estimates_and_writes_nothing(project, cli, tmp_path):
    result = cli("run", project.job_file(model={}), "--dry-run")
    assert "12 rounds × 18 cells" in result.stdout and "core-seconds" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


@pytest.mark.parametrize("column", ["rating", "score"])
def test_init_writes_a_job_that_runs(project, cli, tmp_path, column):
    project.frames["interactions"].with_columns((pl.int_range(pl.len()) % 5).alias(column)).write_csv("my: data #1.csv")
    assert (
        cli("init", "my: data #1.csv", "--providers", project.data["providers"], "--out", "jobs/first.yaml").returncode
        == 0
    )
    result = cli("run", "jobs/first.yaml", "--dry-run")
    assert ("scores, from" if column == "score" else "mult-vae") in result.stdout
    if column == "score":
        assert_refused(cli("run", "my: data #1.csv"), "scores or users' ratings", "distfair init")
        assert cli("run", "my: data #1.csv", "--set", "data.columns.rating=score", "--dry-run").returncode == 0
    assert "exists already" in cli("init", "my: data #1.csv", "--out", "jobs/first.yaml").stderr


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        (["position", "request", "clicked"], "served"),
        (["position", "request"], "served"),
        (["position", "timestamp"], "served"),
        (["position"], "scores"),
        (["position", "score", "clicked"], "scores"),
    ],
)
def test_init_tells_a_log_from_a_ranking_and_counts_all_of_its_rows(cli, columns, key):
    rows = [
        (user, user + at, at + 1, f"r{user}", user == at, 1_800_000_000, -at) for user in range(30) for at in (0, 1)
    ]
    names = ["user", "item", "position", "request", "clicked", "timestamp", "score"]
    pl.DataFrame(rows, names, orient="row").select("user", "item", *columns).write_csv("table.csv")
    assert "60 rows, 30 users, 31 items" in cli("init", "table.csv").stdout
    assert f'{key}: "table.csv"' in Path("table.yaml").read_text()
    assert cli("run", "table.yaml", "--dry-run").returncode == 0

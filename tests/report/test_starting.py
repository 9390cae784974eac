"""The commands of the first minutes."""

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

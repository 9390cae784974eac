"""Models and run folders that a release saved must open, whole, for ever."""

import json
import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import distfair
from distfair.runs.record import FORMAT
from distfair.storage.digests import file_digest
from tests.support.project import REPOSITORY, assert_refused


@pytest.fixture(params=range(1, FORMAT + 1))
def saved(request):
    return Path(shutil.copytree(REPOSITORY / f"tests/fixtures/format-{request.param}", "saved"))


def test_the_run_folder_opens_whole(saved, cli):
    run = distfair.open_run(saved / "run")
    assert all(file_digest(run.folder, name) == digest for name, digest in run.record.files.items())
    assert len(run.users) == 60 * len(run.record.cells)
    for name in run.record.files:
        assert name.startswith("users/") or len(getattr(run, name.removesuffix(".parquet")))
    assert cli("report", saved / "run").returncode == 0 and (saved / "run/report.html").exists()
    assert cli("compare", saved / "run", saved / "run", "--gate", saved / "job.yaml").returncode == 0


def test_the_model_still_gives_the_saved_results(saved):
    again, earlier = (
        distfair.run(saved / "job.yaml", out="again", set={"data.users.min_size": 1}),
        distfair.open_run(saved / "run"),
    )
    # Classes now come from the history alone.
    columns = earlier.users.drop("class").columns
    assert_frame_equal(again.users.select(columns), earlier.users.select(columns), abs_tol=1e-5)


def test_a_later_format_is_refused(saved, cli):
    (saved / "run/run.json").write_text(json.dumps({"format": FORMAT + 1}))
    assert_refused(cli("report", saved / "run"), "Upgrade")

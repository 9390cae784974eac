"""Whatever stops a run, the same command finishes it with the same bits."""

import json
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest

import distfair
from tests.support.processes import environment, loopback_only, start, wait_until
from tests.support.project import assert_refused, assert_same_results

SLOWED = {"evaluate": {"metrics": ["tests.support.faulty"]}, "cluster": {"shard_users": 4}}


@pytest.fixture(scope="module")
def calm(project, tmp_path_factory):
    return distfair.run(project.job(**SLOWED), out=tmp_path_factory.mktemp("calm")).folder.location


def shards():
    return {path: path.stat().st_mtime_ns for path in Path("run").glob("users/*.parquet")}


def started(job, workers=0):
    """A slowed run that has just written a shard."""
    Path("slow").touch()
    before, process = shards(), start("run", job, "--out", "run", "--workers", workers, FAULTS=str(Path.cwd()))
    wait_until(lambda: shards() != before or process.poll() is not None)
    return process


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal(project, calm, cli, stop):
    job = project.job_file(**SLOWED)
    process = started(job)
    assert_refused(cli("run", job, "--out", "run"), "another run")
    process.send_signal(stop)
    assert "resume" in process.communicate()[1] and process.returncode == 3
    assert_refused(cli("report", "run"), "not finished")
    assert "Resuming" in cli("run", job, "--out", "run").stderr
    assert_same_results("run", calm)


@pytest.mark.parametrize(("kills", "workers"), [(3, 0), pytest.param(20, 2, marks=pytest.mark.slow)])
def test_kills_at_random_moments(project, calm, cli, kills, workers):
    job, moments = project.job_file(**SLOWED), random.Random(0)
    for _ in range(kills):
        if moments.random() < 0.3 and shards():  # While it starts up again.
            process = start("run", job, "--out", "run", "--workers", workers, FAULTS=str(Path.cwd()))
            time.sleep(moments.uniform(1, 6))
        else:
            process = started(job, workers)
            time.sleep(moments.uniform(0, 0.3))
        process.kill()
        process.communicate()
        assert json.loads(Path("run/run.json").read_text())["status"] == "running"
    assert cli("run", job, "--out", "run").returncode == 0
    assert_same_results("run", calm)
    assert not list(Path("run").rglob("*.unfinished"))


def test_a_full_disk(project, calm):
    Path("disk").mkdir()
    command = f"distfair run {project.job_file(**SLOWED)} --out disk/run"
    script = f"""mount -t tmpfs -o size=200k none disk
        {command} || echo "exit $?"
        mount -o remount,size=50m disk
        {command} && cp -r disk/run run"""
    result = subprocess.run(loopback_only(script), env=environment(), capture_output=True, text=True)
    assert "exit 3" in result.stdout and "No space left" in result.stderr and "Traceback" not in result.stderr
    assert_same_results("run", calm)


@pytest.mark.parametrize("name", ["users/0000002.parquet", "summary.parquet"])
def test_a_damaged_file_is_made_again(project, finished, name):
    file = Path(shutil.copytree(finished.folder.location, "run"), name)
    file.write_bytes(file.read_bytes()[:100])
    distfair.run(project.job(evaluate={"optimum_users": 8}), out="run")
    assert_same_results("run", finished.folder.location)


def test_another_jobs_folder_is_refused_and_left_alone(project, finished):
    shutil.copytree(finished.folder.location, "run")
    fewer = project.frames["interactions"].filter(pl.col("item") != "i3")
    for changes, cause in [
        ({"seed": 1}, "seed"),
        ({"sweep": {}}, "sweep"),
        ({"data": {"interactions": fewer}}, "data"),
        ({"model": {"kind": "mult-vae", "epochs": 1, "hidden": 8}}, "model"),
    ]:
        with pytest.raises(distfair.InputError, match=f"other.* {cause}"):
            distfair.run(project.job(evaluate={"optimum_users": 8}, **changes), out="run")
    assert_same_results("run", finished.folder.location)
    with pytest.raises(distfair.InputError, match="not a run's"):
        distfair.run(project.job(), out=project.folder)

"""Whatever is killed, and wherever the files are, a run ends with the same bits."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import distfair
from distfair.execution.session import Session
from distfair.storage.folder import Folder
from tests.cluster.nodes import add_node, ray_cluster
from tests.cluster.sabotage import kill_node, kill_process, map_saving_twice, map_with_faults
from tests.support.processes import environment, free_port, loopback_only
from tests.support.project import assert_same_results

READING, PREPARING, EVALUATING = "Reading", "Preparing", "Evaluating"
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def on_disk(monkeypatch):
    monkeypatch.setenv("DISTFAIR_PREPARE_ON_DISK", "1")


@pytest.fixture
def place(request, bucket, tmp_path):
    """For the runs folder, with its prepared data, and for the run."""
    return bucket / tmp_path.name if request.param == "s3" else Folder(tmp_path)


@pytest.fixture(scope="module")
def head(bucket):
    with ray_cluster(workers=0) as cluster:
        yield cluster


@pytest.fixture
def cluster(head):
    yield head
    for node in list(head.worker_nodes):
        head.remove_node(node)


def job_at(place, project, **cluster):
    return project.job(evaluate={"optimum_users": 8}, cluster=cluster, runs=place.absolute)


def run_at(place, project, **cluster):
    return distfair.run(job_at(place, project, **cluster), out=(place / "run").absolute)


def assert_unharmed(place, finished):
    assert_same_results((place / "run").absolute, finished.folder.location)
    names = [*(place / "run").names(), *(place / "run").names("users")]
    assert [name for name in names if name.startswith(".") and name != ".lock"] == []


@pytest.mark.parametrize(
    ("place", "faults"),
    [
        ("disk", {READING: kill_process, EVALUATING: kill_node}),
        ("s3", {PREPARING: kill_node, EVALUATING: kill_process}),
        pytest.param("disk", {READING: kill_node, PREPARING: kill_process, EVALUATING: kill_process}, marks=slow),
        pytest.param("s3", {READING: kill_process, PREPARING: kill_process, EVALUATING: kill_node}, marks=slow),
    ],
    indirect=["place"],
)
def test_killed_workers_and_nodes(cluster, project, finished, place, faults, monkeypatch, capsys):
    for _ in range(2):
        add_node(cluster)
    monkeypatch.setattr(Session, "map", map_with_faults(faults))
    result = run_at(place, project, address=cluster.address, workers="auto")
    assert len(list(Path().glob("struck-*"))) == len(faults)
    assert "Ray CPU actor" in result.record.hardware and "through the driver" not in capsys.readouterr().err
    assert_unharmed(place, finished)


@pytest.mark.parametrize("place", ["s3"], indirect=True)
def test_a_cluster_that_cannot_reach_the_storage(cluster, project, finished, place, capsys):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
        add_node(cluster)
    run_at(place, project, address=cluster.address, workers="auto")
    assert capsys.readouterr().err.count("through the driver") == 1
    assert_unharmed(place, finished)


@pytest.mark.parametrize(
    ("place", "label"),
    [
        ("disk", PREPARING),
        ("s3", READING),
        pytest.param("disk", READING, marks=slow),
        pytest.param("s3", PREPARING, marks=slow),
        pytest.param("s3", EVALUATING, marks=slow),
    ],
    indirect=["place"],
)
def test_a_killed_driver(project, finished, place, label):
    script = f"""
import distfair
from tests.cluster.sabotage import kill_process, map_with_faults
distfair.Session.map = map_with_faults({{{label!r}: kill_process}})
distfair.run({job_at(place, project)!r}, out={(place / "run").absolute!r})
"""
    # Its janitor shares its stderr, so this also waits for that.
    killed = subprocess.run([sys.executable, "-c", script], env=environment(), capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not list(Path().glob("prepared/scratch*"))
    run_at(place, project)
    assert_unharmed(place, finished)


@pytest.mark.parametrize("place", ["disk", "s3"], indirect=True)
def test_two_copies_of_every_task(project, finished, place, monkeypatch):
    monkeypatch.setattr(Session, "map", map_saving_twice)
    run_at(place, project)
    assert_unharmed(place, finished)


def test_ray_job_submit(project, finished):
    job = project.job_file(evaluate={"optimum_users": 8}, cluster={"workers": "auto"})
    # `ray start` runs the dashboard, which must have no network to talk to.
    script = f"""mount -t tmpfs none /mnt; export TMPDIR=/mnt
        ray start --head --num-cpus 1 --object-store-memory 200000000 --temp-dir /mnt --disable-usage-stats
        ray job submit --address http://127.0.0.1:8265 -- distfair run {job} --out {Path.cwd()}/run"""
    settings = environment(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="0" * 64, RAY_TMPDIR="/mnt"
    )
    result = subprocess.run(loopback_only(script), env=settings, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "1 Ray CPU actor" in json.loads(Path("run/run.json").read_text())["hardware"]
    assert_same_results("run", finished.folder.location)

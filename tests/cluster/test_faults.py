"""Real Ray clusters of several nodes, on this machine."""

import json
import logging
import subprocess
import threading
from pathlib import Path

import psutil
import pytest
from distfair.execution.embedded import private_settings

import distfair
from tests.support.processes import environment, free_port, loopback_only, wait_until
from tests.support.project import REPOSITORY, assert_same_results

FAULTY = {"metrics": ["tests.support.faulty"]}
NODE = {"object_store_memory": 2**27}


@pytest.fixture(scope="module")
def cues(tmp_path_factory):
    return tmp_path_factory.mktemp("cues")


@pytest.fixture(scope="module")
def calm(project, tmp_path_factory):
    return distfair.run(project.job(evaluate=FAULTY, cluster={"shard_users": 4}), out=tmp_path_factory.mktemp("calm"))


@pytest.fixture(scope="module")
def head(cues):
    with private_settings(), pytest.MonkeyPatch.context() as patch:
        from ray.cluster_utils import Cluster

        patch.setenv("FAULTS", str(cues))
        patch.setenv("PYTHONPATH", str(REPOSITORY))
        # Ray would take half a minute to notice a dead node.
        quick = {
            "health_check_period_ms": 1000,
            "health_check_initial_delay_ms": 0,
            "health_check_failure_threshold": 4,
        }
        cluster = Cluster(
            True, head_node_args={"num_cpus": 0, "include_dashboard": False, "_system_config": quick, **NODE}
        )
        yield cluster
        cluster.shutdown()


@pytest.fixture
def cluster(head, cues):
    yield head
    for node in list(head.worker_nodes):
        head.remove_node(node)
    for cue in cues.iterdir():
        cue.unlink()


def run_on(cluster, project, **settings):
    settings = {"address": cluster.address, "workers": "auto", "shard_users": 4} | settings
    return distfair.run(project.job(evaluate=FAULTY, cluster=settings), out="run")


def actors():
    return [each for each in psutil.Process().children(recursive=True) if each.name().startswith("ray::ShardActor")]


def shards_done():
    return len(list(Path("run").glob("users/*.parquet")))


def test_an_actor_killed_a_node_removed_and_a_node_added_change_no_bit(cluster, project, calm, cues):
    first, second = cluster.add_node(num_cpus=1, **NODE), cluster.add_node(num_cpus=1, **NODE)
    (cues / "slow").touch()
    reached, added = [], threading.Event()

    def disturb():
        wait_until(lambda: shards_done() >= 2)
        actors()[0].kill()
        wait_until(lambda: shards_done() >= 8)
        cluster.remove_node(first, allow_graceful=False)
        reached.append(shards_done())
        added.wait(60)
        cluster.remove_node(second, allow_graceful=False)  # Only the new node can finish the run.
        reached.append(shards_done())

    # A node dies with the thread that started it, so the run is the one that goes to another thread.
    threads = [threading.Thread(target=disturb), threading.Thread(target=run_on, args=(cluster, project))]
    for thread in threads:
        thread.start()
    wait_until(lambda: reached)
    cluster.add_node(num_cpus=1, wait=False, **NODE)
    added.set()
    for thread in threads:
        thread.join()
    assert 8 <= reached[0] <= reached[1] < shards_done()
    assert_same_results("run", calm.folder.location)


def test_a_stuck_worker_does_not_hold_up_the_end(cluster, project, calm, cues):
    cluster.add_node(num_cpus=2, **NODE)
    (cues / "hang").touch()
    run_on(cluster, project)
    assert (cues / "hung").exists()
    assert_same_results("run", calm.folder.location)


@pytest.mark.parametrize(("cue", "cause"), [("raise", "ZeroDivisionError: on cue"), ("crash", "ActorDiedError")])
def test_a_shard_that_keeps_failing_stops_the_run(cluster, project, cues, cue, cause):
    cluster.add_node(num_cpus=1, **NODE)
    (cues / cue).touch()
    with pytest.raises(distfair.RunError, match=rf"shard \d+ \(\d+ users: u\d+, .*keeps failing: {cause}"):
        run_on(cluster, project, shard_users=1000)
    assert json.loads(Path("run/run.json").read_text())["status"] == "failed"


def test_workers_that_cannot_come_are_not_awaited_for_ever(cluster, project):
    with pytest.raises(distfair.RunError, match="no worker got a GPU within 1 s"):
        run_on(cluster, project, device="cuda", wait_seconds=1)
    with pytest.raises(distfair.RunError, match="no Ray answers"):
        run_on(cluster, project, address=f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("settings", "shares"), [({}, [1]), ({"workers": 2}, [0.5, 0.5]), ({"gpus_per_worker": 0.4}, [0.4, 0.4])]
)
def test_workers_are_placed_on_logical_gpus(cluster, project, settings, shares):
    import ray

    cluster.add_node(num_cpus=4, num_gpus=1, **NODE)
    ray.init(cluster.address, log_to_driver=False, logging_level=logging.CRITICAL)
    try:
        earlier = set(ray._private.state.actors())
        result = run_on(cluster, project, device="auto", shard_users=100, **settings)
        assert ray.is_initialized(), "a caller's own Ray stays up"
        table = ray._private.state.state._connect_and_get_accessor().get_actor_table(None, None)
    finally:
        ray.shutdown()
    made = [ray.core.generated.gcs_pb2.ActorTableData.FromString(row) for row in table]
    assert [actor.required_resources["GPU"] for actor in made if actor.actor_id.hex() not in earlier] == shares
    assert "GPU actor" in result.record.hardware


def test_ray_job_submit(project, finished):
    job = project.job_file(evaluate={"optimum_users": 8}, cluster={"workers": "auto"})
    # `ray start` runs the dashboard, which must have no network to talk to.
    script = f"""mount -t tmpfs none /mnt
        ray start --head --num-cpus 1 --object-store-memory 200000000 --temp-dir /mnt --disable-usage-stats
        ray job submit --address http://127.0.0.1:8265 -- distfair run {job} --out {Path.cwd()}/run"""
    settings = environment(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="0" * 64, RAY_TMPDIR="/mnt"
    )
    result = subprocess.run(loopback_only(script), env=settings, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "1 Ray CPU actor" in json.loads(Path("run/run.json").read_text())["hardware"]
    assert_same_results("run", finished.folder.location)

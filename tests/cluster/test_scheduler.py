"""Every task counts exactly once on a cluster of two nodes, whatever happens to its workers."""

import logging
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from distfair import RunError
from distfair.compute import hardware
from distfair.execution.on_ray import scheduler
from distfair.execution.on_ray.pool import NODE_LIST_SECONDS
from distfair.execution.session import Session, session_for
from distfair.job.cluster import Cluster
from distfair.storage.folder import Folder
from tests.cluster.nodes import add_node, ray_cluster
from tests.cluster.stages import (
    Copying,
    Counting,
    assert_each_counted_once,
    process_id,
    results_of,
    stall_in_next_write,
)
from tests.support.processes import free_port, wait_until

# Far beyond what any of these takes, and far short of the ten minutes for which a task hangs.
BOUND_SECONDS = 60


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The nodes' working folder."""
    return tmp_path_factory.mktemp("nodes")


@pytest.fixture(scope="module")
def cluster(bucket, home):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        with ray_cluster(workers=2) as cluster:
            yield cluster


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(scheduler, "LEAST_SLOW_SECONDS", 1)


def mapped(session, stage, tasks):
    results = []
    thread = threading.Thread(target=lambda: results.extend(session.map(stage, tasks)), daemon=True)
    thread.start()
    thread.join(BOUND_SECONDS)
    assert not thread.is_alive(), "the map is held up"
    return results


class TestWithWarmWorkers:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def warm(cls, cluster):
        with Session(address=cluster.address):
            yield

    @pytest.fixture
    def session(self):
        with session_for(Cluster()) as session:
            yield session

    def test_workers_load_and_save_for_themselves(self, session, bucket):
        for folder in (Folder("."), bucket):
            assert copy_files(session, folder / "in", folder / "out") == (False, False)

    @pytest.mark.parametrize("seconds", [1, 600])
    def test_a_worker_that_is_late_to_check_the_storage_leaves_nothing_there(self, session, seconds):
        wait_for_two_workers(session)
        results_of(session, partial(stall_in_next_write, seconds))
        began = time.monotonic()
        copy_files(session, Folder("in"), Folder("out"))
        assert time.monotonic() - began < BOUND_SECONDS

    @pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
    def test_the_same_path_on_another_node_is_not_the_same_folder(self, session, home, capsys):
        elsewhere = Folder("/proc/self/cwd")  # The driver's working folder is not the nodes'.
        for name in "ab":
            Folder(home / "in").write(name, b"stale!")
        assert copy_files(session, elsewhere / "in", Folder("shared")) == (True, False)
        assert copy_files(session, Folder("shared"), elsewhere / "in") == (False, True)
        assert Folder(home / "in").read("a") == b"stale!"
        assert capsys.readouterr().err.count("pass through the driver") == 1

    def test_workers_that_are_only_slow_are_left_alone(self, session):
        results_of(session, process_id)  # Starting takes longer than the wait below.
        starts = Path("starts").absolute()

        def slow(worker, task):
            with starts.open("a") as file:
                print(os.getpid(), file=file)
            time.sleep(1.5)
            return os.getpid()

        with session_for(Cluster(workers=1, wait_seconds=0.4)) as session:
            assert results_of(session, slow) == {0: int(starts.read_text().split()[0])}

    @pytest.mark.parametrize("fault", ["raise", "crash", "dawdle", "hang", "freeze"])
    def test_a_fault_loses_no_task_and_counts_none_twice(self, session, fault):
        Path(f"{fault}-30").touch()
        assert_each_counted_once(mapped(session, Counting(".", 0.01), range(40)), range(40))
        assert Path(f"took-{fault}-30").exists()

    def test_a_spare_takes_over_when_every_worker_is_stuck(self, session):
        wait_for_two_workers(session)
        for task in (0, 1):
            Path(f"hang-{task}").touch()
        with session_for(Cluster(wait_seconds=1)) as session:
            assert_each_counted_once(mapped(session, Counting("."), range(2)), range(2))

    def test_totals_come_while_the_work_goes_on(self, session, monkeypatch):
        monkeypatch.setattr(scheduler, "MOST_HOLD_SECONDS", 0.2)
        done, _ = next(session.map(Counting(seconds=0.05), range(10_000)))
        assert len(done) < 1000

    def test_a_task_that_keeps_killing_its_worker_stops_the_run(self, session):
        Path("crash-70-always").touch()
        with pytest.raises(RunError, match="task 70 keeps failing: ActorDiedError"):
            list(session.map(Counting("."), range(200)))

    def test_a_worker_that_lacks_a_module_says_which(self, session, monkeypatch):
        modules = Path("modules").absolute()  # Ray gives its workers the driver's own folder.
        modules.mkdir()
        (modules / "only_on_the_driver.py").write_text("def one(*_): return 1")
        monkeypatch.syspath_prepend(modules)
        import only_on_the_driver

        with pytest.raises(RunError, match=r"no worker could start: .*No module named 'only_on_the_driver'"):
            results_of(session, only_on_the_driver.one, whole_node=True)


def wait_for_two_workers(session):
    wait_until(lambda: len(set(results_of(session, lambda *_: time.sleep(0.1) or os.getpid(), "abcd").values())) > 1)


def copy_files(session, source, target):
    """Returns whether the driver loaded, and whether it saved."""
    for name in "ab":
        source.write(name, name.encode())
    [(loaded, saved)] = {
        (loader == os.getpid(), saver == os.getpid())
        for _, (loader, saver) in session.map(Copying(source.absolute, target.absolute), "ab")
    }
    assert {name: target.read(name) for name in target.names()} == {"a": b"a", "b": b"b"}
    return loaded, saved


def test_workers_that_cannot_come_are_not_awaited_for_ever(cluster):
    with (
        session_for(Cluster(address=cluster.address, device="cuda", wait_seconds=0.5)) as session,
        pytest.raises(RunError, match=r"no worker got a GPU within 0\.5 s"),
    ):
        results_of(session, process_id, uses_gpu=True)
    with pytest.raises(RunError, match="no Ray answers"), session_for(Cluster(address=f"127.0.0.1:{free_port()}")):
        pass


@pytest.mark.skipif(hardware.gpus() > 0, reason="needs a machine without a GPU")
def test_a_gpu_that_only_ray_believes_in_stops_the_run(cluster):
    import ray

    node = add_node(cluster, num_cpus=0, num_gpus=1)
    ray.init(cluster.address, log_to_driver=False, logging_level=logging.CRITICAL)
    try:
        with session_for(Cluster()) as session:
            for trait in ("uses_gpu", "whole_node"):
                with pytest.raises(RunError, match="a GPU that it cannot use"):
                    results_of(session, process_id, **{trait: True})
        assert ray.is_initialized(), "a caller's own Ray stays up"
    finally:
        ray.shutdown()
        cluster.remove_node(node)


def mapping(cluster, stage, tasks):
    """A node dies with the thread that started it, so the map is the one that goes to another thread."""
    results = []

    def run():
        with session_for(Cluster(address=cluster.address)) as session:
            for result in session.map(stage, tasks):
                results.append(result)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread, results


def test_nodes_may_come_and_go(cluster):
    thread, results = mapping(cluster, Counting(".", 0.02), range(400))
    wait_until(lambda: results)
    for node in list(cluster.worker_nodes):
        cluster.remove_node(node, allow_graceful=False)
    assert sum(len(done) for done, _ in results) < 400
    add_node(cluster, wait=False, num_cpus=2)
    thread.join(BOUND_SECONDS)
    assert_each_counted_once(results, range(400))


def test_a_run_waits_for_new_nodes_when_all_are_lost_while_their_workers_start(cluster):
    add_node(cluster, num_cpus=1)
    Path("hang-start-always").touch()
    thread, results = mapping(cluster, Counting("."), range(20))
    wait_until(lambda: len(list(Path().glob("starting-*"))) >= 3)
    for node in list(cluster.worker_nodes):
        cluster.remove_node(node, allow_graceful=False)
    wait_until(lambda: sum(node["Alive"] for node in cluster.global_state.node_table()) == 1)
    thread.join(NODE_LIST_SECONDS + 1)
    Path("hang-start-always").unlink()
    add_node(cluster, wait=False)
    thread.join(BOUND_SECONDS)
    assert_each_counted_once(results, range(20))

"""A session on one machine: in process, and on an embedded Ray."""

import importlib.metadata
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import numpy  # noqa: F401 (loads a BLAS)
import polars as pl
import psutil
import pytest

from distfair import InputError, RunError
from distfair.compute import hardware
from distfair.execution.session import Session, session_for
from distfair.job.cluster import Cluster
from tests.cluster.stages import (
    Calling,
    Counting,
    assert_each_counted_once,
    blas_threads,
    has_torch,
    process_id,
    results_of,
)
from tests.support.processes import environment, free_port, is_alive, wait_until


def python(script):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", script], env=environment(), text=True, start_new_session=True, **pipes
    )


@pytest.mark.parametrize("workers", [0, 2], scope="class")
class TestWhereverItRuns:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def warm(cls, workers):
        with Session(workers=workers):
            yield

    @pytest.fixture
    def session(self):
        with session_for(Cluster(device="cpu")) as session:
            yield session

    def test_each_task_counts_once(self, session, workers):
        results = list(session.map(Counting(), range(3000)))
        assert_each_counted_once(results, range(3000))
        assert len(results) < 30 if workers else session.hardware.endswith(("thread", "threads"))

    def test_an_operation_gets_one_thread_or_the_whole_node(self, session):
        before = blas_threads()
        assert results_of(session, blas_threads, whole_node=True) == {0: {hardware.cores()}}
        assert results_of(session, blas_threads) == {0: {1}}
        assert blas_threads() == before

    def test_later_calls_find_their_tasks_in_the_cache(self):
        def is_cached(worker, task):
            cached = task in worker.cache
            worker.cache[task] = True
            return cached

        def all_cached(tasks):
            with session_for(Cluster()) as session:
                return all(results_of(session, is_cached, tasks).values())

        tasks = [(start, start + 10) for start in range(8)]
        assert not all_cached(tasks)
        wait_until(lambda: all_cached(tasks) and all_cached(tasks[::-1]) and all_cached(tasks[2:3]), 20)

    def test_bad_input_stops_the_map_as_it_is(self, session):
        def refuse(worker, task):
            raise InputError("a.csv: no such column")

        with pytest.raises(InputError, match=r"^a.csv: no such column$"):
            results_of(session, refuse)

    def test_a_panic_of_polars_is_a_failed_run(self, session):
        def panic(worker, task):
            raise pl.exceptions.PanicException("not implemented")

        with pytest.raises(RunError, match="PanicException: not implemented"):
            results_of(session, panic)
        with pytest.raises(RunError, match="PanicException: not implemented"):
            list(session.map(Calling(panic), [0], core_seconds=0.001))

    def test_what_is_stored_of_a_failure_quotes_no_user(self, session):
        Path("raise-1-always").touch()
        with pytest.raises(RunError, match=r"task 1 .*ZeroDivisionError: user u123 has no items") as failure:
            list(session.map(Counting("."), range(2)))
        assert failure.value.summary.endswith(": ZeroDivisionError")

    def test_workers_follow_the_callers_folder_and_modules(self, session, workers, monkeypatch):
        Path("note").write_text("here")
        Path(f"added_later_{workers}.py").write_text("def read(*_): return open('note').read()")
        monkeypatch.syspath_prepend(Path.cwd())
        assert results_of(session, importlib.import_module(f"added_later_{workers}").read) == {0: "here"}

    def test_what_cannot_be_pickled_runs_only_in_process(self, session, workers):
        refused = pytest.raises(InputError, match=r"cannot be sent to workers.*lock.*cluster\.workers")
        with refused if workers else nullcontext():
            assert results_of(session, process_id, lock=threading.Lock()) == {0: os.getpid()}

    def test_actors_are_light(self, session, workers):
        if workers:
            assert results_of(session, has_torch) == {0: False}
            assert results_of(session, lambda *_: pl.thread_pool_size()) == {0: 1}
        assert (results_of(session, process_id) == {0: os.getpid()}) == (workers == 0)


def test_training_does_not_go_on_after_ctrl_c():
    ended = threading.Event()

    def train(worker, task):
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while True:
                time.sleep(0.01)
        finally:
            ended.set()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), Session(workers=0) as session:
        results_of(session, train, whole_node=True)
    signal.signal(signal.SIGINT, handler)
    assert ended.wait(20)


def test_auto_starts_no_ray_for_a_small_job():
    with session_for(Cluster(device="cpu")) as session:
        session.warm_up(core_seconds=30)
        assert {result for _, result in session.map(Calling(process_id), range(4), core_seconds=30)} == {os.getpid()}


@pytest.mark.parametrize("version", ["2.52.1", "3.0.0"])
def test_a_ray_that_cannot_be_kept_private_is_not_started(version, monkeypatch, capsys):
    Path(f"ray-{version}.dist-info").mkdir()
    Path(f"ray-{version}.dist-info/METADATA").write_text(f"Name: ray\nVersion: {version}\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert importlib.metadata.version("ray") == version
    with session_for(Cluster(workers=2)) as session:
        assert results_of(session, process_id) == results_of(session, process_id) == {0: os.getpid()}
    [note] = capsys.readouterr().err.splitlines()
    assert "in this process" in note and version in note


@pytest.mark.parametrize(("scheme", "words"), [("http", "dashboard"), ("ray", "Ray Client")])
def test_an_address_of_another_kind_is_refused_at_once(scheme, words):
    cluster = Cluster(address=f"{scheme}://127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match=f"cluster.address.*{words}.*ray job submit"), session_for(cluster):
        pass


def test_a_session_refuses_bad_settings():
    with pytest.raises(InputError, match="workers is -1"):
        Session(workers=-1)


def test_a_call_leaves_the_process_as_it_was_and_ray_ends_with_a_killed_one():
    driver = python("""
import faulthandler, logging, os, signal, sys
from distfair.execution.session import Session, session_for
from distfair.job.cluster import Cluster
from tests.cluster.stages import Counting, process_id, results_of

def state():
    root, handlers = logging.getLogger(), [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    hooks = sys.excepthook, logging.getLogRecordFactory(), faulthandler.is_enabled()
    return dict(os.environ), root.level, root.handlers[:], handlers, hooks

before = state()
with Session():
    with session_for(Cluster(device="cpu")) as session:
        session.warm_up(core_seconds=1e9)
    assert state() == before
    with session_for(Cluster(workers=2, device="cpu")) as session:
        assert results_of(session, process_id) != {0: os.getpid()}
        assert state() == before and logging.getLogger("ray").level == logging.INFO
        folders = session.temporary_folder(), results_of(session, lambda *_: os.environ["RAY_TMPDIR"])[0]
        print(*folders, flush=True)
        list(session.map(Counting(seconds=600), range(2)))
""")
    try:
        folders = [Path(word) for word in driver.stdout.readline().split()]
        family = psutil.Process(driver.pid).children(recursive=True)
        assert len(folders) == 2 and all(folder.is_dir() for folder in folders) and len(family) > 4
    finally:
        driver.kill()
        driver.communicate()
    wait_until(lambda: not any(map(is_alive, family)), 10)
    assert not any(folder.exists() for folder in folders)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_obeyed_during_a_long_native_call(number):
    driver = python("""
import hashlib, signal, sys
from distfair.execution.session import Session
from tests.cluster.stages import results_of

def for_an_hour(worker, task):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: sys.exit(3))
with Session(workers=0) as session:
    print(session.temporary_folder())
    results_of(session, for_an_hour)
""")
    try:
        folder, _ = driver.stdout.readline(), driver.stdout.readline()
        time.sleep(0.05)
        driver.send_signal(number)
        assert driver.wait(20) == 3
    finally:
        driver.kill()
        driver.communicate()
    assert not Path(folder.strip()).exists()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_many_faults_together_lose_no_task_and_count_none_twice(seed, monkeypatch):
    from distfair.execution.on_ray import scheduler

    monkeypatch.setattr(scheduler, "LEAST_SLOW_SECONDS", 0.5)
    monkeypatch.setattr(scheduler, "MOST_HOLD_SECONDS", 0.1 * seed)
    chance = random.Random(seed)
    for task in chance.sample(range(300), 12):
        Path(f"{chance.choice(['raise', 'crash', 'dawdle', 'hang', 'freeze'])}-{task}").touch()
    with session_for(Cluster(workers=3, device="cpu", wait_seconds=1)) as session:
        assert_each_counted_once(list(session.map(Counting(".", 0.01), range(300))), range(300))
    assert len(list(Path().glob("took-*"))) == 12


def test_sigterm_reaches_the_callers_handler_while_ray_runs_and_after():
    """It goes to the whole process group, as a service manager sends it."""
    driver = python("""
import os, signal, ray
from distfair.execution.session import Session
from tests.cluster.stages import process_id, results_of

caught = []
signal.signal(signal.SIGTERM, lambda *_: caught.append(True))
with Session(workers=1, device="cpu") as session:
    worker = results_of(session, process_id)
    os.killpg(0, signal.SIGTERM)
    print(results_of(session, process_id) == worker)
os.killpg(0, signal.SIGTERM)
print(len(caught))
""")
    assert driver.communicate(timeout=120) == ("True\n2\n", "")

"""The SQLite store in the runs folder, after crashes, upgrades and moves."""

import resource
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
import sqlalchemy
from alembic import command
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base

from tests.support.processes import start, wait_until
from tests.tracking.reading import artifacts, tracked_runs

STORE = Path("runs/mlflow.db")


def execute(*statements, file=STORE):
    with closing(sqlite3.connect(file)) as store, store:
        return [store.execute(statement).fetchall() for statement in statements][-1]


def migrate(uri, steps):
    """As far as an older MLflow went, or one that was killed."""
    engine = sqlalchemy.create_engine(uri)
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        config = _get_alembic_config(uri)
        config.attributes["connection"] = connection
        command.upgrade(config, f"+{steps}")
    engine.dispose()


def add_own_run():
    execute(
        "insert into experiments (experiment_id, name, artifact_location, lifecycle_stage)"
        " values (7, 'own', '/a', 'active')",
        "insert into runs (run_uuid, experiment_id, status, lifecycle_stage, start_time, artifact_uri, user_id)"
        " values ('mine', 7, 'FINISHED', 'active', 1, '/a/mine', 'me')",
        "insert into params values ('depth', '3', 'mine')",
    )


@contextmanager
def disk_full_at(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_while_it_is_made_harms_no_later_run(stored, uri, cli):
    with disk_full_at(200_000):
        assert cli("track", "runs/stored", "--uri", uri).returncode == 3
    assert execute("select * from sqlite_master") == []
    assert cli("track", "runs/stored", "--uri", uri).returncode == 0


def test_one_that_was_killed_halfway_is_made_again(stored, uri, cli):
    migrate(uri, 3)
    execute("create table _alembic_tmp_runs (run_uuid)")
    assert cli("track", "runs/stored", "--uri", uri).returncode == 0
    assert len(tracked_runs(uri)[1]) == len(stored.record.cells)


@pytest.mark.parametrize("halfway", [False, True])
def test_an_older_one_is_upgraded_with_its_runs_and_a_copy_kept(stored, uri, cli, halfway):
    migrate(uri, 12)
    add_own_run()
    if halfway:
        execute("create table datasets (name)")
    result = cli("track", "runs/stored", "--uri", uri)
    assert result.returncode == 0, result.stderr
    [own], _ = tracked_runs(uri, "own")
    [copy] = Path("runs").glob("*.bak")
    assert own.data.params == {"depth": "3"} and copy.name in result.stderr
    assert execute("select run_uuid from runs", file=copy) == [("mine",)]


def test_a_newer_one_is_left_alone(stored, uri, cli):
    assert cli("track", "runs/stored", "--uri", uri).returncode == 0
    execute("update alembic_version set version_num = 'of_the_future'")
    before, result = STORE.read_bytes(), cli("track", "runs/stored", "--uri", uri)
    assert result.returncode == 3 and "Upgrade MLflow" in result.stderr and STORE.read_bytes() == before


def test_a_damaged_one_is_set_aside_but_no_other_file(stored, uri, cli):
    for name in ("mlflow.db", "notes.txt"):
        Path("runs", name).write_text("not a database " * 100)
    assert cli("track", "runs/stored", "--uri", "sqlite:///runs/notes.txt").returncode == 3
    assert cli("track", "runs/stored", "--uri", uri).returncode == 0
    [kept] = Path("runs").glob("*.bak")
    assert kept.read_text() == Path("runs/notes.txt").read_text()


def test_one_that_was_removed_is_made_again_in_the_same_process(stored, uri, cli):
    for _ in range(2):
        assert cli("track", "runs/stored", "--uri", uri).returncode == 0
        assert len(tracked_runs(uri)[0]) == 1
        STORE.unlink()


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_folder_keeps_its_artifacts_and_gets_the_new_ones(stored, uri, cli, move):
    assert cli("track", "runs/stored", "--uri", uri).returncode == 0
    move("runs", "moved é")
    shutil.copytree("moved é/stored", "moved é/second")
    record = Path("moved é/second/run.json")
    record.write_text(record.read_text().replace(stored.record.id, "second"))
    before = sorted(Path("runs").rglob("*"))
    assert cli("track", "moved é/second").returncode == 0
    assert sorted(Path("runs").rglob("*")) == before
    shutil.rmtree("runs", ignore_errors=True)
    moved = uri.replace("/runs/", "/moved é/")
    parents, _ = tracked_runs(moved)
    assert ["run.json" in artifacts(moved, parent) for parent in parents] == [True, True]
    assert all(Path(parent.data.tags["distfair.folder"]).exists() for parent in parents)


@pytest.mark.slow
def test_killed_while_the_store_is_made_it_leaves_no_process_and_a_usable_store(stored, uri, cli):
    command = start("track", "runs/stored", "--uri", uri)
    wait_until(STORE.exists)
    helpers = psutil.Process(command.pid).children()
    command.kill()
    command.communicate()
    assert helpers and wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in helpers))
    assert cli("track", "runs/stored", "--uri", uri).returncode == 0
    assert len(tracked_runs(uri)[1]) == len(stored.record.cells)

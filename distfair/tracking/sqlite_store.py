"""Keep a SQLite store usable. MLflow creates and migrates one in many steps, so a crash would leave it half done.

Here a store is built or upgraded elsewhere, and takes the place of the old one in a single transaction.
"""

import importlib.metadata
import os
import re
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import filelock

from distfair.tracking.entries import FOLDER_TAG

SCHEME = "sqlite:///"
DEFAULT_NAME, ARTIFACTS = "mlflow.db", "mlflow-artifacts"
BUSY_SECONDS = 60


def uri_of(file: Path) -> str:
    return SCHEME + str(file).replace("%", "%25").replace("?", "%3F")


def file_of(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(SCHEME).partition("?")[0])) if uri.startswith(SCHEME) else None


def artifacts_beside(file: Path) -> str:
    return (file.parent / ARTIFACTS).as_uri()


def connect(file: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(file, timeout=BUSY_SECONDS))


def warm_up(file: Path) -> None:
    with suppress(ImportError):  # Not a public name, and only a saving of time.
        import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
    if not (file.exists() and _checked(file).startswith(_stamp(""))):
        _blank()


def make_ready(file: Path, note: Callable[[str], None]) -> None:
    """Create, upgrade or repair the store, as it needs. Whatever it held stays in it, or in a copy beside it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(_beside(file, "lock")):
        try:
            _bring_up_to_date(file, note)
        except sqlite3.DatabaseError as error:
            # Any other name may be a slip that points at some other file.
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB") or file.name != DEFAULT_NAME:
                raise
            kept = file.rename(_backup_name(file))
            note(f"{file} was damaged ({error}), so a new store was made. The old file is now {kept.name}.")
            _bring_up_to_date(file, note)


def _bring_up_to_date(file: Path, note: Callable[[str], None]) -> None:
    with connect(file) as store:
        tables = _tables(store)
        if tables and not tables & {"experiments", "alembic_version"}:
            return  # Another program's database, to which MLflow will add its tables.
        if not tables or _checked(file) != _stamp(_revision(store)):
            with _open_blank() as blank:
                if _revision(store) != _revision(blank) or not _tables(blank) <= tables:
                    _replace(store, file, blank, note)
            _beside(file, "checked").write_text(_stamp(_revision(store)))
        _follow_move(store, file)


def _replace(store: sqlite3.Connection, file: Path, blank: sqlite3.Connection, note: Callable[[str], None]) -> None:
    if not _holds_data(store):
        blank.execute("update experiments set artifact_location = ?", [f"{artifacts_beside(file)}/0"])
        blank.commit()
        blank.backup(store)
        return
    draft, copy, unchanged = _beside(file, "draft"), _beside(file, "copy"), _data_version(store)
    try:
        _copy(store, draft)
        if not _upgraded(draft):
            _copy(blank, draft)
            _copy_rows(file, draft)
        _copy(store, copy)
        if _data_version(store) != unchanged:
            raise RuntimeError("it needs an upgrade, but another program is writing to it. Stop that program")
        kept = copy.rename(_backup_name(file))
        with connect(draft) as upgraded:
            upgraded.backup(store)
    finally:
        draft.unlink(missing_ok=True)
        copy.unlink(missing_ok=True)
    note(f"{file} was upgraded for this version of MLflow. A copy from before is {kept.name}.")


def _upgraded(file: Path) -> bool:
    """False if an earlier migration stopped halfway, after which MLflow cannot go on."""
    from mlflow.db import commands

    try:
        commands.main(["upgrade", uri_of(file)], standalone_mode=False)  # `mlflow db upgrade`
    except Exception as error:
        if "locate revision" in str(error):
            raise RuntimeError("a newer MLflow wrote it. Upgrade MLflow, or give tracking.uri another file") from None
        if re.search("already exists|duplicate column|no such", str(error), re.I):
            return False
        raise
    with connect(file) as store, _open_blank() as blank:
        return _tables(blank) <= _tables(store)


def _copy_rows(old: Path, new: Path) -> None:
    with connect(new) as store:
        store.execute("attach ? as old", [str(old)])
        with store:
            for table in (_tables(store) & _tables(store, "old")) - {"alembic_version"}:
                shared = columns(store, table) & columns(store, table, "old")
                names = ", ".join(f'"{name}"' for name in shared)
                store.execute(f'insert or replace into main."{table}" ({names}) select {names} from old."{table}"')


def _follow_move(store: sqlite3.Connection, file: Path) -> None:
    """MLflow keeps absolute paths, so a folder that was moved or copied would send artifacts to its old place."""
    here = artifacts_beside(file)
    query = "select distinct artifact_location from experiments where artifact_location like ?"
    for (old,) in store.execute(query, [f"file://%/{ARTIFACTS}"]).fetchall():
        old_folder = Path(unquote(old.removeprefix("file://")))
        if old_folder == file.parent / ARTIFACTS or (old_folder.exists() and not _has_runs_of(store, old, file)):
            continue
        with store:
            _replace_start(store, "experiments", "artifact_location", old, here)
            _replace_start(store, "runs", "artifact_uri", old, here)
            _replace_start(store, "logged_models", "artifact_location", old, here)
            _replace_start(store, "tags", "value", str(old_folder.parent), str(file.parent), f"key = '{FOLDER_TAG}'")


def _has_runs_of(store: sqlite3.Connection, location: str, file: Path) -> bool:
    query = "select run_uuid from runs join experiments using (experiment_id) where artifact_location = ?"
    return any((file.parent / ARTIFACTS / run).exists() for (run,) in store.execute(query, [location]))


def _replace_start(store: sqlite3.Connection, table: str, column: str, old: str, new: str, where: str = "true") -> None:
    store.execute(
        f"update {table} set {column} = :new || substr({column}, length(:old) + 1)"
        f" where {where} and substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
        {"old": old, "new": new},
    )


@cache
def _blank() -> bytes:
    """The content of a new store, as the installed MLflow makes it."""
    from mlflow import MlflowClient

    in_memory = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with closing(sqlite3.connect(in_memory, uri=True)) as store:
        MlflowClient(f"{SCHEME}{in_memory}&uri=true")
        return store.serialize()


def _open_blank() -> closing[sqlite3.Connection]:
    blank = sqlite3.connect(":memory:")
    blank.deserialize(_blank())
    return closing(blank)


def _holds_data(store: sqlite3.Connection) -> bool:
    """More than MLflow itself puts in a new store."""
    with _open_blank() as blank:
        new = _tables(blank)
        return any(_rows(store, table) > (_rows(blank, table) if table in new else 0) for table in _tables(store))


def _rows(store: sqlite3.Connection, table: str) -> int:
    return store.execute(f'select count(*) from "{table}"').fetchone()[0]


def _tables(store: sqlite3.Connection, schema: str = "main") -> set[str]:
    query = f"select name from {schema}.sqlite_master where type = 'table' and name not like 'sqlite%'"
    return {name for (name,) in store.execute(query)}


def columns(store: sqlite3.Connection, table: str, schema: str = "main") -> set[str]:
    return {name for (name,) in store.execute("select name from pragma_table_info(?, ?)", [table, schema])}


def _revision(store: sqlite3.Connection) -> str:
    rows = store.execute("select version_num from alembic_version") if "alembic_version" in _tables(store) else []
    return " ".join(revision for (revision,) in rows)


def _data_version(store: sqlite3.Connection) -> int:
    """It changes when another connection commits."""
    return store.execute("pragma data_version").fetchone()[0]


def _copy(store: sqlite3.Connection, file: Path) -> None:
    file.unlink(missing_ok=True)
    with connect(file) as copy:
        store.backup(copy)


def _stamp(revision: str) -> str:
    return f"{_mlflow_version()} {revision}"


@cache
def _mlflow_version() -> str:
    return importlib.metadata.version("mlflow")


def _checked(file: Path) -> str:
    """The MLflow and the schema that last suited each other, which spares building a blank store to compare with."""
    with suppress(OSError):
        return _beside(file, "checked").read_text(errors="replace")
    return ""


def _beside(file: Path, ending: str) -> Path:
    return file.with_name(f".{file.name}.{ending}")


def _backup_name(file: Path) -> Path:
    return file.with_name(f"{file.name}.{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}.bak")

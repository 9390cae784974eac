"""Write child runs straight into a SQLite store, in one transaction. MLflow's client takes several for each run."""

import uuid
from pathlib import Path

from distfair.tracking import sqlite_store
from distfair.tracking.entries import NAME_TAG, Entry, Found

_METRIC = ("run_uuid", "key", "value", "timestamp", "step", "is_nan")
_OWN = ("run_uuid", "name", "status", "start_time", "end_time", "artifact_uri")
_INHERITED = ("experiment_id", "user_id", "lifecycle_stage", "deleted_time")
_SOURCE = ("source_type", "source_name", "source_version", "entry_point_name")
# The tables are not public, so they are written only where they have exactly these columns.
COLUMNS = {
    "runs": _OWN + _INHERITED + _SOURCE,
    "params": ("run_uuid", "key", "value"),
    "tags": ("run_uuid", "key", "value"),
    "metrics": _METRIC,
    "latest_metrics": _METRIC,
}


def knows(file: Path) -> bool:
    with sqlite_store.connect(file) as store:
        return all(sqlite_store.columns(store, table) == set(names) for table, names in COLUMNS.items())


def insert(file: Path, parent: Found, children: list[Entry]) -> None:
    """Each child has one finite value for each of its metrics."""
    with sqlite_store.connect(file) as store, store:
        query = f"select artifact_uri, {', '.join(_INHERITED + _SOURCE)} from runs where run_uuid = ?"
        artifacts, *inherited = store.execute(query, [parent.id]).fetchone()
        rows: dict[str, list[tuple]] = {table: [] for table in COLUMNS}
        for child in children:
            run = uuid.uuid4().hex
            own = run, child.name, "FINISHED", child.started, child.ended, artifacts.replace(parent.id, run)
            rows["runs"].append((*own, *inherited))
            rows["params"] += [(run, *param) for param in child.params.items()]
            rows["tags"] += [(run, key, value) for key, value in (child.tags | {NAME_TAG: child.name}).items() if value]
            rows["metrics"] += [(run, key, value, child.measured, step, False) for key, value, step in child.metrics]
        rows["latest_metrics"] = rows["metrics"]
        store.execute("pragma cache_size = -65536")  # in KiB
        for table, names in COLUMNS.items():
            statement = f"insert into {table} ({', '.join(names)}) values ({', '.join('?' * len(names))})"
            store.executemany(statement, rows[table])

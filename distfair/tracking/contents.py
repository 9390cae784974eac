"""What MLflow shows of a run folder. Nothing here has a row for each user, or text that could name one."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.display.formats import to_csv
from distfair.runs.record import Record
from distfair.runs.run import RECORD_FILE, Run, cell_of, is_cell
from distfair.storage.folder import Folder
from distfair.storage.redaction import MASK, redact_values
from distfair.tracking import entries, keys
from distfair.tracking.entries import Entry, Files, Input, Metric

TABLES = ("summary", "budget", "decision", "optimum", "gaps", "groups", "comparison")
MOST_CSV_ROWS = 20_000  # MLflow shows CSV as a table, in the browser
# Attribute segments as metrics: the largest few on the parent, and on every child only while they are few.
MOST_PARENT_SEGMENTS, MOST_CHILD_SEGMENTS, MOST_CHILD_METRICS = 100, 20, 100_000
LONGEST_PARAM = 6000


def parent(run: Run, name: str) -> Entry:
    """Without results, so it serves a run in any state."""
    record = run.record
    started = _milliseconds(record.started)
    tags = {
        entries.RUN_TAG: record.id,
        entries.KIND_TAG: record.kind,
        entries.FOLDER_TAG: str(run.folder),
        entries.NIGHT_TAG: record.night.isoformat() if record.night else None,
        entries.GATE_TAG: record.gate.outcome if record.gate else None,
        # The cause may quote a plug-in, and so anything.
        entries.ERROR_TAG: record.error and f"The cause is in {RECORD_FILE}, in the run's folder.",
    }
    values = dict(_flattened("", redact_values(record.job)))
    params = {key: values[path] for path, key in keys.distinct(values, keys.dotted).items()}
    params |= {f"{name}_hash": value for name, value in record.hashes.items()}
    params |= {"users": record.data.evaluated_users, "cells": len(record.cells)}
    # The time that it worked: a resumed run may have stood still for days.
    ended = started + round(1000 * sum(record.timings.values()))
    texts = {key: str(value)[:LONGEST_PARAM] for key, value in params.items()}
    return Entry(name, started, ended, _milliseconds(record.finished or record.started), tags, texts)


def children(run: Run, parent: Entry) -> list[Entry]:
    """One for each cell. An audit has no settings, and so no children."""
    record = run.record
    if record.kind != "sweep":
        return []
    metrics, goals = _means(run, child_segments(record)), decided(run)
    made = []
    for place, cell in enumerate(record.cells, 1):
        # MLflow lists the newest first, so these times put the cells in the sweep's order.
        started = parent.started - place
        tags = {entries.CELL_TAG: str(cell), entries.DECISION_TAG: ", ".join(goals.get(cell, [])) or None}
        setting = zip(CELL_COLUMNS, cell, strict=True)
        params = {name: part if isinstance(part, str) else f"{part:.12g}" for name, part in setting if part is not None}
        made.append(Entry(str(cell), started, started, parent.measured, tags, params, metrics.get(cell, [])))
    return made


def decisions(run: Run) -> list[dict[str, Any]]:
    return run.decision.to_dicts() if run.has("decision") else []


def decided(run: Run) -> dict[Cell, list[str]]:
    """The goals for which each setting is the one to use."""
    goals: dict[Cell, list[str]] = {}
    for row in decisions(run):
        if cell_of(row) != BASELINE:
            goals.setdefault(cell_of(row), []).append(row["goal"])
    return goals


def decision_tags(run: Run) -> dict[str, str | None]:
    return {f"{entries.DECISION_TAG}.{keys.key(row['metric'])}": str(cell_of(row)) for row in decisions(run)}


def child_segments(record: Record) -> list[str]:
    """`all`, the classes and the attributes' values, or as many of these three as the limits allow."""
    classes = [name for name in record.segments if "=" not in name]
    for segments in (record.segments, classes):
        count = len(record.cells) * len(record.metrics) * len(segments)
        if len(segments) - len(classes) <= MOST_CHILD_SEGMENTS and count <= MOST_CHILD_METRICS:
            return segments
    return ["all"]


def parent_metrics(run: Run) -> list[Metric]:
    record = run.record
    metrics = [Metric(f"seconds/{keys.key(step)}", seconds) for step, seconds in record.timings.items()]
    if record.kind == "models":
        return metrics + _compared(run)
    by_size = sorted(record.segments, key=lambda name: -record.data.segment_users.get(name, 0))
    largest = [name for name in by_size if "=" in name][:MOST_PARENT_SEGMENTS]
    classes = [name for name in record.segments if "=" not in name]
    metrics += _means(run, classes + largest, only_baseline=True).get(BASELINE, [])
    for point in record.model.curve:
        epoch = int(point["epoch"])
        metrics += [Metric(f"training/{keys.key(name)}", point[name], epoch) for name in point if name != "epoch"]
    for model, accuracy in record.model.accuracy.items():
        metrics += [Metric(f"test/{keys.key(model)}/{keys.key(name)}", value) for name, value in accuracy.items()]
    for row in decisions(run):
        changes = [name for name in ("change", "accuracy_change") if row[name] is not None]
        metrics += [Metric(f"decision/{keys.key(row['metric'])}/{name}", row[name]) for name in changes]
    return metrics


def _compared(run: Run) -> list[Metric]:
    """`ndcg/NAME` is a model's mean, and `ndcg/NAME/change` its change against the first model."""
    rows = run.table("comparison").filter(is_cell(BASELINE), segment="all")
    names, models = keys.distinct(rows["metric"]), keys.distinct(rows["model"])
    return [
        Metric(f"{names[row['metric']]}/{models[row['model']]}{ending}", row[column])
        for row in rows.fill_nan(None).iter_rows(named=True)
        for column, ending in (("mean", ""), ("change", "/change"), ("p", "/p"))
        if row[column] is not None
    ]


def _means(run: Run, segments: list[str], only_baseline: bool = False) -> dict[Cell, list[Metric]]:
    """`ndcg` is over all users, and `ndcg/sparse` over a segment."""
    rows = run.summary.filter(pl.col("segment").is_in(segments), pl.col("mean").is_finite())
    rows = rows.filter(is_cell(BASELINE)) if only_baseline else rows
    names = keys.distinct(run.summary["metric"].unique())
    endings = {name: f"/{key}" for name, key in keys.distinct(run.record.segments).items()} | {"all": ""}
    metrics: dict[Cell, list[Metric]] = {}
    for cell, part in rows.group_by(CELL_COLUMNS):
        means = part.select("metric", "segment", "mean").rows()
        metrics[Cell(*cell)] = [Metric(names[metric] + endings[segment], mean) for metric, segment, mean in means]
    return metrics


def inputs(record: Record) -> list[Input]:
    sources = (record.job.get("data") or {}) | (record.job.get("model") or {})
    paths = {role: source.get("path") if isinstance(source, dict) else source for role, source in sources.items()}
    digests = record.data.digests or {"data": record.hashes.get("data", "")}
    locations = redact_values({role: str(paths.get(role) or role) for role in digests})
    return [Input(role, digest[:36], locations[role]) for role, digest in digests.items() if digest]


def files(run: Run) -> Files:
    folder, tables = run.folder, [name for name in TABLES if run.folder.has(f"{name}.parquet")]
    names = [f"{name}.parquet" for name in tables] + [f"figures/{name}" for name in folder.names("figures")]
    found = {name: _file(folder, name) for name in (*names, "report.html") if folder.has(name)}
    # An earlier release masked less.
    found[RECORD_FILE] = json.dumps(redact_values(run.record.model_dump(mode="json")), indent=1).encode()
    for name in tables:
        if name != "optimum" and len(table := run.table(name)) <= MOST_CSV_ROWS:
            found[f"tables/{name}.csv"] = to_csv(table).encode()
    return found


def model_files(record: Record) -> Files:
    """Those of a model that this job trained, unless it holds its users."""
    model = record.model
    if model.origin not in ("trained", "reused") or model.holds_users or not model.location or MASK in model.location:
        return {}
    folder = Folder(model.location)
    return {f"model/{name}": _file(folder, name) for name in folder.names() if name[0] != "." and folder.info(name)}


def _file(folder: Folder, name: str) -> Path | bytes:
    return Path(folder.path(name)) if folder.is_local else folder.read(name)


def _flattened(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{prefix}.{key}" if prefix else key, inner)
    elif value not in (None, []):
        yield prefix, value


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)

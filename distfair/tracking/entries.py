"""What is sent to MLflow, as plain values that can pass to another process."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

RUN_TAG, CELL_TAG, SENT_TAG = "distfair.run", "distfair.cell", "distfair.sent"
FOLDER_TAG, GATE_TAG, NIGHT_TAG = "distfair.folder", "distfair.gate", "distfair.night"
DECISION_TAG, ERROR_TAG, KIND_TAG = "distfair.decision", "distfair.error", "distfair.kind"
PARENT_TAG, NAME_TAG, DESCRIPTION_TAG = "mlflow.parentRunId", "mlflow.runName", "mlflow.note.content"

Files = dict[str, Path | bytes]  # by their path among the artifacts


class Metric(NamedTuple):
    key: str
    value: float
    step: int = 0


@dataclass
class Entry:
    """One MLflow run. Times are in milliseconds since the epoch."""

    name: str
    started: int
    ended: int
    measured: int  # MLflow takes a metric that is sent twice with the same time as one
    tags: dict[str, str | None]  # None removes the tag
    params: dict[str, str]
    metrics: list[Metric] = field(default_factory=list)


class Found(NamedTuple):
    """A run that MLflow has."""

    id: str
    experiment: str
    status: str
    started: int
    tags: dict[str, str]
    params: dict[str, str]


class Input(NamedTuple):
    """A table that a run read."""

    role: str
    digest: str
    location: str

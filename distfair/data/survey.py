"""A first look at a table, for writing a job that suits it."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from distfair.data.buckets import Bucket, BucketStage
from distfair.data.census import USUAL_MIN_USER_ITEMS
from distfair.data.inputs import Call, read_providers
from distfair.data.pieces import PieceSorter
from distfair.data.prepared import prepare_table
from distfair.data.workspace import workspace_for
from distfair.execution.session import Session
from distfair.job.data import Data
from distfair.job.source import Source
from distfair.reading.table import Table, open_table

# With fewer users than this, a share could leave validation or test empty.
FEW_USERS = 200


class Survey(NamedTuple):
    role: str  # interactions, scores or served
    columns: dict[str, str]
    rows: int
    users: int
    items: int
    ratings: tuple[float, float] | None  # their range, if they vary
    has_times: bool
    min_user_items: int
    heldout_users: float


class _UsersBySize(BucketStage[np.ndarray]):
    def combine(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return one + other

    def compute(self, bucket: Bucket) -> np.ndarray:
        return np.bincount(bucket.tables[""].sizes.clip(max=USUAL_MIN_USER_ITEMS), minlength=USUAL_MIN_USER_ITEMS + 1)


def _role_of(table: Table, source: Source) -> str:
    fields = table.columns.keys()
    if "rating" in fields or not fields & {"score", "rank"}:
        return "interactions"
    is_log = "score" not in fields and (fields & {"label", "time"} or "request" in open_table(source, "served").columns)
    return "served" if is_log else "scores"


def survey(data: Data) -> Survey:
    assert data.interactions
    table = open_table(data.interactions, "survey")
    role = _role_of(table, data.interactions)
    if role != "interactions":  # Then its rows count whatever their label.
        table = open_table(data.interactions, role)
    if data.providers:
        read_providers(data.providers, data, Call(), 0)
    with closing(Session(workers=0)) as session, workspace_for([table], session, None) as workspace:
        prepared = prepare_table(table, PieceSorter(role, 0), workspace)
        by_size = _UsersBySize({"": prepared.users_only()}, workspace).total(workspace)
    contents, least = prepared.contents, int(np.flatnonzero(by_size)[-1])
    low, high = contents.ranges.get("rating", (1, 1))
    heldout = data.heldout_users if by_size[least] >= FEW_USERS else max(int(by_size[least]) // 5, 1)
    sizes = contents.counts.read, int(by_size.sum()), len(contents.items)
    first, last = contents.ranges.get("time", (0, 0))
    has_times = role == "interactions" and table.dated_times and first < last
    return Survey(role, table.columns, *sizes, (low, high) if low < high else None, has_times, least, heldout)

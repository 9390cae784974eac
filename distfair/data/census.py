"""Count a table of interactions, to find what its split needs to know of all users."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from distfair.data.buckets import Bucket, BucketStage
from distfair.data.prepared import PreparedTable
from distfair.data.splitting import Dropped, Splitter
from distfair.data.vocabulary import KeyIndex
from distfair.data.workspace import Workspace
from distfair.errors import InputError
from distfair.job.data import Data
from distfair.reading.table import parse_time
from distfair.splits import by_time, by_users
from distfair.splits.by_users import DROPPED, TEST, TRAINING, Bounds

USUAL_MIN_USER_ITEMS = 5


@dataclass(frozen=True)
class Census:
    groups: np.ndarray  # the users of each
    item_users: np.ndarray  # of each item, in history or truth
    training_users: np.ndarray  # of each item, among what a model may learn from
    truth_rows: int
    extreme_draws: np.ndarray
    dropped: Dropped

    @property
    def users(self) -> int:
        return int(self.groups[:DROPPED].sum())


class _Count(BucketStage[Census]):
    label = "Splitting"

    def __init__(self, table: PreparedTable, workspace: Workspace, splitter: Splitter, extremes: int = 0) -> None:
        super().__init__({"interactions": table}, workspace)
        self.splitter, self.extremes = splitter, extremes

    def compute(self, bucket: Bucket) -> Census:
        dropped: Dropped = Counter()
        history, truth, group = self.splitter(bucket, dropped)
        learnt = np.repeat(group == (TRAINING if self.splitter.way == "users" else TEST), history.sizes)
        draws = self.splitter.draws(bucket)[group != DROPPED] if self.extremes else np.zeros(0)
        return Census(
            np.bincount(group, minlength=DROPPED + 1),
            np.bincount(np.concatenate([history.columns, truth.columns]), minlength=history.width),
            np.bincount(history.columns[learnt], minlength=history.width),
            len(truth.columns),
            by_users.extremes(draws, self.extremes),
            dropped,
        )

    def combine(self, one: Census, other: Census) -> Census:
        return Census(
            one.groups + other.groups,
            one.item_users + other.item_users,
            one.training_users + other.training_users,
            one.truth_rows + other.truth_rows,
            by_users.extremes(np.concatenate([one.extreme_draws, other.extreme_draws]), self.extremes),
            one.dropped + other.dropped,
        )


class _SampleTimes(BucketStage[np.ndarray]):
    def __init__(self, table: PreparedTable, workspace: Workspace) -> None:
        super().__init__({"interactions": table}, workspace)
        self.rows = table.contents.rows

    def compute(self, bucket: Bucket) -> np.ndarray:
        rows = bucket.tables["interactions"]
        return rows.columns["time"][by_time.sampled(bucket.keys[rows.user_of_row], rows.columns["item"], self.rows)]

    def combine(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.concatenate([one, other])


def take_census(table: PreparedTable, data: Data, seed: int, workspace: Workspace) -> tuple[Splitter, Census]:
    """Each step needs the one before: the cut, the rare items, the users that are left, the held-out ones."""
    by_users_split = data.way == "users"
    splitter = Splitter(data.way, seed, KeyIndex.of_items(table.contents.items, seed), last=data.split.items)
    if data.split.share:
        splitter = replace(
            splitter, cut=by_time.cut_for(_SampleTimes(table, workspace).total(workspace), data.split.share)
        )
    elif data.split.at is not None:
        splitter = replace(splitter, cut=parse_time(str(data.split.at)))

    if data.min_item_users > 1:
        rare = _Count(table, workspace, splitter).total(workspace).training_users < data.min_item_users
        splitter = replace(splitter, rare=rare, min_item_users=data.min_item_users)
    least = USUAL_MIN_USER_ITEMS * by_users_split if data.min_user_items is None else data.min_user_items
    # A user who first came after the cut has no history, and is still one whom the system had to serve.
    splitter = replace(splitter, min_user_items=least if least > 1 else 0)

    if by_users_split:
        bounds = Bounds.of_share(data.heldout_users)
        if data.heldout_users >= 1:
            count = int(data.heldout_users)
            draws = _Count(table, workspace, splitter, count).total(workspace).extreme_draws
            bounds = Bounds.of_count(count, draws) if len(draws) else Bounds()
        splitter = replace(splitter, bounds=bounds, truth_share=data.truth_share)
    census = _Count(table, workspace, splitter).total(workspace)
    _check(census, table, data)
    return splitter, census


def _check(census: Census, table: PreparedTable, data: Data) -> None:
    if not census.users:
        counts = table.contents.counts.model_copy(deep=True)
        for (_, reason), count in census.dropped.items():
            counts.drop(reason, count)
        remedy = "Lower data.min_rating, min_user_items or min_item_users"
        raise InputError(f"{table.label}: no row is left ({counts}). {remedy}.")
    if data.way == "users" and not census.groups[:DROPPED].all():
        raise InputError(
            f"{table.label}: its {census.users:,} users are too few to hold out {data.heldout_users:g} for validation"
            " and test and still train. Change data.heldout_users, or bring more users."
        )
    if data.way != "users" and not (census.truth_rows and census.training_users.any()):
        lacking, key = "history" if census.truth_rows else "truth", "items" if data.way == "last" else "at or share"
        raise InputError(f"{table.label}: data.split leaves no {lacking}. Change its {key}, or check the time column.")

"""The groups of users that results are given for: everyone, the classes, and the values of attributes."""

from collections.abc import Mapping

import numpy as np
import polars as pl

CLASSES = ("sparse", "regular", "dedicated")
# Two random halves of the users, which show how far a result repeats.
FOLDS = ("choose", "report")
POOLED = "other"


def class_cuts(users_by_history_size: np.ndarray) -> tuple[int, int] | None:
    """The least history of a regular user, and of a dedicated one. None if nobody has a history.

    The classes come as near to thirds as they can with none empty. Two distinct sizes give sparse and dedicated users,
    and a single size gives regular ones.
    """
    sizes = np.flatnonzero(users_by_history_size)
    if not sizes.any():
        return None
    if len(sizes) < 3:
        return (int(sizes[1]), int(sizes[1])) if len(sizes) == 2 else (int(sizes[0]), int(sizes[0]) + 1)
    running = np.cumsum(users_by_history_size[sizes], dtype=float)
    below, total = running[:-1], running[-1]  # `below[i]` users have less history than `sizes[i + 1]`.
    # For each first cut, the best second one is beside the middle of the users who are left.
    first = np.repeat(np.arange(len(below) - 1), 2)
    middle = np.searchsorted(below, (below[first] + total) / 2) - np.tile([1, 0], len(below) - 1)
    second = middle.clip(first + 1, len(below) - 1)
    best = np.argmin(below[first] ** 2 + (below[second] - below[first]) ** 2 + (total - below[second]) ** 2)
    return int(sizes[first[best] + 1]), int(sizes[second[best] + 1])


def is_class(segment: str) -> bool:
    return segment in CLASSES


class Segments:
    """Names the segments, and lays out the rows of the sums that shards return.

    A row is one class within one fold, or within one value of an attribute. Every segment is a sum of such rows, and
    a gap between segments can also be taken within classes.
    """

    def __init__(
        self, history_histogram: np.ndarray, value_counts: Mapping[str, Mapping[str, int]], min_size: int
    ) -> None:
        self.class_bounds, self.min_size = class_cuts(history_histogram), min_size
        by_class = np.bincount(self._class_of(np.arange(len(history_histogram))), history_histogram, len(CLASSES))
        self._classes = [at for at, users in enumerate(by_class) if users and self.class_bounds]
        self.users = {"all": int(history_histogram.sum())} | {CLASSES[at]: int(by_class[at]) for at in self._classes}
        self.notes = _class_notes(self.class_bounds, len(self._classes))
        self._values: dict[str, list[str]] = {}  # of each attribute, those that are segments
        for attribute, counts in value_counts.items():
            self._pool(attribute, counts, min_size)
        self.names = list(self.users)
        self.count = len(CLASSES) * (len(FOLDS) + sum(map(len, self._values.values())))

    def _pool(self, attribute: str, counts: Mapping[str, int], min_size: int) -> None:
        held = {value: int(users) for value, users in counts.items() if value is not None and users}
        rare = [value for value, users in held.items() if users < min_size and value != POOLED]
        pooled = sum(held.pop(value) for value in rare) + held.pop(POOLED, 0)
        shown = dict(sorted(held.items())) | ({POOLED: pooled} if pooled and pooled >= min_size else {})
        self._values[attribute] = list(shown)
        self.users |= {f"{attribute}={value}": users for value, users in shown.items()}
        if pooled and POOLED not in shown:
            self.notes.append(f"The rarest values of {attribute} have under {min_size} users in all, and no segment.")
        elif rare:
            self.notes.append(f"Values of {attribute} with under {min_size} users are pooled as {attribute}={POOLED}.")

    def _class_of(self, history_sizes: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.class_bounds or (), history_sizes, "right")

    def label(self, history_sizes: np.ndarray, attributes: pl.DataFrame) -> pl.DataFrame:
        """Each user's class, and their attributes with rare values pooled."""
        names = pl.Series("class", CLASSES if self.class_bounds else [None], pl.String)
        columns = [names.gather(self._class_of(history_sizes))]
        for attribute, values in self._values.items():
            given = attributes[attribute].cast(pl.String)
            is_rare = ~given.is_in(pl.Series(values, dtype=pl.String).implode()).fill_null(True)
            columns.append(pl.select(pl.when(is_rare).then(pl.lit(POOLED)).otherwise(given).alias(attribute))[:, 0])
        return pl.DataFrame(columns)

    def membership(self, labels: pl.DataFrame, fold: np.ndarray) -> np.ndarray:
        """The rows that each user adds to: [users, 1 + attributes], −1 for none. `fold` is 0 or 1."""
        user_class = _places(labels["class"], list(CLASSES)).clip(0)
        columns, first = [np.asarray(fold, np.int32) * len(CLASSES) + user_class], len(FOLDS)
        for attribute, values in self._values.items():
            value = _places(labels[attribute], values)
            columns.append(np.where(value < 0, -1, (first + value) * len(CLASSES) + user_class))
            first += len(values)
        return np.stack(columns, 1)

    def by_segment(self, sums: np.ndarray) -> np.ndarray:
        """From a row for each of `count` to a row for each of `names`."""
        classes, values = self.by_class(sums)
        return np.concatenate([classes.sum(0, keepdims=True), classes[self._classes], values.sum(1)])

    def by_fold(self, sums: np.ndarray) -> np.ndarray:
        return self._crossed(sums)[: len(FOLDS)].sum(1)

    def by_class(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Everyone's sums [classes, …], and those of the attributes' segments [segments, classes, …]."""
        crossed = self._crossed(sums)
        return crossed[: len(FOLDS)].sum(0), crossed[len(FOLDS) :]

    def _crossed(self, sums: np.ndarray) -> np.ndarray:
        return sums.reshape(-1, len(CLASSES), *sums.shape[1:])


def _places(labels: pl.Series, values: list[str]) -> np.ndarray:
    known = labels.cast(pl.String).cast(pl.Enum(values), strict=False)
    return known.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def _class_notes(bounds: tuple[int, int] | None, classes: int) -> list[str]:
    if bounds and classes == 2:
        return ["Histories have only two sizes, so there are two classes of user: sparse and dedicated."]
    if bounds and classes == 1:
        return ["All histories have the same size, so there is one class of user: regular."]
    return []

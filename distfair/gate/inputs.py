"""Checks that every gate makes on a night's data: that none are missing, and that they are not an earlier night's."""

from collections.abc import Iterable
from math import sqrt
from typing import NamedTuple

import polars as pl

from distfair.cells import BASELINE
from distfair.gate.log import Entry
from distfair.runs.record import Record
from distfair.runs.run import Run, is_cell
from distfair.statistics.comparison import Comparison
from distfair.statistics.segments import POOLED, is_class

LEAST_SEGMENT_USERS = 100
# Tables of providers and of users' attributes rightly stay the same for many nights.
NIGHTLY_ROLES = ("interactions", "history", "truth", "scores", "served", "lists")


class Count(NamedTuple):
    what: str
    before: int | None
    after: int | None

    @property
    def lost(self) -> int:
        return 0 if self.before is None or self.after is None else self.before - self.after

    @property
    def shrink(self) -> float:
        return self.lost / (self.before or 1)

    def __str__(self) -> str:
        return f"{self.what} fell from {self.before:,} to {self.after:,} ({-self.shrink:+.0%})"


def repeated(record: Record, earlier: Iterable[Entry]) -> tuple[list[str], list[str]]:
    """Failures and notes about dated inputs that an earlier night had too."""
    ours = record.data.digests
    dated = [role for role in NIGHTLY_ROLES if role in record.data.dated and role in ours]
    notes = []
    for entry in earlier:
        if entry.night == record.night or not (
            same := [role for role in dated if entry.digests.get(role) == ours[role]]
        ):
            continue
        said = f"The {_listed(same)} had the same content on {entry.night}"
        # On an unchanged history, a new truth or new scores are a real test. On a newer one, old ones are stale.
        if same == dated or ("history" in dated and "history" not in same):
            return [f"{said}: tonight's export is missing or stale."], []
        notes.append(f"{said}.")
    return [], notes[-1:]


def shrunk(comparison: Comparison, max_shrink: float) -> list[str]:
    """Fewer users explain fewer rows and smaller segments, so each cause is given once."""
    base, new = comparison.base, comparison.new

    def too_far(counts: Iterable[Count]) -> list[Count]:
        return sorted((count for count in counts if count.shrink > max_shrink), key=lambda count: -count.shrink)

    segments = too_far(_segments(comparison))
    if users := too_far(_users(base.record, new.record)):
        # A segment is the cause if it lost far more than its share, and most of those who are missing.
        total = Count("", *(run.record.data.evaluated_users for run in (base, new)))
        for count in segments:
            if "=" in count.what and count.shrink > (1 + total.shrink) / 2 and count.lost > total.lost / 2:
                return [f"{count}, so {users[0].shrink:.0%} of all users are missing."]
        return [f"{users[0]}."]
    found = [*segments, *too_far(_rows(base.record, new.record))] or too_far(_with_truth(comparison))
    return [f"{count}." for count in found]


def _users(base: Record, new: Record) -> list[Count]:
    """A sample or a fixed number of held-out users would hide a loss, so those before it are counted too."""
    counts = [
        (getattr(base.data, name), getattr(new.data, name)) for name in ("evaluated_users", "heldout_users", "users")
    ]
    return [Count("The users", before, after) for before, after in counts if after]


def _rows(base: Record, new: Record) -> list[Count]:
    counts = [Count("The users with a list", base.data.users_with_list, new.data.users_with_list)]
    for role in ("history", "truth"):
        rows = [getattr(record.data, f"{role}_rows") for record in (base, new)]
        if None in rows:  # Version 0.1.0 counted only the rows that it read.
            rows = [
                next((each.read for each in record.data.accounts if each.role == role), None) for record in (base, new)
            ]
        counts.append(Count(f"The rows of {role}", *rows))
    return counts


def _segment_users(run: Run) -> dict[str, int]:
    return run.record.data.segment_users or dict(run.summary.group_by("segment").agg(pl.max("n")).rows())


def _steady_segments(comparison: Comparison) -> list[str]:
    """The baseline's segments that mean the same tonight."""
    base, new = comparison.base.record, comparison.new.record
    same_classes = comparison.has_classes and base.data.class_bounds == new.data.class_bounds
    # The pool shrinks when one of its values grows into a segment.
    pools = {f"{name.partition('=')[0]}={POOLED}" for name in set(new.segments) - set(base.segments)}
    return [name for name in base.segments[1:] if name not in pools and (same_classes or not is_class(name))]


def _segments(comparison: Comparison) -> list[Count]:
    before, after = _segment_users(comparison.base), _segment_users(comparison.new)
    large = [name for name in _steady_segments(comparison) if before.get(name, 0) >= LEAST_SEGMENT_USERS]
    return [Count(f"The users in {name}", before[name], after.get(name, 0)) for name in large]


def _with_truth(comparison: Comparison) -> list[Count]:
    """A segment can keep its users and lose its truth. Who has truth varies by chance, so the fall must be clear."""
    before, after = (
        dict(summary.filter(is_cell(BASELINE), metric="ndcg").select("segment", "n").rows())
        for summary in comparison.summaries
    )
    counts = ((name, before.get(name, 0), after.get(name, 0)) for name in ("all", *_steady_segments(comparison)))
    return [
        Count("The users with truth" + ("" if name == "all" else f" in {name}"), old, new)
        for name, old, new in counts
        if old >= LEAST_SEGMENT_USERS and old - new > 4 * sqrt(old + new)
    ]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))

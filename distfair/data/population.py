"""The users to evaluate, in the model's columns, with their classes and segments."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from distfair import components
from distfair.cells import CELL_COLUMNS
from distfair.compute.hashing import keys_of, mix
from distfair.compute.sparse import CSR
from distfair.data.dataset import Dataset
from distfair.data.ids import places, require_overlap
from distfair.data.providers import Ownership, random_ownership
from distfair.data.split import HeldOut
from distfair.engine.inputs import Catalogue, Shard
from distfair.engine.providers import tolerance
from distfair.errors import InputError
from distfair.reading.counts import RowCounts
from distfair.statistics.segments import CLASSES, Segments
from distfair.statistics.segments import FOLDS as FOLDS

RESERVED = {"class", *CELL_COLUMNS, *components.built_in("metrics")}


@dataclass(frozen=True)
class Population:
    """Users stand in a stable random order, so the first few are a fair sample."""

    users: pl.DataFrame  # user, class, attributes, interactions, tau, fold
    attributes: list[str]
    everyone: Shard
    items: pl.Series
    catalogue: Catalogue
    providers: pl.Series
    groups: Segments

    def segments(self) -> tuple[list[str], np.ndarray]:
        """Their names, with the folds last, and which of them each user is in: [users, n], −1 for none."""
        names, columns = ["all"], [np.zeros(len(self.users), np.int32)]
        for column in ("class", *self.attributes, "fold"):
            present = self.users[column].drop_nulls().unique().sort()
            if column in ("class", "fold"):
                present = pl.Series(
                    [name for name in CLASSES if name in present] if column == "class" else FOLDS, dtype=pl.String
                )
            found = places(self.users[column], present)
            columns.append(np.where(found < 0, -1, found + len(names)))
            names += [f"{column}={value}" if column in self.attributes else value for value in present]
        return names, np.stack(columns, 1)


def in_columns(held_out: HeldOut, items: pl.Series) -> tuple[CSR, CSR, int]:
    """History and truth over `items`, and how many entries of the truth went because they repeat the history."""
    history, truth = held_out.history.over(items), held_out.truth.over(items)
    repeats = truth.also_in(history)
    return history, truth.keep(~repeats), int(repeats.sum())


def populate(dataset: Dataset, items: pl.Series, items_label: str) -> Population:
    job, facts, test = dataset.job, dataset.facts, dataset.test
    _check_ids(dataset, items, items_label)
    history, truth, repeats = in_columns(test, items)
    ids, sizes = test.history.users, history.sizes + truth.sizes

    unknown = "of items unknown to the model"
    suffix = " (held out)" if job.data.interactions else ""
    test.history.account.drop(unknown + suffix, len(test.history.rows.columns) - len(history.columns))
    test.truth.account.drop(unknown + suffix, len(test.truth.rows.columns) - len(truth.columns) - repeats)
    test.truth.account.drop("repeating the history", repeats)

    people = RowCounts(role="held-out users", unit="users", read=len(ids))
    facts.accounts.append(people)
    kept = history.sizes > 0 if job.data.interactions or job.data.history else np.ones(len(ids), bool)
    people.drop("with no history", (~kept).sum())
    test.truth.account.drop("of users with no history", truth.sizes[~kept].sum())
    if dataset.scores:
        idle = kept & (truth.sizes == 0) & (places(ids, dataset.scores.users) < 0)
        people.drop("with neither scores nor truth", idle.sum())
        kept &= ~idle
    if not kept.any():
        raise InputError(f"{dataset.label}: no user is left to evaluate ({people}). Check the ids against the model's.")

    keys = keys_of(ids, job.seed, "draws")
    order = np.flatnonzero(kept)[np.argsort(keys[kept], kind="stable")]
    chosen = order[: None if job.evaluate.users == "all" else job.evaluate.users]
    people.drop("outside the sample", len(order) - len(chosen))
    ids, keys, history, truth, sizes = ids.gather(chosen), keys[chosen], history[chosen], truth[chosen], sizes[chosen]

    ownership = ownership_of(dataset, items, items_label)
    everyone = Shard(keys, history, truth, tolerance(history, ownership.owners))
    if dataset.scores:
        everyone = replace(everyone, scores=dataset.scores.arrange(ids, items, history))
        if everyone.scores and (unscored := (everyone.scores.sizes == 0).sum()):
            facts.notes.append(f"{unscored:,} users have no scores. They count, with empty lists.")
    attributes = dataset.attributes.of(ids) if dataset.attributes else pl.DataFrame()
    folds = pl.Series(FOLDS).gather((mix(keys) & np.uint64(1)).astype(np.int64))
    own = {"interactions": sizes, "tau": everyone.tau, "fold": folds}
    # An attribute cannot take the name of a column of the results.
    attributes = attributes.rename(lambda name: f"user_{name}" if name in {*own, *RESERVED} else name)
    counts = {column.name: dict(column.drop_nulls().value_counts(name="#").rows()) for column in attributes}
    groups = Segments(np.bincount(history.sizes), counts, getattr(job.data.users, "min_size", 20))
    users = pl.DataFrame({"user": ids}).with_columns(*groups.label(history.sizes, attributes), **own)
    facts.class_bounds, facts.segment_users = groups.class_bounds, groups.users
    facts.history_rows, facts.truth_rows = len(history.columns), len(truth.columns)
    facts.notes += groups.notes

    facts.evaluated_users, facts.catalogue, facts.providers = len(ids), len(items), len(ownership.names)
    catalogue = Catalogue(keys_of(items, job.seed, "item"), ownership.owners, ownership.weights)
    return Population(users, attributes.columns, everyone, items, catalogue, ownership.names, groups)


def ownership_of(dataset: Dataset, items: pl.Series, items_label: str) -> Ownership:
    source = dataset.job.data.providers
    if source and source.random:
        return random_ownership(items, source.random, dataset.job.seed)
    return dataset.providers.ownership(items, items_label) if dataset.providers else Ownership.of_nobody(len(items))


def _check_ids(dataset: Dataset, items: pl.Series, items_label: str) -> None:
    """A mismatch would otherwise show as metrics of 0."""
    history, truth, scores = dataset.test.history, dataset.test.truth, dataset.scores
    for part in (part for part in (history, truth) if len(part.rows.columns)):
        if scores:
            present = part.users.filter(part.rows.sizes > 0)
            require_overlap("user", present, part.account.source, scores.users, items_label)
        # Top-N rows rightly leave the history out, so where there is truth, that alone must meet them.
        if not (scores and part is history and len(truth.rows.columns)):
            require_overlap("item", part.items, part.account.source, scores.items if scores else items, items_label)

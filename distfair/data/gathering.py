"""Gather a model's training data from all buckets, on the worker that will train it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.data import pairs
from distfair.data.buckets import BucketStage
from distfair.data.inputs import Inputs
from distfair.data.splitting import Splitter
from distfair.data.training import HeldOut, TrainingData
from distfair.data.user_rows import UserRows, concatenate
from distfair.data.vocabulary import KeyIndex
from distfair.splits.by_users import DROPPED, TEST, TRAINING, USUAL_TRUTH_SHARE, VALIDATION, Bounds, held_out


@dataclass(frozen=True)
class TrainingSet:
    """Small and picklable, unless the inputs are in memory."""

    label: str
    buckets: BucketStage
    splitter: Splitter
    items: pl.Series
    heldout_users: float

    @classmethod
    def of(cls, inputs: Inputs) -> "TrainingSet":
        tables = {role: table for role, table in inputs.tables.items() if role in ("interactions", "history", "truth")}
        splitter = inputs.splitter or Splitter(
            "given", inputs.seed, KeyIndex.of_items(inputs.training_items, inputs.seed)
        )
        splitter = replace(splitter, truth_share=inputs.data.truth_share or USUAL_TRUTH_SHARE)
        label = (tables.get("interactions") or tables["history"]).label
        return cls(
            label, BucketStage(tables, inputs.workspace), splitter, inputs.training_items, inputs.data.heldout_users
        )

    def gather(self) -> TrainingData:
        ids, history, truth, group = self._everyone()

        def of(users: np.ndarray) -> HeldOut:
            rows = np.flatnonzero(users)
            return HeldOut(ids.gather(rows), history[rows], truth[rows])

        if self.splitter.way == "users":
            training = history[np.flatnonzero(group == TRAINING)]
            return TrainingData(self.label, self.items, training, None, of(group == VALIDATION), of(group == TEST))
        # The model learns from all of the history. Part of some users' history serves to choose its epochs.
        known = of(history.sizes > 0)
        draws = keys_of(known.users, self.splitter.seed, "split") / 2.0**64
        count = min(int(self.heldout_users), len(draws) // 2)
        bounds = Bounds.of_count(count, draws) if count else Bounds.of_share(min(self.heldout_users, 0.5))
        validating = draws > bounds.validation_above
        users, rows = known.users.filter(validating), known.history[np.flatnonzero(validating)]
        keys = keys_of(users, self.splitter.seed, "truth"), keys_of(self.items, self.splitter.seed, "item")
        is_truth = held_out(rows, *keys, self.splitter.truth_share)
        validation = HeldOut(users, rows.keep(~is_truth), rows.keep(is_truth))
        tuning = known.history[np.flatnonzero(~validating)]
        return TrainingData(self.label, self.items, known.history, tuning, validation, of(truth.sizes > 0))

    def _everyone(self) -> tuple[pl.Series, CSR, CSR, np.ndarray]:
        """In the order of their ids, over the training items."""
        columns, parts = KeyIndex.of_items(self.items, self.splitter.seed).find(self.splitter.items.keys), []
        for bucket in map(self.buckets.load, range(self.buckets.buckets)):
            *split, group = self.splitter(bucket, Counter())
            history, truth = (pairs.renumbered(part, columns, len(self.items)) for part in split)
            truth_rows = UserRows.of_matrix(truth)
            rows = (
                bucket.id_bytes,
                UserRows.of_matrix(history),
                truth_rows.keep(~pairs.also_in(truth_rows, history)),
                group,
            )
            parts.append([part[np.flatnonzero(group != DROPPED)] for part in rows])
        id_bytes, history_rows, truth_rows, group = map(concatenate, zip(*parts, strict=True))
        ids = pl.Series("id", id_bytes.text())
        order = ids.arg_sort().to_numpy().astype(np.int64)
        matrices = (rows[order].matrix(len(self.items)) for rows in (history_rows, truth_rows))
        return ids.gather(order), next(matrices), next(matrices), group[order]

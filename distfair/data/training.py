"""What a model learns from, and the users that it is judged on."""

from dataclasses import dataclass

import polars as pl

from distfair.compute.sparse import CSR


@dataclass(frozen=True)
class HeldOut:
    """A row for each user, over the training items. No entry of the truth repeats the history."""

    users: pl.Series
    history: CSR
    truth: CSR


@dataclass(frozen=True)
class TrainingData:
    label: str  # for messages
    items: pl.Series
    interactions: CSR  # all that the model may learn from
    # The same without the validation users, if they are among them. Epochs are chosen on these.
    tuning: CSR | None
    validation: HeldOut
    test: HeldOut

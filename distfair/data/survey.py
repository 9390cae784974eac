"""A first look at a table, for writing a job that suits it."""

from typing import NamedTuple

import numpy as np

from distfair.data.ids import Table
from distfair.data.interactions import read_interactions
from distfair.data.providers import read_providers
from distfair.job.data import Data
from distfair.runs.record import DataFacts

# With fewer users than this, a share could leave validation or test empty.
FEW_USERS = 200


class Survey(NamedTuple):
    role: str  # interactions or scores
    columns: dict[str, str]
    rows: int
    users: int
    items: int
    ratings: tuple[float, float] | None  # their range, if they vary
    min_user_items: int
    heldout_users: float


def survey(data: Data) -> Survey:
    assert data.interactions
    next(iter(table := Table(data.interactions, "survey", {}, DataFacts())))
    role = "scores" if "score" in table.columns and "rating" not in table.columns else "interactions"
    found = read_interactions("survey", data.interactions, data, DataFacts())
    if data.providers:
        read_providers(data.providers, data, DataFacts())
    values, sizes = found.rows.values, found.rows.sizes
    ratings = (float(values.min()), float(values.max())) if np.ptp(values) else None
    least = min(data.min_user_items, int(sizes.max()))
    active = int((sizes >= least).sum())
    heldout = data.heldout_users if active >= FEW_USERS else max(active // 5, 1)
    return Survey(role, table.columns, found.account.read, len(found.users), len(found.items), ratings, least, heldout)

"""Fit the prices of every cell of a plan that has some."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from distfair.engine.inputs import Catalogue, Plan
from distfair.engine.sources import CandidateSource
from distfair.execution.session import Session


class Fitted(NamedTuple):
    plan: Plan
    tables: dict[str, pl.DataFrame]
    notes: list[str]


def fit_prices(
    plan: Plan,
    source: CandidateSource,
    catalogue: Catalogue,
    shards: Any,
    session: Session,
    providers: pl.Series,
    items: pl.Series,
    groups: dict[str, np.ndarray],
    demand: np.ndarray,
) -> Fitted:
    return Fitted(plan, {}, [])

"""What a run keeps of its prices: tables for people, notes on what to beware of, and what `distfair export` needs."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from distfair import components
from distfair.cells import Cell
from distfair.engine.inputs import Catalogue, Plan
from distfair.prices.frames import by_cell
from distfair.prices.gini import gini_of
from distfair.prices.holders import Holders
from distfair.prices.quotas import ALLOWED_MISS, Bounds
from distfair.prices.reranker import PricedReranker
from distfair.prices.solver import Solution

MET_SHARE = 0.01  # A small bound is met only to within this share of itself.
POOR_CARRY_OVER, NOTABLE_GAIN = 0.8, 0.05
NAMED_BOUNDS = 3


class Fit(NamedTuple):
    """Of one setting of the sweep."""

    name: str
    reranker: PricedReranker
    holders: Holders
    names: pl.Series  # of the holders
    quota: Bounds | None
    typical_scores: tuple[float, float]  # a user's mean and spread
    solutions: dict[Cell, Solution]

    def bounds(self, cell: Cell) -> Bounds:
        assert self.quota
        return self.quota.part_way(self.solutions[cell].unchanged.exposure, cell.strength or 0.0)


def tables_of(plan: Plan, fits: list[Fit]) -> dict[str, pl.DataFrame]:
    fit_of = {cell: fit for fit in fits for cell in fit.solutions}
    cells = [(cell, fit_of[cell]) for cell in plan.cells if cell in fit_of]
    parts = {
        "prices": [
            by_cell([cell], {"provider": fit.names}, {"price": fit.solutions[cell].prices}) for cell, fit in cells
        ],
        "price_fits": [_quality(fit, cell) for cell, fit in cells],
        "quotas": [_bounds(fit, cell) for cell, fit in cells if fit.quota],
    }
    return {name: pl.concat(frames) for name, frames in parts.items() if frames}


def _quality(fit: Fit, cell: Cell) -> pl.DataFrame:
    found = fit.solutions[cell]
    values = {
        "worth": found.outcome.worth / found.unchanged.worth if found.unchanged.worth else np.nan,
        "gini": np.nan if fit.quota else gini_of(found.outcome),
        "shortfall": fit.bounds(cell).misses(found.outcome.exposure).sum() if fit.quota else np.nan,
        "duality_gap": found.gap,
        "carry_over": found.carry_over,
        "passes": found.passes,
    }
    return by_cell([cell], {}, {name: np.array(value) for name, value in values.items()})


def _bounds(fit: Fit, cell: Cell) -> pl.DataFrame:
    assert fit.quota
    found, (floors, caps) = fit.solutions[cell], fit.bounds(cell)
    with_floor, with_cap = np.flatnonzero(fit.quota.floors > 0), np.flatnonzero(fit.quota.caps < 1)
    holder, is_floor = np.append(with_floor, with_cap), np.arange(len(with_floor) + len(with_cap)) < len(with_floor)
    target, exposure = np.where(is_floor, floors[holder], caps[holder]), found.outcome.exposure[holder]
    miss = np.where(is_floor, target - exposure, exposure - target)
    met = miss <= np.where(is_floor, np.minimum(ALLOWED_MISS, MET_SHARE * target), ALLOWED_MISS)
    labels = {
        "group": fit.names.gather(holder),
        "bound": pl.Series(np.where(is_floor, "floor", "cap"), dtype=pl.String),
    }
    values = {"target": target, "before": found.unchanged.exposure[holder], "exposure": exposure, "met": met}
    return by_cell([cell], labels, values)


def notes_on(fit: Fit, users: int) -> list[str]:
    """At most one of each kind for a setting: about its worst cell."""
    notes = []
    if fit.quota:
        missed = {cell: fit.bounds(cell).misses(found.outcome.exposure).sum() for cell, found in fit.solutions.items()}
        worst = max(missed, key=missed.__getitem__)
        if missed[worst] > ALLOWED_MISS:
            notes.append(_unmet(fit, worst))
    carried = [found.carry_over for found in fit.solutions.values() if _gain(fit, found) > NOTABLE_GAIN]
    if carried and (typical := float(np.median(np.nan_to_num(carried, nan=1)))) < POOR_CARRY_OVER:
        notes.append(
            f"{fit.name}: tuned on half of the users, it kept only about {max(round(typical, 1), 0):.0%} of its gain on"
            f" the others. Its figures hold for these {users:,} users. To serve it to new ones, fit it on more."
        )
    return notes


def _gain(fit: Fit, found: Solution) -> float:
    if fit.quota:
        return float(fit.quota.misses(found.unchanged.exposure).sum() - fit.quota.misses(found.outcome.exposure).sum())
    return gini_of(found.unchanged) - gini_of(found.outcome)


def _unmet(fit: Fit, cell: Cell) -> str:
    unmet = _bounds(fit, cell).filter(~pl.col("met")).with_columns(miss=(pl.col("target") - pl.col("exposure")).abs())
    named = "; ".join(
        f"{row['group']} gets {100 * row['exposure']:.3g}% against a {row['bound']} of {100 * row['target']:.3g}%"
        for row in unmet.sort("miss", descending=True, maintain_order=True).head(NAMED_BOUNDS).iter_rows(named=True)
    )
    more = len(unmet) - NAMED_BOUNDS
    others = f"; {more:,} more are in quotas.parquet, missing {unmet['miss'].sum():.1%} of exposure in all" * (more > 0)
    remedy = "Ease it, or raise evaluate.candidates" + " or reach" * bool(fit.reranker.reach)
    return f"{cell} does not meet its quota. At the nearest, {named or 'all fall just short'}{others}. {remedy}."


def serving_tables(
    plan: Plan, catalogue: Catalogue, providers: pl.Series, items: pl.Series, fits: list[Fit]
) -> dict[str, pl.DataFrame]:
    """With prices.parquet, all that an export needs. They hold nothing of any user."""
    rerankers, fit_of = plan.policies("rerankers"), {fit.name: fit for fit in fits}
    cells = [cell for cell in plan.cells if components.declared(rerankers.get(cell.reranker), "EXPORTABLE")]
    if not cells:
        return {}
    policies = []
    for cell in cells:
        policy = {"k": plan.k, "candidates": plan.candidates}
        if fit := fit_of.get(cell.reranker):
            reach = fit.reranker.reach
            own = {"kind": "prices", "worth": fit.reranker.worth._asdict(), "jitter": fit.solutions[cell].jitter}
            own |= {"reach": reach.count if reach else 0, "typical_scores": fit.typical_scores}
        else:
            own = {"kind": components.short_name(components.name_of(rerankers[cell.reranker])), "lambda": cell.strength}
            own |= {"relevance": plan.relevance}
        policies.append(json.dumps(own | policy))
    columns = {
        "item": items,
        "key": catalogue.keys,
        "providers": _lists(catalogue.owners.starts, catalogue.owners.columns),
    }
    for fit in fits:
        columns[f"holders of {fit.name}"] = _lists(fit.holders.members.indptr, fit.holders.members.indices)
        if fit.reranker.reach:
            columns[f"bar of {fit.name}"] = fit.reranker.reach.bars
    return {
        "serving_policies": by_cell(cells, {}, {}).with_columns(policy=pl.Series(policies)),
        "serving_items": pl.DataFrame(columns),
        "serving_providers": pl.DataFrame({"provider": providers}).with_columns(
            weight=pl.lit(None, pl.Float64) if catalogue.weights is None else pl.Series(catalogue.weights)
        ),
    }


def _lists(starts: np.ndarray, values: np.ndarray) -> pl.Series:
    return pl.Series(pa.LargeListArray.from_arrays(starts.astype(np.int64), values.astype(np.int32)))

"""changes.parquet: what each setting changes against the unchanged lists, and the least budget that allows it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from distfair.cells import Cell
from distfair.runs.record import Record
from distfair.statistics.significance import SIGNIFICANT, Difference, beyond_rounding
from distfair.statistics.summary import long_table
from distfair.statistics.sums import Sums, divide
from distfair.statistics.within_budget import least_budgets, sequences

GOALS = {"provider equality": "provider_gini", "provider coverage": "apcr", "item fairness": "unfairness"}
RELATED = {"provider_gini": "apcr", "apcr": "provider_gini"}
# Beside accuracy, these are given for every segment. The others are given for all users.
BY_SEGMENT = ("unfairness", "apcr", "popularity")

Policies = Mapping[str, Mapping[str, Any]]  # by name: `goal` (a metric, or None if undeclared) and `assumes`
Figures = dict[str, np.ndarray]  # a column's values [segments, cells]


def changes_table(
    sums: Sums, metrics: Sequence[str], across_lists: Mapping[str, np.ndarray], record: Record, policies: Policies
) -> pl.DataFrame:
    """`sums` is [segments, metrics, cells], with all users first."""
    cells = record.cells
    # Lists that come with neither truth nor scores have no accuracy, and then nothing is decided.
    accuracy = sums[:, metrics.index(record.accuracy_metric)] if record.accuracy_metric in metrics else None
    figures = {
        name: _per_user(sums[: None if name in (record.accuracy_metric, *BY_SEGMENT) else 1, at])
        for at, name in enumerate(metrics)
    }
    figures |= {name: _across_lists(values, record.data.evaluated_users) for name, values in across_lists.items()}
    frames = []
    for name, columns in figures.items():
        shape = columns["n"].shape
        least, error = np.full((2, *shape), np.nan)
        if accuracy and name in GOALS.values():
            gains = _gains(columns, record.metrics[name].better)
            least[0], error[0] = least_budgets(accuracy[0], cells, _tried(name, gains, cells, policies))
            least[0, ~gains] = np.nan
        payer = pays_most(accuracy) if accuracy and name == record.accuracy_metric else np.zeros(shape, bool)
        arrays = columns | {"least_budget": least, "alpha": error, "pays_most": payer}
        rows = long_table(
            cells, record.segments[: shape[0]], [name], {key: each[:, None] for key, each in arrays.items()}
        )
        assumed = [_assumption(cell, policies) for cell in cells] if name in GOALS.values() else [None]
        assumes = pl.Series(assumed, dtype=pl.String).gather(np.arange(len(rows)) // shape[0] % len(assumed))
        frames.append(rows.with_columns(assumes=assumes))
    return pl.concat(frames)


def _per_user(sums: Sums) -> Figures:
    base = sums.unchanged
    variances = divide(base.variance, base.n), divide(sums.variance, sums.n), divide(sums.covariance, sums.n)
    return {"n": sums.n.astype(np.int64)} | Difference(base.mean, sums.mean, *variances, sums.n - 1).relative()


def _across_lists(values: np.ndarray, users: int) -> Figures:
    unknown = np.full((4, 1, 1), np.nan)
    counted = np.where(np.isnan(values), 0, users)[None]
    return {"n": counted} | Difference(values[None, :1], values[None], *unknown).relative()


def _gains(figures: Figures, better: str) -> np.ndarray:
    """Which cells improve the metric for all users, by more than its interval if it has one."""
    sign, least = (1, "change_low") if better == "higher" else (-1, "change_high")
    return (sign * beyond_rounding(figures["after"][0], figures["before"][0]) > 0) & ~(sign * figures[least][0] <= 0)


def _parts(cell: Cell, policies: Policies) -> list[Mapping[str, Any]]:
    return [policies.get(name, {}) for name in (cell.noise, cell.reranker) if name != "none"]


def _tried(metric: str, gains: np.ndarray, cells: Sequence[Cell], policies: Policies) -> list[list[int]]:
    """The sequences of the policies that aim at this metric, and of those that declare no goal.

    If none aims at it, those for the related goal are tried, or else all. One that never helps needs no test.
    """
    goals = [{part.get("goal") for part in _parts(cell, policies)} for cell in cells]
    aim = next((name for name in (metric, RELATED.get(metric, metric)) if any(name in each for each in goals)), None)
    tried = [at for at, each in enumerate(goals) if each and (aim is None or each & {aim, None})]
    return [walk for walk in sequences(cells, tried) if gains[walk].any()]


def _assumption(cell: Cell, policies: Policies) -> str | None:
    return " ".join(dict.fromkeys(filter(None, (part.get("assumes") for part in _parts(cell, policies))))) or None


def pays_most(accuracy: Sums) -> np.ndarray:
    """[segments, cells]: marks the segment that loses the largest share, if that is significantly above the rest."""
    everyone, own = accuracy[:1], accuracy
    rest, ratio = everyone - own, divide(everyone.total, everyone.unchanged.total)

    def residual_squares(sums: Sums) -> np.ndarray:
        products = (sums.squares + sums.unchanged.squares - sums.moves) / 2
        return (sums.squares - 2 * ratio * products + ratio**2 * sums.unchanged.squares).clip(0)

    def change_and_variance(sums: Sums) -> tuple[np.ndarray, np.ndarray]:
        # A few users can show no spread by chance, so a segment has at least its share of everyone's.
        base = sums.unchanged.total
        share = residual_squares(everyone) * divide(base, everyone.unchanged.total)
        return divide(sums.total, base) - 1, divide(np.maximum(residual_squares(sums), share), base**2)

    (change, variance), (others, their_variance) = change_and_variance(own), change_and_variance(rest)
    z = divide(others - change, np.sqrt(variance + their_variance))
    is_clear = (z > ndtri(1 - SIGNIFICANT / 2 / max(len(z) - 1, 1))) & (change < 0)
    worst = np.where(is_clear, change, 0).argmin(0)
    return is_clear & (np.arange(len(z))[:, None] == worst)

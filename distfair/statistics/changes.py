"""changes.parquet: what each setting changes against the unchanged lists, and the least budget that allows it."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.special import ndtri

from distfair.cells import Cell
from distfair.runs.record import PolicyFacts, Record
from distfair.statistics.significance import SIGNIFICANT, Difference, beyond_rounding
from distfair.statistics.summary import long_table
from distfair.statistics.sums import Sums, divide
from distfair.statistics.within_budget import least_budgets, sequences

GOALS = {"provider equality": "provider_gini", "provider coverage": "apcr", "item fairness": "unfairness"}
RELATED = {"provider_gini": "apcr", "apcr": "provider_gini"}
# Beside accuracy, these are given for every segment. The others are given for all users.
BY_SEGMENT = ("unfairness", "apcr", "popularity")

Figures = dict[str, np.ndarray]  # a column's values [segments, cells]


def changes_table(
    sums: Sums, metrics: Sequence[str], across_lists: Mapping[str, np.ndarray], record: Record
) -> pl.DataFrame:
    """`sums` is [segments, metrics, cells], with all users first."""
    cells, by_segment = record.cells, (record.accuracy_metric, *BY_SEGMENT)
    figures = {name: _per_user(sums[:, at] if name in by_segment else sums[:1, at]) for at, name in enumerate(metrics)}
    figures |= {name: _across_lists(values, record.data.evaluated_users) for name, values in across_lists.items()}
    for columns in figures.values():
        shape = columns["n"].shape
        columns |= {"least_budget": np.full(shape, np.nan), "alpha": np.full(shape, np.nan)}
        columns["pays_most"] = np.zeros(shape, bool)
    # Lists that come with neither truth nor scores have no accuracy, and then nothing is decided.
    if record.accuracy_metric in metrics:
        accuracy = sums[:, metrics.index(record.accuracy_metric)]
        figures[record.accuracy_metric]["pays_most"] = pays_most(accuracy)
        for name in figures.keys() & GOALS.values():
            gains = _gains(figures[name], record.metrics[name].better)
            least, figures[name]["alpha"][0] = least_budgets(accuracy[0], cells, _tried(name, gains, record))
            figures[name]["least_budget"][0, gains] = least[gains]
    return pl.concat(
        long_table(
            cells, record.segments[: len(columns["n"])], [name], {key: each[:, None] for key, each in columns.items()}
        )
        for name, columns in figures.items()
    )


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


def policies_of(cell: Cell, record: Record) -> list[PolicyFacts]:
    return [record.policies[name] for name in (cell.noise, cell.reranker) if name != "none"]


def _tried(metric: str, gains: np.ndarray, record: Record) -> list[list[int]]:
    """The sequences of the policies that aim at this metric, and of those that declare no goal.

    If none aims at it, those for the related goal are tried, or else all. One that never helps needs no test.
    """
    goals = [{policy.goal for policy in policies_of(cell, record)} for cell in record.cells]
    aim = next((name for name in (metric, RELATED.get(metric, metric)) if any(name in each for each in goals)), None)
    tried = [at for at, each in enumerate(goals) if each and (aim is None or each & {aim, None})]
    return [walk for walk in sequences(record.cells, tried) if gains[walk].any()]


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

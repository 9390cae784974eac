"""Which setting to ship: for each goal, the best of those that are shown to be within the budget."""

from collections.abc import Iterable
from typing import Any

import polars as pl
from scipy.special import stdtrit

from distfair.cells import BASELINE, CELL_COLUMNS
from distfair.runs.record import Record
from distfair.runs.run import Run, cell_of, is_cell
from distfair.statistics.changes import GOALS as GOALS
from distfair.statistics.changes import policies_of
from distfair.statistics.within_budget import growth_needed

USE, TOO_FEW_USERS, TOO_COSTLY, NO_GAIN = "use", "too few users", "too costly", "no gain"
# More users are worth mentioning if they would allow this many times the gain.
WORTHWHILE = 1.25

Row = dict[str, Any]
_FIGURES = ("before", "after", "change", "change_low", "change_high")
SCHEMA: dict[str, Any] = {
    "goal": pl.String,
    "metric": pl.String,
    **dict(zip(CELL_COLUMNS, (pl.String, pl.Float64, pl.String, pl.Float64), strict=True)),
    "users": pl.Int64,
    **{f"{prefix}{figure}": pl.Float64 for prefix in ("", "accuracy_") for figure in _FIGURES},
    "pays_most": pl.String,
    **{f"pays_most_{figure}": pl.Float64 for figure in _FIGURES},
    "outcome": pl.String,
    "least_budget": pl.Float64,
    "users_needed": pl.Int64,
    "assumes": pl.String,
    **{f"{metric}_change": pl.Float64 for metric in GOALS.values()},
    "budget": pl.Float64,
}


def at_budgets(run: Run, budgets: Iterable[float]) -> pl.DataFrame:
    """The rows that decision.parquet would have at each budget. The run must have changes.parquet."""
    return decide(run.table("changes"), run.summary, run.record, budgets)


def decide(changes: pl.DataFrame, summary: pl.DataFrame, record: Record, budgets: Iterable[float]) -> pl.DataFrame:
    """A row for each budget, and each goal that the run can measure."""
    if len(record.cells) == 1 or record.accuracy_metric not in record.metrics:
        return pl.DataFrame(schema=SCHEMA)
    rule = _Rule(changes, summary, record)
    goals = [
        goal for goal, metric in GOALS.items() if rule.overall.get((BASELINE, metric), {}).get("after") is not None
    ]
    return pl.DataFrame([rule.row(goal, budget) for budget in budgets for goal in goals], SCHEMA)


class _Rule:
    def __init__(self, changes: pl.DataFrame, summary: pl.DataFrame, record: Record) -> None:
        self.record, is_all = record, pl.col("segment") == "all"
        wanted = changes.filter(is_all, pl.col("metric").is_in([record.accuracy_metric, *GOALS.values()]))
        self.overall = {(cell_of(row), row["metric"]): row for row in wanted.iter_rows(named=True)}
        self.payers = {cell_of(row): row for row in changes.filter("pays_most").iter_rows(named=True)}
        self.base = summary.filter(is_all, is_cell(BASELINE), metric=record.accuracy_metric).row(0, named=True)
        self.ranked = {metric: self._best_first(metric) for metric in GOALS.values()}

    def _best_first(self, metric: str) -> list[Row]:
        """Of equally good settings, the most accurate; of those, the first, which is the mildest."""
        tried = [row for (_, name), row in self.overall.items() if name == metric and row["least_budget"] is not None]
        return sorted(tried, key=lambda row: (-abs(row["after"] - row["before"]), self._loss(row)))

    def _accuracy(self, row: Row) -> Row:
        return self.overall[cell_of(row), self.record.accuracy_metric]

    def _loss(self, row: Row) -> float:
        return -(self._accuracy(row)["change"] or 0)

    def row(self, goal: str, budget: float) -> Row:
        metric = GOALS[goal]
        chosen = next((row for row in self.ranked[metric] if row["least_budget"] <= budget), None)
        gain = chosen or self.overall[BASELINE, metric]
        cell, (outcome, needed) = cell_of(gain), self._outcome(self.ranked[metric], chosen, budget)
        payer = self.payers.get(cell, {})
        assumptions = dict.fromkeys(policy.assumes for policy in policies_of(cell, self.record) if policy.assumes)
        return {
            **{name: gain[name] for name in ("metric", *CELL_COLUMNS, *_FIGURES, "least_budget")},
            **{f"accuracy_{name}": self._accuracy(gain)[name] for name in _FIGURES},
            **{f"pays_most_{name}": payer.get(name) for name in _FIGURES},
            **{f"{other}_change": self.overall.get((cell, other), {}).get("change") for other in GOALS.values()},
            **{"goal": goal, "users": gain["n"], "pays_most": payer.get("segment")},
            **{"outcome": outcome, "users_needed": needed, "budget": budget},
            "assumes": " ".join(assumptions) or None,
        }

    def _outcome(self, ranked: list[Row], chosen: Row | None, budget: float) -> tuple[str, int | None]:
        """With the users that it would take to pass the best setting that seems to cost half of the budget."""
        if not ranked:
            return NO_GAIN, None
        hoped = next((row for row in ranked if self._loss(row) <= budget / 2), None) or min(ranked, key=self._loss)
        if chosen:
            is_better = abs(hoped["after"] - hoped["before"]) > WORTHWHILE * abs(chosen["after"] - chosen["before"])
            return USE, self._users_needed(hoped, budget) if is_better else None
        if (self._accuracy(hoped)["change_high"] or 0) < -budget:
            return TOO_COSTLY, None
        return TOO_FEW_USERS, self._users_needed(hoped, budget)

    def _users_needed(self, row: Row, budget: float) -> int | None:
        accuracy, n = self._accuracy(row), self.base["n"]
        if accuracy["change_high"] is None:  # There is no hit, or one user: nothing to extrapolate from.
            return None
        variance = ((accuracy["change_high"] - accuracy["change"]) / stdtrit(n - 1, 0.975)) ** 2
        one_user = (1 + (self.base["std"] / self.base["mean"]) ** 2) / n
        # A loss measured on too few users is rough, so it is taken to be in the upper half of the budget.
        loss = budget / 2 if self._loss(row) >= budget else min(max(self._loss(row), budget / 2), 0.8 * budget)
        growth = max(growth_needed(budget - loss, variance, one_user, row["alpha"]), 2)
        return int(float(f"{growth * self.record.data.evaluated_users:.2g}"))

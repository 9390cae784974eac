"""The decision and the gaps between users, in plain words."""

from typing import NamedTuple

import polars as pl

from distfair.cells import BASELINE
from distfair.display.formats import number, percent
from distfair.runs.record import Record
from distfair.runs.run import cell_of, is_cell
from distfair.statistics.decision import GOALS, NO_GAIN, TOO_COSTLY, USE, Row
from distfair.statistics.segments import is_class
from distfair.statistics.significance import SIGNIFICANT

BUDGET_CAPTION = (
    "Where each curve crosses the budget, interpolated, as the paper reports it. This is no advice: a setting there is"
    " as likely to be over the budget as under it."
)
# A smaller change in another goal is not worth a figure.
NOTICEABLE = 0.005
_QUANTITIES = {
    "provider_gini": "inequality between providers",
    "apcr": "providers in a list",
    "unfairness": "unfairness to items",
}
_CLASS_NAMES = {
    "sparse": "users with the shortest histories (sparse)",
    "regular": "users with middling histories (regular)",
    "dedicated": "users with the longest histories (dedicated)",
}


class Advice(NamedTuple):
    """Whole sentences. Each is empty where there is nothing to say."""

    action: str
    gain: str = ""
    cost: str = ""
    payer: str = ""
    other_goals: str = ""
    assumes: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def heading(record: Record, budget: float | None = None) -> str:
    return f"Best settings that cost at most {_share(budget or record.budget)} of {accuracy_name(record)}"


def accuracy_name(record: Record) -> str:
    """Without truth, the budget limits the loss by the model's own scores."""
    return "accuracy" if record.accuracy_metric == "ndcg" else "predicted accuracy"


def who(segment: str) -> str:
    return "all users" if segment == "all" else _CLASS_NAMES.get(segment, f"users with {segment}")


def advise(row: Row, record: Record) -> Advice:
    """For a row of the decision, or of `at_budgets`."""
    if "outcome" not in row:
        return _of_first_release(row, record)
    if row["outcome"] != USE:
        return Advice(_why_not(row, record))
    change, accuracy = row["accuracy_change"], accuracy_name(record)
    measured = f"It costs {-change:.1%} of {accuracy}" if change <= -0.0005 else f"It lost no {accuracy} in this run"
    budget = _share(row.get("budget") or record.budget)
    cost = f"{measured}; with 95% confidence, its cost is within the {budget} budget."
    if row["users_needed"]:
        cost += f" About {row['users_needed']:,} users may allow a stronger setting."
    payer = f"{_capital(who(row['pays_most']))} pay most: {-row['pays_most_change']:.1%}." if row["pays_most"] else ""
    return Advice(f"Use {cell_of(row)}.", _gain(row, record), cost, payer, _others(row, record), row["assumes"] or "")


def _why_not(row: Row, record: Record) -> str:
    budget = f"{_share(row.get('budget') or record.budget)} of {accuracy_name(record)}"
    if row["outcome"] == NO_GAIN:
        return f"Change nothing: no setting that was tried improves {row['goal']}."
    if row["outcome"] == TOO_COSTLY:
        return f"Change nothing: every setting that helps costs more than {budget}. Try milder ones."
    enough = f"About {row['users_needed']:,} would do." if row["users_needed"] else "Evaluate more users with hits."
    users = record.data.evaluated_users
    return f"Change nothing yet: {users:,} users are too few to show that a setting costs at most {budget}. {enough}"


def _gain(row: Row, record: Record) -> str:
    before, after, providers = row["before"], row["after"], record.data.providers
    if row["metric"] == "provider_gini":
        return f"Inequality between providers falls from {before:.3f} to {after:.3f} (0 if all get the same)."
    if row["metric"] == "apcr":
        change = percent(row["change"])
        return f"A list holds {after * providers:.2f} providers, up from {before * providers:.2f} ({change})."
    return f"Attention that one item gets and another deserves falls from {before:.0%} to {after:.0%}."


def _others(row: Row, record: Record) -> str:
    effects, unmoved = [], []
    for goal, metric in GOALS.items():
        change = row[f"{metric}_change"]
        if metric == row["metric"] or change is None:
            continue
        is_better = (change > 0) == (record.metrics[metric].better == "higher")
        if abs(change) < NOTICEABLE:
            unmoved.append(goal)
        else:
            effects.append(f"{'helps' if is_better else 'harms'} {goal} ({_QUANTITIES[metric]} {percent(change)})")
    effects += [f"barely changes {' or '.join(unmoved)}"] if unmoved else []
    return f"It {' and '.join(effects)}." if effects else ""


def _of_first_release(row: Row, record: Record) -> Advice:
    """Version 0.1.0 named the best setting on one half of the users, and made no test of its cost."""
    cell, change = cell_of(row), percent(row["accuracy_change"])
    if cell == BASELINE:
        return Advice(f"Change nothing: no setting that was tried improves {row['goal']} within the budget.")
    action = f"An earlier release chose {cell} without testing its cost. Run the job again for advice."
    return Advice(action, _gain(row, record), f"On half of the users it changed {accuracy_name(record)} by {change}.")


def combining(decision: pl.DataFrame) -> str | None:
    """A warning for a decision that names different settings for its goals."""
    if len({cell_of(row) for row in decision.iter_rows(named=True)} - {BASELINE}) < 2:
        return None
    return "Choose one of these settings. Each may spend the whole budget, and they were not tested together."


def gap_sentences(gaps: pl.DataFrame, record: Record, most: int = 3) -> list[str]:
    """The largest significant gaps in the unchanged lists' accuracy: one for each attribute, and for the classes."""
    clear = gaps.filter(is_cell(BASELINE), pl.col("p") < SIGNIFICANT, metric=record.accuracy_metric)
    found: dict[str, str] = {}
    # A segment that fares worse matters more than one that fares better.
    for row in sorted(clear.iter_rows(named=True), key=lambda row: (is_class(row["segment"]), row["gap"])):
        found.setdefault("" if is_class(row["segment"]) else row["segment"].partition("=")[0], _gap(row, record))
    return list(found.values())[:most]


def _gap(row: Row, record: Record) -> str:
    size = f"{abs(row['ratio'] - 1):.0%} " if row["ratio"] is not None else ""
    side, figures = "lower" if row["gap"] < 0 else "higher", f"{number(row['mean'])} against {number(row['others'])}"
    said = f"{_capital(accuracy_name(record))} is {size}{side} for {who(row['segment'])} than for others: {figures}."
    if row["adjusted_gap"] is None or sum(map(is_class, record.segments)) < 2:
        return said
    left = row["adjusted_gap"] / row["gap"]
    remains = "all" if left > 0.9 else f"{left:.0%}" if left > 0.1 else "none"
    return f"{said} Among users with similar amounts of history, {remains} of the gap remains."


def _share(budget: float) -> str:
    return f"{100 * budget:.3g}%"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]

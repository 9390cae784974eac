"""Several models on the same users: which is best, in sentences and tables that the terminal and the page share."""

import math
from typing import Any

import polars as pl

from distfair.cells import BASELINE
from distfair.display.formats import TextTable, percent
from distfair.report import words
from distfair.runs.run import Run, is_cell
from distfair.statistics.advice import accuracy_name, who
from distfair.statistics.empty_lists import empty_lists
from distfair.statistics.significance import SIGNIFICANT

LEADING = ("recall", "provider_gini", "top_provider_share", "catalog_coverage", "popularity")
MOST_COLUMNS = 4

Row = dict[str, Any]


def is_clear(row: Row) -> bool:
    return row["p"] is not None and row["p"] < SIGNIFICANT


class Models:
    """Their unchanged lists. The first is the one to beat."""

    def __init__(self, run: Run) -> None:
        self.record, self.names = run.record, run.record.models
        self.runs = run.models
        self.first = self.runs[self.names[0]]
        self.accuracy = self.first.record.accuracy_metric
        rows = run.table("comparison").filter(is_cell(BASELINE), pl.col("mean").is_not_null()).iter_rows(named=True)
        self.rows = {(row["model"], row["segment"], row["metric"]): row for row in rows}
        self.metrics = words.in_order(list(dict.fromkeys(key[2] for key in self.rows)))
        self.empty = {name: empty_lists(self.first, self.runs[name]) for name in self.names[1:]}

    def best(self) -> str | None:
        """The most accurate of those that clearly beat the first."""
        rows = [row for name in self.names[1:] if (row := self.rows.get((name, "all", self.accuracy)))]
        better = [row for row in rows if is_clear(row) and row["change"] > 0]
        return max(better, key=lambda row: row["mean"])["model"] if better else None

    def headline(self) -> str:
        if self.accuracy != "ndcg":
            return "Without what users went on to choose, the models' accuracy cannot be compared"
        if not (best := self.best()):
            return f"No other model is clearly more accurate than {self.names[0]}"
        empty = self.empty[best]
        if empty and empty.shares[0] > empty.shares[1] and not empty.among_others["change_low"] > 0:
            return f"{best} beats {self.names[0]} only through users whom {self.names[0]} has no list for"
        return f"{best} is {self.rows[best, 'all', 'ndcg']['change']:.1%} more accurate than {self.names[0]}"

    def accuracy_sentence(self, name: str) -> str:
        row = self.rows.get((name, "all", "ndcg"))
        if not row or row["change"] is None:
            return "The one to beat." if name == self.names[0] else ""
        side = "more" if row["change"] > 0 else "less"
        verdict = f"Clearly {side} accurate" if is_clear(row) else "The difference could be chance"
        if row["change_low"] is None:
            return f"{verdict}: {percent(row['change'])}."
        interval = f"{percent(row['change_low'])} and {percent(row['change_high'])}"
        said = f"{verdict}: {percent(row['change'])}, very likely between {interval}."
        return f"{said} {self.empty_lists_sentence(name)}".strip()

    def empty_lists_sentence(self, name: str) -> str:
        if not (empty := self.empty.get(name)):
            return ""
        shares = zip((self.names[0], name), empty.shares, strict=True)
        lacking = " and ".join(f"{model} has no list for {share:.0%}" for model, share in shares if share)
        said = f"Of the users with truth, {lacking}."
        change, low, high = (empty.among_others[key] for key in ("change", "change_low", "change_high"))
        if math.isnan(low):
            return said
        figures = f"{percent(change)} ({percent(low)} to {percent(high)})"
        return f"{said} Among the others, {name} changes accuracy by {figures}."

    def payer_sentence(self, name: str) -> str:
        """The group of users that clearly loses most by a switch to this model."""
        if name == self.names[0] or self.accuracy != "ndcg" or len(self.first.record.segments) < 2:
            return ""
        rows = (self.rows.get((name, segment, "ndcg")) for segment in self.first.record.segments)
        losses = [row for row in rows if row and is_clear(row) and row["change"] < 0]
        if not losses:
            return "No group of users clearly loses by it."
        worst = min(losses, key=lambda row: row["change"])
        return f"The largest clear loss is for {who(worst['segment'])}: {percent(worst['change'])}."

    def table(self) -> list[TextTable]:
        """A row for each leading metric at each cut-off, and a column for each model."""
        record, leading = self.first.record, (self.accuracy, *LEADING)
        metrics = words.without_repeats([name for name in self.metrics if name.partition("@")[0] in leading], record)

        def shown(name: str, metric: str) -> str:
            if not (row := self.rows.get((name, "all", metric))):
                return "–"
            change = "" if row["change"] is None else f" {percent(row['change']):>7}{'*' if is_clear(row) else ' '}"
            return words.writer(metric)(row["mean"]) + change

        note = f"Changes are from {self.names[0]}. * Beyond chance, allowing for the number of comparisons."
        note += " Measures that are taken across all lists at once have no test."
        return [
            TextTable(
                f"Each model's {accuracy_name(record)} and spread of attention, in lists of {record.definitions.k}",
                ["", *(words.shortened(name, 16) for name in names)],
                [[words.metric_name(metric, record), *(shown(name, metric) for name in names)] for metric in metrics],
                note=note,
            )
            for names in self.in_groups()
        ]

    def in_groups(self) -> list[list[str]]:
        """As many as fit side by side, each time beside the first."""
        others, step = self.names[1:], MOST_COLUMNS - 1
        return [[self.names[0], *others[at : at + step]] for at in range(0, len(others) or 1, step)]

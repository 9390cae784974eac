"""What changed between two runs, and over many nights."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.display.formats import Block, TextTable, number, percent
from distfair.gate import rules
from distfair.job.gate import Gate
from distfair.job.load import load_gate
from distfair.report.overview import labelled, verdict_text
from distfair.report.page import Displayed
from distfair.runs.run import Run, cell_of, is_cell
from distfair.runs.verdict import Verdict
from distfair.statistics.comparison import Comparison

MOST_ROWS, SIGNIFICANT, BAR = 8, 0.05, 30
# Others restate these, and would fill the list of the largest changes.
LEADING = ["ndcg", "recall", "ndcg_quality", "unfairness", "apcr", "provider_gini", "item_gini", "catalog_coverage"]


Place = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Changes(Displayed):
    """Paired differences between two runs, and the verdict of a gate if one was given."""

    comparison: Comparison
    verdict: Verdict | None

    @property
    def differences(self) -> pl.DataFrame:
        return self.comparison.table

    @property
    def providers(self) -> pl.DataFrame:
        return self.comparison.providers

    def blocks(self) -> list[Block]:
        return [*_blocks(self.comparison), *([verdict_text(self.verdict)] if self.verdict else [])]


def compare(base: Place | Run, new: Place | Run, gate: Gate | Mapping[str, Any] | Place | None = None) -> Changes:
    """Compare two runs on the users that both have. `gate` holds `rules`."""
    checked = None if gate is None else load_gate(gate)
    before, after = (each if isinstance(each, Run) else Run.open(each) for each in (base, new))
    if checked:
        rules.require_known_metrics(checked, list(before.record.metrics | after.record.metrics))
    comparison = Comparison(before, after)
    return Changes(comparison, rules.judge(checked, after, [comparison]) if checked else None)


def _blocks(comparison: Comparison) -> list[Block]:
    base, new, rows = comparison.base, comparison.new, comparison.table
    shared = f"{len(comparison.new_rows):,} of {len(new.population):,} users"
    shared += f" and {len(comparison.cells):,} of {len(new.record.cells):,} settings"
    heading = labelled([("Before", str(base.folder)), ("After", str(new.folder)), ("Paired", shared)])
    leading = rows.filter(pl.col("metric").is_in(LEADING))
    blocks: list[Block | None] = [
        heading,
        _by_class(leading, new),
        _largest(leading, rows["p"].count()),
        _providers(comparison),
    ]
    return [block for block in blocks if block]


def _by_class(rows: pl.DataFrame, new: Run) -> TextTable:
    classes = [segment for segment in new.record.segments if "=" not in segment]
    found = {(row["metric"], row["segment"]): row for row in rows.filter(is_cell(BASELINE)).iter_rows(named=True)}

    def change(row: dict | None) -> str:
        return percent(row["change"]) + ("*" if row["p"] is not None and row["p"] < SIGNIFICANT else " ") if row else ""

    lines = [
        [
            metric,
            number(overall["before"]),
            number(overall["after"]),
            *(change(found.get((metric, name))) for name in classes),
        ]
        for metric in LEADING
        if metric != "ndcg_quality" and (overall := found.get((metric, "all")))
    ]
    return TextTable(
        "The lists without noise or re-ranking", ["metric", "before", "after", *classes], lines, note="* Significant."
    )


def _largest(rows: pl.DataFrame, count: int) -> Block:
    significant = rows.filter(pl.col("p") < SIGNIFICANT)
    if significant.is_empty():
        return f"No change is significant, after correcting for {count:,} comparisons."
    # Neighbouring cells move together, so each metric and segment gets one line.
    ranked = significant.sort(-pl.col("change").abs(), maintain_order=True).unique(
        ["metric", "segment"], keep="first", maintain_order=True
    )
    lines = [
        [
            *(row["metric"], row["segment"], str(cell_of(row)), "worse" if row["worsening"] > 0 else "better"),
            *(number(row["before"]), number(row["after"]), percent(row["change"])),
            f"{percent(row['change_low'])} to {percent(row['change_high'])}",
        ]
        for row in ranked.head(MOST_ROWS).iter_rows(named=True)
    ]
    header = ["metric", "segment", "setting", "it got", "before", "after", "change", "95% interval"]
    return TextTable(f"The largest significant changes, corrected for {count:,} comparisons", header, lines, labels=4)


def _providers(comparison: Comparison) -> TextTable | None:
    moved = comparison.providers.filter(pl.col("move").abs() >= 5e-5).head(MOST_ROWS).rows()
    lines = [[name[:40], f"{before:.2%}", f"{after:.2%}", f"{100 * move:+.2f}"] for name, before, after, move in moved]
    header = ["provider", "before", "after", "points"]
    return TextTable("Providers whose share of exposure moved most", header, lines) if lines else None


def trend(runs: list[Run], metric: str, cell: Cell, segment: str) -> pl.DataFrame:
    wanted = is_cell(cell) & (pl.col("segment") == segment) & (pl.col("metric") == metric)
    rows = [
        {"name": run.record.name, "started": run.record.started, "folder": str(run.folder)}
        | {"gate": run.record.gate.outcome if run.record.gate else "", **row}
        for run in runs
        for row in run.summary.filter(wanted)
        .drop_nulls("mean")
        .select("mean", "ci_low", "ci_high")
        .iter_rows(named=True)
    ]
    return pl.DataFrame(rows)


def trend_table(nights: pl.DataFrame, title: str) -> TextTable:
    low, high, first = (
        float(value)
        for value in nights.select(pl.min("mean").alias("a"), pl.max("mean").alias("b"), pl.first("mean")).row(0)
    )
    lines = [
        [
            *(f"{row['started']:%Y-%m-%d %H:%M}", row["name"], row["gate"]),
            "·" * round(BAR * (row["mean"] - low) / (high - low or 1)) + "●",
            *(number(row["mean"]), f"{number(row['ci_low'])} to {number(row['ci_high'])}"),
            percent(row["mean"] / first - 1 if first else None),
        ]
        for row in nights.iter_rows(named=True)
    ]
    return TextTable(
        title, ["started (UTC)", "job", "gate", "low to high", "mean", "95% interval", "since first"], lines, labels=4
    )

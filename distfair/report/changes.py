"""What changed between runs, and over many nights."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from distfair.cells import BASELINE
from distfair.display.formats import Block, TextTable, number, percent
from distfair.errors import InputError
from distfair.gate import rules
from distfair.job.gate import Gate
from distfair.job.load import load_gate
from distfair.report.overview import labelled
from distfair.report.page import Displayed
from distfair.runs.run import Run, cell_of, is_cell
from distfair.runs.verdict import Verdict
from distfair.statistics.comparison import Comparison, compare_models, require_same_definitions
from distfair.statistics.significance import SIGNIFICANT

MOST_ROWS, BAR = 8, 30
# Others restate these, and would fill the list of the largest changes.
LEADING = ["ndcg", "recall", "ndcg_quality", "unfairness", "apcr", "provider_gini", "item_gini", "catalog_coverage"]

RunLike = str | os.PathLike[str] | Run
GateLike = Gate | Mapping[str, Any] | str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Changes(Displayed):
    """The differences between two runs, and the verdict of a gate if one was given."""

    comparison: Comparison
    verdict: Verdict | None

    @property
    def differences(self) -> pl.DataFrame:
        """The cell columns, segment, metric, n, n_before, before, after, change with its interval, worsening, p."""
        return self.comparison.table

    @property
    def providers(self) -> pl.DataFrame:
        """Each provider's share of exposure: provider, before, after, move."""
        return self.comparison.providers

    @property
    def table(self) -> pl.DataFrame:
        """The same differences in the layout of comparison.parquet."""
        return compare_models(_named([self.comparison.base, self.comparison.new]))

    def blocks(self) -> list[Block]:
        verdict = [labelled([("Gate", line) for line in self.verdict.lines()])] if self.verdict else []
        return [*_blocks(self.comparison, with_notes=not verdict), *verdict]


@dataclass(frozen=True, repr=False)
class ModelChanges(Displayed):
    """Several runs, each against the first."""

    table: pl.DataFrame  # as comparison.parquet

    @property
    def differences(self) -> pl.DataFrame:
        return self.table

    def blocks(self) -> list[Block]:
        return [models_table(self.table)]


def compare(base: RunLike, new: RunLike, *others: Any, gate: GateLike | None = None) -> Changes | ModelChanges:
    """Compare runs with the first of them, over all of each run's users.

    Args:
        base: The run to beat: its folder, or what `run` or `open_run` returned.
        new: The run to compare with it.
        others: Further runs.
        gate: For two runs, rules to judge `new` by: a mapping or a YAML file that holds `rules`, or a job file.

    Returns:
        For two runs: `differences`, `providers`, and the gate's `verdict`. For any number: `table`, which has the
        columns of comparison.parquet, with each run named by its folder.

    Example:
        >>> changes = distfair.compare("runs/monday", "runs/tuesday", gate="nightly.yaml")
        >>> changes.verdict.outcome
        'passed'
    """
    if len(others) == 1 and _is_gate(others[0]):  # The gate may also be the third argument.
        gate, others = gate or others[0], ()
    checked = None if gate is None else load_gate(gate)
    if checked and others:
        raise InputError("gate: judges one run against one baseline. Give two runs, or leave the gate out.")
    runs = [each if isinstance(each, Run) else Run.open(each) for each in (base, new, *others)]
    if others:
        return ModelChanges(compare_models(_named(runs)))
    before, after = runs
    comparison = Comparison(before, after)
    if not checked:
        return Changes(comparison, None)
    rules.require_known_metrics(checked, list(before.record.metrics | after.record.metrics))
    require_same_definitions(before, after.record)
    return Changes(comparison, rules.judge(checked, after, [comparison]))


def _is_gate(given: Any) -> bool:
    if isinstance(given, str | os.PathLike):
        return os.path.isfile(given) or os.fspath(given).lower().endswith((".yaml", ".yml"))  # noqa: PTH113
    return not isinstance(given, Run)


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """By the shortest names that tell them apart."""
    names = [PurePosixPath(run.folder.root).name for run in runs]
    if len(set(names)) < len(runs):
        names = [run.folder.shown for run in runs]
    if len(set(names)) < len(runs):
        names = [f"{name} ({at})" for at, name in enumerate(names, 1)]
    return dict(zip(names, runs, strict=True))


def _blocks(comparison: Comparison, with_notes: bool) -> list[Block]:
    base, new, rows = comparison.base, comparison.new, comparison.table
    shared = f"{comparison.shared_users.share:.0%} of the later run's users"
    shared += f", and {len(comparison.cells):,} of its {len(new.record.cells):,} settings"
    heading = [
        *(
            (label, f"{run.folder.shown}, {run.record.data.evaluated_users:,} users")
            for label, run in (("Before", base), ("After", new))
        ),
        ("In both", shared),
        *(("Note", note) for note in comparison.notes if with_notes),
    ]
    leading = rows.filter(pl.col("metric").is_in(LEADING))
    classes = [segment for segment in comparison.segments if "=" not in segment]
    blocks: list[Block | None] = [
        labelled(heading),
        _by_class(leading, classes),
        _largest(leading, rows["p"].count()),
        _providers(comparison),
    ]
    return [block for block in blocks if block]


def _marked(row: dict | None) -> str:
    if not row or row["change"] is None:
        return ""
    return percent(row["change"]) + ("*" if row["p"] is not None and row["p"] < SIGNIFICANT else " ")


def _by_class(rows: pl.DataFrame, classes: list[str]) -> TextTable:
    found = {(row["metric"], row["segment"]): row for row in rows.filter(is_cell(BASELINE)).iter_rows(named=True)}
    lines = [
        [
            metric,
            number(overall["before"]),
            number(overall["after"]),
            *(_marked(found.get((metric, name))) for name in classes),
        ]
        for metric in LEADING
        if metric != "ndcg_quality" and (overall := found.get((metric, "all")))
    ]
    note = "* Significant. Gini and coverage have no test."
    return TextTable("The lists without noise or re-ranking", ["metric", "before", "after", *classes], lines, note=note)


def _largest(rows: pl.DataFrame, count: int) -> Block:
    significant = rows.filter(pl.col("p") < SIGNIFICANT)
    if significant.is_empty():
        return f"No change is significant, after correcting for {count:,} comparisons."
    # Neighbouring cells move together, so each metric and segment gets one line.
    ranked = significant.sort(-pl.col("worsening").abs(), maintain_order=True).unique(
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


def models_table(comparison: pl.DataFrame) -> TextTable:
    """The unchanged lists of each model, for all users."""
    rows = comparison.filter(is_cell(BASELINE), pl.col("metric").str.split("@").list[0].is_in(LEADING), segment="all")
    first, *others = comparison["model"].unique(maintain_order=True)
    found = {(row["metric"], row["model"]): row for row in rows.iter_rows(named=True)}

    def figures(metric: str, model: str) -> list[str]:
        row = found.get((metric, model))
        return [number(row["mean"] if row else None), _marked(row)]

    lines = [
        [metric, figures(metric, first)[0], *(text for model in others for text in figures(metric, model))]
        for metric in rows["metric"].unique(maintain_order=True)
        if metric != "ndcg_quality"
    ]
    header, groups = ["metric", "mean", *["mean", "change"] * len(others)], ["", first]
    groups += [model for model in others for _ in range(2)]
    return TextTable(
        f"Each model against {first}", header, lines, groups, "* Significant. Gini and coverage have no test."
    )


def trend_tables(nights: pl.DataFrame, what: str) -> list[TextTable]:
    """One for each job, since another job's figures are no earlier night's."""
    return [_trend_table(own, f"{name}: {what}") for (name,), own in nights.group_by("name", maintain_order=True)]


def _trend_table(nights: pl.DataFrame, title: str) -> TextTable:
    means = nights["mean"].to_list()
    low, high, first = min(means), max(means), means[0]
    lines = [
        [
            *(str(row["night"]), row["gate"]),
            "·" * round(BAR * (row["mean"] - low) / (high - low or 1)) + "●",
            *(f"{row['users']:,}", number(row["mean"]), f"{number(row['ci_low'])} to {number(row['ci_high'])}"),
            percent(row["mean"] / first - 1 if first else None),
        ]
        for row in nights.iter_rows(named=True)
    ]
    header = ["night", "gate", "low to high", "users", "mean", "95% interval", "since first"]
    return TextTable(title, header, lines, labels=3)

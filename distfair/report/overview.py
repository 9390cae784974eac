"""A run on one screen: what was read, what noise and re-ranking do, and which setting to ship."""

import textwrap
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from distfair.cells import Cell
from distfair.display.formats import Block, TextTable, number, percent
from distfair.models.facts import ModelFacts
from distfair.runs.record import DataFacts, Record
from distfair.runs.run import Run, cell_of
from distfair.runs.verdict import Verdict
from distfair.statistics.advice import advise

WIDTH, MOST_ROWS = 100, 12
ACCURACY_NAMES = {"ndcg_100": "NDCG@100", "recall_20": "Recall@20", "recall_50": "Recall@50"}


def overview(run: Run) -> list[Block]:
    record = run.record
    facts = [*data_lines(record.data), *model_lines(record.model), ("Evaluated", evaluated(record))]
    advice = [
        (row["goal"].capitalize(), " ".join(sentences(row, record))) for row in run.decision.iter_rows(named=True)
    ]
    blocks: list[Block | None] = [labelled(facts), noise_table(run, MOST_ROWS), budget_table(run, MOST_ROWS)]
    if advice:
        heading = f"Best within {budget_text(record)} of {record.accuracy_metric}"
        halves = "chosen on half of the users, measured on the other half, with 95% intervals"
        blocks.append(f"{heading} ({halves})\n" + labelled([(f"  {goal}", text) for goal, text in advice], 21))
    if record.gate:
        blocks.append(verdict_text(record.gate))
    return [block for block in blocks if block]


def budget_text(record: Record) -> str:
    return f"{100 * record.budget:.3g}%"


def labelled(lines: list[tuple[str, str]], indent: int = 11) -> str:
    """A label is shown once for the lines that share it."""
    shown, before = [], None
    for label, text in lines:
        margin = ("" if label == before else label).ljust(indent)
        wrapper = textwrap.TextWrapper(WIDTH, margin, " " * indent, break_long_words=False, break_on_hyphens=False)
        shown.append(wrapper.fill(text))
        before = label
    return "\n".join(shown)


def data_lines(data: DataFacts) -> list[tuple[str, str]]:
    lines = [("Read", "Generated data, not real users.")] if data.generated else []
    for account in data.accounts:
        name = PurePosixPath(account.source).name or account.role
        lines.append(("Read", f"{name}: {account}"))
    return [*lines, *(("Note", note) for note in data.notes)]


def model_lines(model: ModelFacts) -> list[tuple[str, str]]:
    epochs = f" (epoch {model.best_epoch} of {len(model.curve)} was best)" if model.curve else ""
    origin = {"trained": f"trained{epochs}", "reused": "reused from an earlier run"}.get(
        model.origin, f"from {model.location}"
    )
    lines = [("Model", f"{model.kind}, {origin}")]
    width = max(map(len, model.accuracy), default=0)
    for name, accuracy in model.accuracy.items():
        figures = "  ".join(f"{ACCURACY_NAMES[measure]} {value:.3f}" for measure, value in accuracy.items())
        lines.append(("Model", f"{name:{width}}  test {figures}"))
    return lines


def evaluated(record: Record) -> str:
    data, settings = record.data, record.definitions
    counts = {"user": data.evaluated_users, "round": settings.rounds, "setting": len(record.cells)}
    size = " × ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items())
    providers = f"{data.providers:,} providers" if data.providers else "no providers"
    time = f"{record.timings.get('evaluate', 0):.1f} s" + (f" on {record.hardware}" if record.hardware else "")
    return (
        f"{size} in {time}; top {settings.k} of {settings.candidates} candidates, {data.catalogue:,} items, {providers}"
    )


def noise_name(cell: Cell) -> str:
    return "none" if cell.noise == "none" else f"{cell.noise} {cell.scale:g}"


def statistic(run: Run, column: str = "mean") -> dict[tuple[Cell, str, str], Any]:
    """By cell, segment and metric, for the cells without re-ranking."""
    rows = run.summary.filter(pl.col("reranker") == "none").iter_rows(named=True)
    return {(cell_of(row), row["segment"], row["metric"]): row[column] for row in rows}


def spread_over(items: list, most: int) -> list:
    """At most `most` of them, evenly, with both ends."""
    return items if len(items) <= most else [items[round(at * (len(items) - 1) / (most - 1))] for at in range(most)]


def noise_table(run: Run, most_rows: int) -> TextTable:
    record, means = run.record, statistic(run)
    classes = [segment for segment in record.segments if "=" not in segment]
    columns = [(metric, segment) for metric in (record.accuracy_metric, "unfairness") for segment in classes]
    columns.append(("paper_unfairness", "all"))
    cells = [cell for cell in record.cells if cell.reranker == "none"]
    shown = spread_over(cells, most_rows)
    rows = [
        [noise_name(cell), *(_fixed(means[cell, segment, metric]) for metric, segment in columns)] for cell in shown
    ]
    note = f"{len(shown)} of {len(cells)} noise settings; the summary has all." if shown != cells else ""
    title = "Noise, by class of user" if len(classes) > 1 else "Noise"
    return TextTable(
        title, ["noise", *(segment for _, segment in columns)], rows, ["", *(metric for metric, _ in columns)], note
    )


def _fixed(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def budget_table(run: Run, most_rows: int) -> TextTable | None:
    record = run.record
    found = run.budget.filter(pl.col("segment") == "all", pl.col("reranker") != "equity").drop_nulls("apcr")
    rows = [
        [
            noise_name(Cell(row["noise"], row["scale"])),
            row["reranker"],
            f"{row['lambda']:.3g}",
            *(number(row[name]) for name in ("base_apcr", "apcr")),
            percent(row["gain"]),
            f"{row['base_apcr'] * record.data.providers:.1f} to {row['apcr'] * record.data.providers:.1f}",
            "yes" if row["reached"] else "never",
        ]
        for row in found.head(most_rows).iter_rows(named=True)
    ]
    notes = [f"{len(rows)} of {len(found)} rows; budget.parquet has all."] if len(rows) < len(found) else []
    if any(row[-1] == "never" for row in rows):
        notes.append(f"never: {record.accuracy_metric} does not fall that far; the row is for the largest lambda.")
    header = ["noise", "re-ranker", "lambda", "APCR before", "after", "gain", "providers a list", "budget spent"]
    title = f"Provider coverage for {budget_text(record)} of {record.accuracy_metric}"
    return TextTable(title, header, rows, note=" ".join(notes), labels=2) if rows else None


def sentences(row: dict[str, Any], record: Record) -> list[str]:
    """A row of the decision, in plain words."""
    return list(filter(None, advise(row, record)))


def verdict_text(verdict: Verdict) -> str:
    return labelled([("Gate", line) for line in verdict.lines()])

"""Judge a run by a gate's rules. What is missing, null or NaN never passes."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from distfair.cells import Cell
from distfair.errors import InputError
from distfair.job.gate import Gate, Rule
from distfair.runs.record import Record
from distfair.runs.run import Run
from distfair.runs.verdict import Verdict
from distfair.statistics.comparison import KEY, Comparison, holm
from distfair.statistics.summary import WITHOUT_RERANKING


class Worsening(NamedTuple):
    text: str
    too_large: bool
    p: float  # NaN for a metric across lists, which its size alone must judge


def require_known_metrics(gate: Gate, metrics: list[str]) -> None:
    for rule in gate.rules:
        if rule.metric not in metrics:
            raise InputError(f"gate.rules: metric {rule.metric!r} is unknown. Use one of {', '.join(metrics)}.")


def judge(gate: Gate, new: Run, comparisons: list[Comparison]) -> Verdict:
    """`comparisons` are with the baseline, then with an older run for a slow slide. The first night has none."""
    baseline, anchor, *_ = (*(str(each.base.folder) for each in comparisons), None, None)
    verdict = Verdict(outcome="passed", at=datetime.now(UTC), baseline=baseline, anchor=anchor)
    means = _by_key(new.summary)
    worsenings: list[Worsening] = []
    for rule in gate.rules:
        scope = _scope(rule, new.record, verdict)
        for cell, segment in scope:
            _check_level(rule, cell, segment, means.get((*cell, segment, rule.metric), {}).get("mean"), verdict)
        if rule.worse_by is not None and scope:
            for comparison in comparisons:
                worsenings += _worsenings(rule, scope, comparison, comparison is comparisons[0], verdict)
    corrected = holm(np.array([each.p for each in worsenings]))
    for each, p in zip(worsenings, corrected, strict=True):
        if each.too_large and not p > gate.alpha:
            verdict.failures.append(each.text + ("" if math.isnan(p) else f", p = {p:.1g}"))
    verdict.checks += len(worsenings)
    verdict.failures, verdict.notes = list(dict.fromkeys(verdict.failures)), list(dict.fromkeys(verdict.notes))
    verdict.outcome = "failed" if verdict.failures else "passed"
    return verdict


def _by_key(rows: pl.DataFrame) -> dict[tuple, dict]:
    return {tuple(row[column] for column in KEY): row for row in rows.iter_rows(named=True)}


def _cells_of(rule: Rule, record: Record) -> list[Cell]:
    if rule.cells:
        return [cell for cell in record.cells if any(pattern.matches(cell) for pattern in rule.cells)]
    return [cell for cell in record.cells if rule.metric not in WITHOUT_RERANKING or cell.reranker == "none"]


def _scope(rule: Rule, record: Record, verdict: Verdict) -> list[tuple[Cell, str]]:
    if rule.metric not in record.metrics:
        verdict.failures.append(f"{rule.metric}: the run has no such metric")
        return []
    for pattern in rule.cells:
        if not any(map(pattern.matches, record.cells)):
            verdict.failures.append(f"{rule.metric}: the run has no cell with {pattern}")
    segments = rule.segments or (record.segments if record.metrics[rule.metric].per_user else ["all"])
    return [(cell, segment) for cell in _cells_of(rule, record) for segment in segments]


def _place(rule: Rule, cell: Cell, segment: str) -> str:
    return f"{rule.metric} at {cell}, for {segment}"


def _lacks(rule: Rule, cell: Cell, segment: str, what: str, verdict: Verdict) -> None:
    # A rare value of an attribute comes and goes, and should wake nobody who did not ask for it.
    if "=" in segment and not rule.segments:
        verdict.notes.append(f"Segment {segment} has too few users to judge.")
    else:
        verdict.failures.append(f"{_place(rule, cell, segment)}: {what}")


def _check_level(rule: Rule, cell: Cell, segment: str, mean: float | None, verdict: Verdict) -> None:
    verdict.checks += rule.min is not None or rule.max is not None
    if mean is None or not math.isfinite(mean):
        _lacks(rule, cell, segment, "has no value", verdict)
    elif rule.min is not None and mean < rule.min:
        verdict.failures.append(f"{_place(rule, cell, segment)}: {mean:.4g} is below {rule.min:g}")
    elif rule.max is not None and mean > rule.max:
        verdict.failures.append(f"{_place(rule, cell, segment)}: {mean:.4g} is above {rule.max:g}")


def _worsenings(
    rule: Rule, scope: list[tuple[Cell, str]], comparison: Comparison, is_baseline: bool, verdict: Verdict
) -> list[Worsening]:
    """The baseline must have all that the rule asks for. An older run is used as far as it goes."""
    rows = _by_key(comparison.differences([rule.metric])) if rule.metric in comparison.metrics else {}
    shared, found = set(comparison.cells), []
    if is_baseline:
        _check_cells(rule, comparison, verdict)
    for cell, segment in scope:
        row = rows.get((*cell, segment, rule.metric))
        if row and row["worsening"] is not None and row["n"] > 1:
            since = "" if is_baseline else f" since {comparison.base.record.started:%Y-%m-%d}, in a slow slide"
            figures = f"{row['before']:.4g} to {row['after']:.4g}{since}, {row['worsening']:.1%} worse"
            p = math.nan if row["p_worse"] is None else row["p_worse"]
            found.append(Worsening(f"{_place(rule, cell, segment)}: {figures}", row["worsening"] > rule.worse_by, p))
        elif is_baseline and cell in shared:
            _lacks(rule, cell, segment, "has no values to pair with the baseline's", verdict)
    return found


def _check_cells(rule: Rule, comparison: Comparison, verdict: Verdict) -> None:
    base, new, shared = comparison.base.record, comparison.new.record, set(comparison.cells)
    # An `auto` grid may gain or lose a few rungs at its ends, as long as others still pair.
    paired_kinds = {kind for cell in shared for kind, value in (cell[:2], cell[2:]) if value}
    moving = {*base.automatic, *new.automatic} & paired_kinds
    for cell in _cells_of(rule, base):
        if cell not in shared and not moving & {cell.noise, cell.reranker}:
            verdict.failures.append(f"{rule.metric} at {cell}: the baseline has this cell, and the run does not")
    ours = _cells_of(rule, new)
    if not shared.intersection(ours):
        verdict.failures.append(f"{rule.metric}: none of the rule's cells is in the baseline")
    elif unpaired := len(set(ours) - shared):
        verdict.notes.append(f"Not in the baseline, so not compared: {unpaired} of {len(ours)} cells.")

"""Judge a run by a gate's rules. What is missing, null or NaN never passes."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from distfair.cells import CELL_COLUMNS, Cell
from distfair.errors import InputError
from distfair.gate import inputs, worsenings
from distfair.gate.log import Entry
from distfair.gate.spread import with_spread
from distfair.job.gate import Gate, Rule
from distfair.runs.record import Record
from distfair.runs.run import Run
from distfair.runs.verdict import RuleResult, Verdict
from distfair.statistics.comparison import Comparison
from distfair.statistics.segments import is_class
from distfair.statistics.summary import WITHOUT_RERANKING
from distfair.storage.digests import digest


def require_known_metrics(gate: Gate, metrics: Sequence[str]) -> None:
    for rule in gate.rules:
        if rule.metric not in metrics:
            raise InputError(f"gate.rules: metric {rule.metric!r} is unknown. Use one of {', '.join(metrics)}.")


def gate_digest(gate: Gate) -> str:
    return digest(gate.model_dump_json(exclude_defaults=True))


def judge(
    gate: Gate,
    new: Run,
    comparisons: Sequence[Comparison],
    spread: pl.DataFrame | None = None,
    earlier: Sequence[Entry] = (),
) -> Verdict:
    """`comparisons` are with the baseline, then with an older run for a slow slide. The first night has none.

    Faults in the data come first among the failures, because they explain what the rules find.
    """
    verdict = Verdict(outcome="passed", at=datetime.now(UTC), gate_digest=gate_digest(gate))
    if comparisons:
        baseline = comparisons[0].base
        verdict.baseline, verdict.baseline_night, verdict.checks = str(baseline.folder), baseline.record.night, 1
        verdict.anchor = str(comparisons[1].base.folder) if len(comparisons) > 1 else None
        verdict.failures += inputs.shrunk(comparisons[0], gate.max_shrink)
        verdict.notes += comparisons[0].notes
    stale, notes = inputs.repeated(new.record, earlier)
    verdict.failures += stale
    verdict.notes += notes
    judged, frames = [_RuleCheck(rule, new, verdict) for rule in gate.rules], []
    for at, each in enumerate(judged):
        each.check_levels()
        for comparison in comparisons if each.rule.worse_by is not None else []:
            if (rows := each.differences(comparison, comparison is comparisons[0])) is not None:
                frames.append(with_spread(rows, spread).with_columns(rule=at))
    if frames:
        checks = worsenings.tested(pl.concat(frames), gate.alpha)
        verdict.checks += len(checks)
        verdict.failures += worsenings.failures(checks)
        for at, each in enumerate(judged):
            worsenings.fill_in(each.result, checks.filter(rule=at))
    verdict.failures += [line for each in judged for line in each.failures()]
    verdict.rules = [each.result for each in judged]
    verdict.failures, verdict.notes = list(dict.fromkeys(verdict.failures)), list(dict.fromkeys(verdict.notes))
    verdict.outcome = "failed" if verdict.failures else "passed"
    return verdict


def _cells_of(rule: Rule, record: Record) -> list[Cell]:
    if rule.cells:
        return [cell for cell in record.cells if any(pattern.matches(cell) for pattern in rule.cells)]
    return [cell for cell in record.cells if rule.metric not in WITHOUT_RERANKING or cell.reranker == "none"]


class _RuleCheck:
    """One rule on one run: its bounds, what it finds missing, and the differences that it asks to have tested."""

    def __init__(self, rule: Rule, run: Run, verdict: Verdict) -> None:
        self.rule, self.run, self.verdict = rule, run, verdict
        self.result = RuleResult(metric=rule.metric, limit=rule.in_words())
        self.problems: dict[tuple[str, str], list[str]] = {}  # by their kind and segment
        rows = run.summary.filter(pl.col("mean").is_finite(), metric=rule.metric).select(
            *CELL_COLUMNS, "segment", "mean"
        )
        self.measured = {row[:-1]: row[-1] for row in rows.rows()}  # tonight's means, by cell and segment
        facts = run.record.metrics.get(rule.metric)
        self.cells = _cells_of(rule, run.record) if facts else []
        self.segments = rule.segments or (run.record.segments if facts and facts.per_user else ["all"])
        if not facts:
            self._fail("metric", "", f"{rule.metric}: the run has no such metric")
        for pattern in rule.cells:
            if not any(map(pattern.matches, run.record.cells)):
                self._fail(str(pattern), "", f"{rule.metric}: the run has no cell with {pattern}")

    def failures(self) -> list[str]:
        """One line for each kind of problem and segment, however many cells have it."""
        return [first + worsenings.more_cells(len(others)) for first, *others in self.problems.values()]

    def _fail(self, kind: str, segment: str, text: str) -> None:
        self.problems.setdefault((kind, segment), []).append(text)
        self.result.passed = False

    def _fail_at(self, cell: Cell, segment: str, kind: str, text: str) -> None:
        self._fail(kind, segment, f"{self.rule.metric} {worsenings.place(cell, segment)}: {text}")

    def _lacks(self, cell: Cell, segment: str, text: str) -> None:
        # A small segment comes and goes, and should wake nobody who did not ask for it.
        if segment != "all" and not self.rule.segments:
            self.verdict.notes.append(f"Segment {segment} has too few users to judge, tonight or in the baseline.")
        else:
            self._fail_at(cell, segment, "missing", text)

    def check_levels(self) -> None:
        rule, result = self.rule, self.result
        for cell in self.cells:
            for segment in self.segments:
                mean, had_passed = self.measured.get((*cell, segment)), result.passed
                self.verdict.checks += rule.min is not None or rule.max is not None
                if mean is None:
                    self._lacks(cell, segment, "has no value")
                elif rule.min is not None and mean < rule.min:
                    self._fail_at(cell, segment, "min", f"{mean:.4g} is below {rule.min:g}")
                elif rule.max is not None and mean > rule.max:
                    self._fail_at(cell, segment, "max", f"{mean:.4g} is above {rule.max:g}")
                if not result.place or had_passed != result.passed:
                    result.place, result.after = worsenings.place(cell, segment), mean

    def differences(self, comparison: Comparison, is_baseline: bool) -> pl.DataFrame | None:
        """The baseline must have all that the rule asks for. An older run is used as far as it goes."""
        metric, shared, base = self.rule.metric, set(comparison.cells), comparison.base.record
        cells, segments = [cell for cell in self.cells if cell in shared], self.segments
        if not comparison.has_classes:  # All users stand in for the classes.
            segments = list(dict.fromkeys("all" if is_class(name) else name for name in segments))
        if is_baseline and self.cells:
            self._check_cells(comparison)
            if metric not in comparison.metrics:
                self._fail("metric", "", f"{metric}: the baseline has no such metric")
        if not cells or metric not in comparison.metrics:
            return None
        rows = comparison.differences([metric], cells).drop_nulls("worsening")
        rows = rows.filter(pl.col("segment").is_in(segments), pl.min_horizontal("n", "n_before") > 1)
        if is_baseline:
            found = set(rows.select(*CELL_COLUMNS, "segment").rows())
            for cell, segment in ((cell, segment) for cell in cells for segment in segments):
                if (*cell, segment) not in found and (*cell, segment) in self.measured:
                    self._lacks(cell, segment, "has too few values to compare with the baseline's")
        since = None if is_baseline else str(base.night or base.started.date())
        return rows.with_columns(limit=pl.lit(self.rule.worse_by, pl.Float64), since=pl.lit(since, pl.String))

    def _check_cells(self, comparison: Comparison) -> None:
        base, new, shared, metric = comparison.base.record, self.run.record, set(comparison.cells), self.rule.metric
        # An `auto` grid may gain or lose a few values at its ends, as long as others still pair.
        paired_kinds = {kind for cell in shared for kind, value in (cell[:2], cell[2:]) if value}
        moving = {*base.automatic, *new.automatic} & paired_kinds
        for cell in _cells_of(self.rule, base):
            if cell not in shared and not moving & {cell.noise, cell.reranker}:
                self._fail("cell", "", f"{metric} at {cell}: the baseline has this cell, and the run does not")
        if not shared.intersection(self.cells):
            self._fail("cells", "", f"{metric}: none of the rule's cells is in the baseline")
        elif unpaired := len(set(self.cells) - shared):
            self.verdict.notes.append(f"Not in the baseline, so not compared: {unpaired} of {len(self.cells)} cells.")

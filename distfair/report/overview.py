"""A run on one screen: what was read, what the lists are like, and which setting to ship."""

import textwrap

from distfair.display.formats import WIDTH, Block, printable
from distfair.report import facts, findings, words
from distfair.report.facts import data_lines as data_lines
from distfair.report.facts import model_lines as model_lines
from distfair.report.models import Models
from distfair.runs.run import Run, cell_of
from distfair.runs.verdict import Verdict
from distfair.statistics import advice

MOST_NOTES = 6


def overview(run: Run) -> list[Block]:
    record = run.record
    blocks: list[Block] = [labelled(_inputs(run))]
    if record.models:
        blocks += _models(Models(run))
    else:
        found = [(each.topic, " ".join([each.sentence, *each.more])) for each in findings.findings(run)]
        notes = [("Note", note) for note in _at_most(record.policy_notes, MOST_NOTES // 2)]
        blocks += [labelled(found), _decision(run), labelled(notes)]
    if record.gate:
        blocks.append(verdict_text(record.gate))
    return [block for block in blocks if block]


def labelled(lines: facts.Lines, indent: int = 11) -> str:
    """A label is shown once for the lines that share it."""
    shown, before = [], None
    for label, text in lines:
        margin = ("" if label == before else printable(label)).ljust(indent)
        wrapper = textwrap.TextWrapper(WIDTH, margin, " " * indent, break_long_words=False, break_on_hyphens=False)
        first, *others = map(printable, text.split("\n"))
        shown.append(wrapper.fill(first))
        wrapper.initial_indent = wrapper.subsequent_indent
        shown += map(wrapper.fill, others)
        before = label
    return "\n".join(shown)


def _at_most(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"And {len(lines) - most:,} more, in run.json."]


def _inputs(run: Run) -> facts.Lines:
    record = run.record
    lines = data_lines(record.data.model_copy(update={"notes": _at_most(record.data.notes, MOST_NOTES)}))
    if record.kind == "sweep":
        scores = [f"{name} {accuracy['ndcg_100']:.3f}" for name, accuracy in record.model.accuracy.items()]
        lines.append(
            ("Model", facts.model_origin(record.model) + (f"; test NDCG@100: {', '.join(scores)}" if scores else ""))
        )
    return [*lines, ("Evaluated", f"{facts.size(record)}, in {sum(record.timings.values()):.1f} s")]


def _decision(run: Run) -> str:
    record, rows = run.record, findings.decision_rows(run)
    if not rows:
        return ""
    policies, lines = {name: each.description for name, each in record.policies.items()}, []
    for row in rows:
        action, *effects = advice.advise(row, record)
        said = " ".join(filter(None, [action, findings.described(cell_of(row), policies), *effects]))
        lines.append(labelled([("", f"For {row['goal']}: {said}")], 2))
    return "\n".join(filter(None, [advice.heading(record), *lines, advice.combining(run.decision)]))


def _models(models: Models) -> list[Block]:
    best = models.best()
    said = [f"{models.headline()}.", models.payer_sentence(best) if best else ""]
    decided = [
        (words.shortened(name, 16), f"For {row['goal']}: {' '.join(advice.advise(row, run.record)[:2])}")
        for name, run in models.runs.items()
        for row in findings.decision_rows(run)[:1]
    ]
    indent = 2 + max((len(name) for name, _ in decided), default=0)
    return [labelled([("", " ".join(said))], 0), *models.table(), labelled(decided, max(indent, 11))]


def verdict_text(verdict: Verdict) -> str:
    return labelled([("Gate", line) for line in verdict.lines()])

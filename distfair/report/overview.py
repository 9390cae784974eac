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
        decision = _decision(run)
        found = [each for each in findings.findings(run) if each.is_main or not decision]
        blocks += [labelled([(each.topic, " ".join([each.sentence, *each.more])) for each in found]), decision]
    if record.gate:
        blocks.append(verdict_text(record.gate))
    return [block for block in blocks if block]


def labelled(lines: facts.Lines, indent: int = 11) -> str:
    """A label is shown once for the lines that share it."""
    shown, before = [], None
    for label, text in lines:
        margin = ("" if label == before else printable(label)).ljust(indent)
        for line in text.split("\n"):
            shown.append(_wrapped(line, margin, " " * indent))
            margin = " " * indent
        before = label
    return "\n".join(shown)


def _wrapped(text: str, first: str = "", others: str = "") -> str:
    wrapper = textwrap.TextWrapper(WIDTH, first, others, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(printable(text))


def _at_most(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"And {len(lines) - most:,} more, in run.json."]


def _inputs(run: Run) -> facts.Lines:
    record = run.record
    # A count of users of whom none was dropped says no more than the last line.
    accounts = [counts for counts in record.data.accounts if counts.unit != "users" or counts.dropped]
    notes = _at_most(record.data.notes, MOST_NOTES)
    lines = data_lines(record.data.model_copy(update={"accounts": accounts, "notes": notes}))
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
    policies = {name: each.description for name, each in record.policies.items()}
    lines, explained = [], set()
    for row in rows:
        said, cell = advice.advise(row, record), cell_of(row)
        points = {"Gains": said.gain}
        if cell not in explained:
            # The heading gives the confidence, once.
            cost = said.cost.partition("; ")[0].removesuffix(".")
            points["Costs"] = cost and f"{cost}. {findings.payer(said, record) if run.has('changes') else ''}"
            points |= {"Also": said.other_goals, "Assumes": said.assumes}
        description = "" if cell in explained else findings.described(cell, policies)
        lines.append(_wrapped(f"For {row['goal']}: {said.action} {description}", "", "  "))
        lines.append(labelled([(f"  {label}", text) for label, text in points.items() if text]))
        explained.add(cell)
    heading = advice.heading(record) + ", with 95% confidence" * run.has("changes")
    notes = map(_wrapped, _at_most(findings.after_the_decision(run), MOST_NOTES))
    return "\n".join(filter(None, [heading, *lines, *notes]))


def _models(models: Models) -> list[Block]:
    best = models.best()
    said = [f"{models.headline()}.", models.payer_sentence(best) if best else ""]
    decided = [
        (words.shortened(name, 16), f"For {row['goal']}: {' '.join(advice.advise(row, run.record)[:2])}")
        for name, run in models.runs.items()
        for row in findings.decision_rows(run)[:1]
    ]
    indent = 2 + max((len(name) for name, _ in decided), default=0)
    return [_wrapped(" ".join(said)), *models.table(), labelled(decided, max(indent, 11))]


def verdict_text(verdict: Verdict) -> str:
    return labelled([("Gate", line) for line in verdict.lines()])

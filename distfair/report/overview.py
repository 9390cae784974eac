"""A run on one screen: what was read, what the lists are like, and which setting to ship."""

import textwrap

from distfair.cells import BASELINE
from distfair.display.formats import WIDTH, Block, printable, to_text
from distfair.report import facts, findings, words
from distfair.report.facts import data_lines as data_lines
from distfair.report.facts import model_lines as model_lines
from distfair.report.models import Models
from distfair.runs.run import Run, cell_of
from distfair.statistics import advice

# The command adds up to five lines of its own.
SCREEN_LINES, MOST_NOTES = 40, 6


def overview(run: Run) -> list[Block]:
    blocks = _blocks(run, brief=False)
    return blocks if len(to_text(blocks).splitlines()) <= SCREEN_LINES else _blocks(run, brief=True)


def _blocks(run: Run, brief: bool) -> list[Block]:
    record = run.record
    blocks: list[Block] = [labelled(_inputs(run))]
    if record.models:
        blocks += _models(Models(run))
    else:
        decision = _decision(run, brief)
        found = [each for each in findings.findings(run) if each.is_main or not decision]
        blocks += [labelled([(each.topic, " ".join([each.sentence, *each.more])) for each in found]), decision]
    if record.gate:
        blocks.append(labelled([("Gate", line) for line in record.gate.lines()]))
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
    return [*lines, ("Evaluated", f"{facts.size(run)}, in {sum(record.timings.values()):.1f} s")]


def _decision(run: Run, brief: bool) -> str:
    """If it is to be `brief`, only the first setting is told in full; the page has the rest."""
    record, rows = run.record, findings.decision_rows(run)
    if not rows:
        return ""
    policies = {name: each.description for name, each in record.policies.items()}
    is_tested = run.has("changes")  # The first release made no test of a setting's cost.
    lines, told = [advice.heading(record) + (", with 95% confidence" if is_tested else "")], {BASELINE}
    for row in rows:
        said, cell = advice.advise(row, record), cell_of(row)
        in_full = cell not in told and not (brief and len(told) > 1)
        points = {"Gains": said.gain}
        if cell not in told:
            cost = said.cost.partition("; ")[0]
            points["Costs"] = (
                f"{cost}. {findings.payer(said, record) if in_full else said.payer}" if is_tested else cost
            )
            points |= {"Also": said.other_goals if in_full else "", "Assumes": said.assumes}
        description = findings.described(cell, policies) if in_full else ""
        lines.append(_wrapped(f"For {row['goal']}: {said.action} {description}", "", "  "))
        lines.append(labelled([(f"  {label}", text) for label, text in points.items() if text]))
        told.add(cell)
    lines += map(_wrapped, _at_most(findings.after_the_decision(run), MOST_NOTES))
    return "\n".join(filter(None, lines))


def _models(models: Models) -> list[Block]:
    best = models.best()
    # A model without lists for some users seems worse than it is for the others.
    explained = [best] if best and models.empty[best] else [name for name, empty in models.empty.items() if empty]
    said = [f"{models.headline()}.", *map(models.empty_lists_sentence, explained[:MOST_NOTES])]
    said += [models.payer_sentence(best)] if best else []
    decided: facts.Lines = []
    for name, run in models.runs.items():
        leading = findings.decision_rows(run)[:1]
        lines = [f"For {row['goal']}: {' '.join(advice.advise(row, run.record)[:2])}" for row in leading]
        decided += [(words.shortened(name, 16), line) for line in (*lines, *findings.quota_sentences(run))]
    indent = 2 + max((len(name) for name, _ in decided), default=0)
    return [_wrapped(" ".join(said)), *models.table(), labelled(decided, max(indent, 11))]

"""What an outside reader needs to check a run: its method, its inputs, what was left out, and hashes."""

import hashlib

from distfair.report import facts, words
from distfair.report.parts import Entry, Part, Section, Table, Text
from distfair.runs.record import Record
from distfair.runs.run import Run

AUDITED_TABLES = ("summary", "gaps", "providers", "groups")


def section(run: Run) -> Section:
    record = run.record
    parts: list[Part] = [_pairs("method", "", _method(run))]
    if record.data.accounts:
        parts.append(_inputs(record))
    if record.data.notes:
        parts.append(
            _pairs("notes", "Choices made while reading", [("Note", note) for note in facts.notes(record.data)])
        )
    parts.append(_pairs("hashes", "To check or repeat this run", _hashes(run)))
    return Section("method", "Method", "How this was measured", parts)


def _pairs(name: str, title: str, lines: facts.Lines) -> Table:
    return Table(name, title, [], [[label, text] for label, text in lines], words=True)


def _method(run: Run) -> facts.Lines:
    record = run.record
    rules, data = record.definitions, record.data
    if record.kind == "audit":
        lists = f"They are from a log of what was shown: {facts.size(run)}. Each user counts equally, however many"
        lines = [("Lists", f"{lists} lists they saw.")]
    else:
        pool = "all items" if rules.candidates == "all" else f"the model's {rules.candidates:,} best items"
        lists = (
            f"For each of {words.count(data.evaluated_users, 'user')}, {rules.k} of {pool} that the user has not had."
        )
        visits = f" A policy that varies a user's lists was measured over {words.count(rules.rounds, 'visit')}."
        lines = [("Lists", lists + visits * (len(record.cells) > 1))]
        lines += [] if record.models else facts.model_lines(record.model)
    if data.split:
        lines.append(("Split", data.split))
    attention = f"Each place in a list gets {words.budget_text(rules.patience)} of the attention of the place above it."
    lines += [
        (
            words.metric_name(record.accuracy_metric, record),
            f"It is {words.accuracy_meaning(record)} ({record.accuracy_metric}, at {rules.k} places).",
        ),
        ("Attention", f"{attention} This is assumed, not observed."),
        ("Intervals", "They show how a figure would vary with another sample of users, with 95% confidence."),
    ]
    if len(record.cells) > 1 and "changes.parquet" in record.files:
        rule = "A setting is named only if the data show, with 95% confidence, that its cost is within the budget."
        lines.append(("Advice", f"{rule} So a setting that seems to fit may be passed over when the users are few."))
    return [*lines, ("Limits", "These are offline figures. They do not show how users or providers would react.")]


def _inputs(record: Record) -> Table:
    rows: list[list[Text]] = []
    for counts in record.data.accounts:
        reasons = "; ".join(f"{number:,} {reason}" for reason, number in counts.dropped.items())
        name = Entry(facts.source_name(counts), counts.role if counts.source else "")
        rows.append(
            [
                name,
                f"{counts.read:,} {counts.unit}",
                f"{counts.kept:,}",
                Entry(f"{counts.read - counts.kept:,}", reasons),
            ]
        )
    return Table("inputs", "What was read and left out", ["Input", "Read", "Kept", "Left out"], rows)


def _hashes(run: Run) -> facts.Lines:
    record = run.record
    took = f"{sum(record.timings.values()):.1f} s" + (f" on {record.hardware}" if record.hardware else "")
    lines = [
        ("Run", f"{record.id}, started {record.started:%Y-%m-%d %H:%M} UTC; {took}"),
        ("Versions", ", ".join(f"{name} {version}" for name, version in record.versions.items())),
        *((f"Hash of the rows of {role}", digest) for role, digest in record.data.digests.items()),
        *((f"Hash of the {name}", digest) for name, digest in record.hashes.items()),
    ]
    # An auditor can check these with sha256sum, and without distfair.
    files = [f"{name}.parquet" for name in AUDITED_TABLES if record.kind == "audit" and run.has(name)]
    return [*lines, *((f"SHA-256 of {name}", hashlib.sha256(run.folder.read(name)).hexdigest()) for name in files)]

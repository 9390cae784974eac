"""Every metric, with what it means."""

from distfair.report import words
from distfair.report.estimates import Estimates
from distfair.report.parts import Entry, Part, Section, Table, Text
from distfair.runs.record import Record

NOT_BETWEEN_GROUPS = (
    "Unfairness to items compares items within one user's lists, and says nothing of gaps between groups of"
    " users. It is judged by each model's own scores, so it cannot rank models: one whose scores fall as steeply as"
    " attention does, as popularity's do, looks fairer without being so."
)


def section(estimates: Estimates) -> Section:
    metrics = words.without_repeats(estimates.metrics, estimates.record)
    rows: list[list[Text]] = [
        [label(each, estimates.record), *estimates.compared(each, ["all"])[0]] for each in metrics
    ]
    note = "Over all users, with 95% intervals. A measure that is taken across all lists at once has no interval."
    parts: list[Part] = [Table("metrics", "", ["Measure", *estimates.compared_header], rows, note)]
    if "unfairness" in estimates.metrics:
        parts.append(NOT_BETWEEN_GROUPS)
    return Section("measures", "Measures", "Every measure", parts, follows_setting=True)


def label(metric: str, record: Record) -> Entry:
    facts = record.metrics[metric]
    return Entry(words.metric_name(metric, record), f"{metric}: {facts.meaning} {facts.better.capitalize()} is better.")

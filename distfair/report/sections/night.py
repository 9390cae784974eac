"""A night of the gate: its verdict, each rule, and the trend."""

import re

import polars as pl

from distfair.display.formats import percent
from distfair.gate.trend import trend_of
from distfair.report import words
from distfair.report.charts import Axis, Chart, Figure, Series, numbers
from distfair.report.parts import Entry, Part, Section, Table, Template, Text
from distfair.runs.record import Record
from distfair.runs.run import Run
from distfair.runs.verdict import RuleResult, Verdict

MOST_CHARTS = 4
TERMS = {
    "The check": "(the gate) holds each night's lists to your rules.",
    "The baseline": "is the earlier run that it compares them with.",
}
OUTCOMES = {
    "passed": "The nightly check passed",
    "failed": "The nightly check failed",
    "accepted": "This run was accepted as the new standard",
}


def section(run: Run, verdict: Verdict) -> Section:
    record, lines = run.record, [_plain(line, run.record) for line in verdict.lines()]
    accuracy = {words.metric_name(record.accuracy_metric, record): f"is {words.accuracy_meaning(record)}."}
    values = {
        "terms": TERMS | accuracy,
        "failed": verdict.outcome == "failed",
        "headline": OUTCOMES[verdict.outcome],
        "lines": lines,
    }
    parts: list[Part] = [Template("verdict", values)]
    if verdict.rules:
        header: list[Text] = ["Rule", "Result", "Baseline", "This run", "Change", "Smallest drop it could catch"]
        parts.append(Table("rules", "The rules", header, [_rule(rule, record) for rule in verdict.rules]))
    nights = trend_of(run).drop_nulls("mean")
    if nights["night"].n_unique() > 1:
        metrics = nights["metric"].unique(maintain_order=True).head(MOST_CHARTS)
        parts.append(
            Figure("trend", [_trend(nights.filter(metric=metric), metric, record) for metric in metrics], 2, 280)
        )
    return Section("night", "Nightly check", "", parts)


def _plain(line: str, record: Record) -> str:
    """A failure starts with its metric's key, which the page has a name for."""
    also, metric, rest = re.findall(r"(?s)^(?:FAILED: |(Also: ))?(\S*)(.*)", line)[0]
    return also + (words.metric_name(metric, record) if metric in record.metrics else metric) + rest


def _rule(rule: RuleResult, record: Record) -> list[Text]:
    write = words.writer(rule.metric)
    weakest = (
        f"but {rule.weakest_drop:.1%} {rule.weakest_place}"
        if rule.weakest_drop not in (None, rule.smallest_drop)
        else ""
    )
    return [
        Entry(words.metric_name(rule.metric, record), f"{rule.metric}: {rule.limit}"),
        Entry("Passed" if rule.passed else "Failed", rule.place, "good" if rule.passed else "bad"),
        *("–" if value is None else write(value) for value in (rule.before, rule.after)),
        percent(rule.change),
        "–" if rule.smallest_drop is None else Entry(f"{rule.smallest_drop:.1%}", weakest),
    ]


def _trend(nights: pl.DataFrame, metric: str, record: Record) -> Chart:
    nights = nights.with_row_index("at").with_columns(label=pl.format("{} {}", "night", "gate"))

    def series(name: str, rows: pl.DataFrame) -> Series:
        return Series(name, numbers(rows["at"]), numbers(rows["mean"].to_numpy()), labels=rows["label"].to_list())

    line, failed = series("", nights), series("failed the check", nights.filter(gate="failed"))
    line.spread = [numbers(nights[end].to_numpy()) for end in ("ci_low", "ci_high")]
    failed.style, failed.colour = "dots", "bad"
    name = words.metric_name(metric, record)
    return Chart(
        f"{name}, night by night ({record.metrics[metric].better} is better)",
        Axis("Night", names=[f"{night:%b} {night.day}" for night in nights["night"]]),
        Axis(name, percent=metric in words.SHARES),
        [line, failed] if failed.x else [line],
    )

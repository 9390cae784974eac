"""Groups of users: who is served worse already, and who pays for a setting."""

import polars as pl

from distfair.cells import BASELINE
from distfair.report import words
from distfair.report.estimates import Estimates, figures
from distfair.report.parts import Entry, Part, Section, Table, Text
from distfair.runs.run import is_cell
from distfair.statistics.significance import SIGNIFICANT

MOST_GAPS = 30


def section(estimates: Estimates) -> Section | None:
    accuracy = estimates.record.accuracy_metric
    if len(estimates.segments) < 2 or accuracy not in estimates.metrics:
        return None
    parts: list[Part] = [_by_segment(estimates, accuracy)] if estimates.has_settings else []
    if gaps := _gaps(estimates, accuracy):
        parts.append(gaps)
    title = "Which users pay" if estimates.has_settings else "Are some users served worse?"
    return Section("users", "Users", title, parts or [_by_segment(estimates, accuracy)], follows_setting=True)


def label(estimates: Estimates, segment: str) -> Entry:
    name, members = words.segment_name(segment, estimates.record)
    return Entry(name, words.count(estimates.users[segment], "user") + (f" with {members}" if members else ""))


def _by_segment(estimates: Estimates, metric: str) -> Table:
    segments = estimates.segments
    compared = zip(segments, estimates.compared(metric, segments, bars=True), strict=True)
    rows: list[list[Text]] = [[label(estimates, segment), *columns] for segment, columns in compared]
    note = "The small figures are 95% intervals: the range in which the true figure very likely lies."
    if estimates.has_settings and estimates.run.has("changes"):
        note += " A change is coloured where that range leaves out zero."
    if len(segments) < len(estimates.record.segments):
        note += f" These are {len(segments)} of {len(estimates.record.segments):,} groups; summary.parquet has all."
    title = f"{words.metric_name(metric, estimates.record)} for each group of users"
    return Table("segments", title, ["Group", *estimates.compared_header], rows, note)


def _gaps(estimates: Estimates, metric: str) -> Table | None:
    if not estimates.run.has("gaps"):
        return None
    gaps = estimates.run.table("gaps").filter(is_cell(BASELINE), metric=metric).drop_nulls("gap")
    shown = gaps.filter(pl.col("p").fill_null(1).rank("ordinal") <= MOST_GAPS)
    write = words.writer(metric)
    decimals = len(write(estimates.means(metric)[0, 0]).partition(".")[2])

    def signed(value: float) -> str:
        return f"{value:+z.{decimals}f}"

    def row(gap: dict) -> list[Text]:
        mean, others, size, low, high, p = figures(gap, "mean", "others", "gap", "gap_low", "gap_high", "p")
        finding = Entry("No clear gap")
        if p < SIGNIFICANT:
            adjusted = gap["adjusted_gap"]
            detail = "" if adjusted is None else f"{signed(adjusted)} among equally active users"
            finding = Entry("Served worse", detail, "bad") if size < 0 else Entry("Served better", detail)
        interval = f"{signed(low)} to {signed(high)}"
        return [label(estimates, gap["segment"]), write(mean), write(others), Entry(signed(size), interval), finding]

    note = "The small figures are 95% intervals: the range in which the true gap very likely lies."
    note += " A finding is stricter, since among many comparisons some gaps arise by chance."
    if len(shown) < len(gaps):
        note += f" These are the {len(shown)} clearest of {len(gaps):,} gaps; gaps.parquet has all."
    title = "Each group's accuracy against everyone else's" + ", in the unchanged lists" * estimates.has_settings
    header: list[Text] = ["Group", "Its accuracy", "Everyone else", "Gap", "Finding"]
    return Table("gaps", title, header, list(map(row, shown.iter_rows(named=True))), note) if len(shown) else None

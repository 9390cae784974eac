"""report.html: one page that needs no network and runs no script."""

import base64
import logging

import jinja2
import numpy as np
import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.display.formats import Block, TextTable, number, to_text
from distfair.report import overview
from distfair.runs.run import Run, cell_of, is_cell

PAGE_FILE = "report.html"
MOST_ROWS, QUALITIES = 40, (0.95, 0.9, 0.8)

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("distfair.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


class Displayed:
    """Shows its blocks as text at a prompt, and as HTML in a notebook."""

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return to_text(self.blocks())

    def _repr_html_(self) -> str:
        return _templates.get_template("blocks.html").render(blocks=self.blocks())


def write_page(run: Run) -> None:
    # Matplotlib would otherwise mention its font cache, and a home folder that it cannot write.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from distfair.report.figures import pictures

    drawn = {picture.name: picture for picture in pictures(run)}
    for picture in drawn.values():
        run.folder.write(f"figures/{picture.name}.svg", picture.svg)
    record = run.record
    page = _templates.get_template("page.html").render(
        record=record,
        budget=overview.budget_text(record),
        evaluated=overview.evaluated(record),
        advice=[(row["goal"], overview.sentences(row, record)) for row in run.decision.iter_rows(named=True)],
        pictures=drawn,
        encoded=lambda content: base64.b64encode(content).decode(),
        chosen=_chosen_table(run),
        shares=_share_table(run),
        noise=overview.noise_table(run, MOST_ROWS),
        spent=overview.budget_table(run, MOST_ROWS),
        segments=_segment_table(run),
        facts=[*overview.data_lines(record.data), *overview.model_lines(record.model)],
    )
    run.folder.write(PAGE_FILE, page.encode())


def _featured(run: Run) -> dict[Cell, str]:
    cells = [BASELINE, *map(cell_of, run.decision.iter_rows(named=True))]
    return {cell: "unchanged" if cell == BASELINE else str(cell) for cell in cells}


def _means(run: Run, cell: Cell) -> dict[tuple[str, str], float | None]:
    rows = run.summary.filter(is_cell(cell)).select("segment", "metric", "mean").rows()
    return {(segment, metric): mean for segment, metric, mean in rows}


def _chosen_table(run: Run) -> TextTable:
    columns = {name: _means(run, cell) for cell, name in _featured(run).items()}
    rows = [
        [metric, facts.meaning, facts.better, *(number(means.get(("all", metric))) for means in columns.values())]
        for metric, facts in run.record.metrics.items()
    ]
    return TextTable(
        "", ["metric", "meaning", "better", *columns], rows, labels=3, note="Means over all users. – is undefined."
    )


def _segment_table(run: Run) -> TextTable | None:
    record, featured = run.record, _featured(run)
    metrics = [record.accuracy_metric, "unfairness", *(["apcr"] if record.data.providers else [])]
    means = {cell: _means(run, cell) for cell in featured}
    sizes = dict(run.summary.filter(is_cell(BASELINE)).group_by("segment").agg(pl.max("n")).rows())
    largest = set(sorted(record.segments, key=lambda name: -sizes[name])[:MOST_ROWS])
    rows = [
        [
            segment,
            f"{sizes[segment]:,}",
            *(number(means[cell][segment, metric]) for metric in metrics for cell in featured),
        ]
        for segment in record.segments
        if segment in largest
    ]
    header = ["segment", "users", *(name for _ in metrics for name in featured.values())]
    groups = ["", "", *(metric for metric in metrics for _ in featured)]
    note = f"The {len(rows)} largest of {len(record.segments):,} segments." if len(rows) < len(record.segments) else ""
    return TextTable("", header, rows, groups, note) if len(rows) > 1 else None


def _share_table(run: Run) -> TextTable | None:
    noisy, reranked = pl.col("noise") != "none", pl.col("reranker") != "none"
    alone = run.optimum_shares.filter(noisy ^ reranked).drop_nulls("share").sort("ndcg_quality")
    rows = []
    for (policy,), cells in alone.group_by(pl.when(noisy).then("noise").otherwise("reranker"), maintain_order=True):
        shares = np.interp(QUALITIES, cells["ndcg_quality"], cells["share"], np.nan, np.nan)
        if not np.isnan(shares).all():
            rows.append(
                (np.nanmean(shares), [policy, *("–" if np.isnan(share) else f"{share:.0%}" for share in shares)])
            )
    note = "Interpolated between settings; – is outside those that were tried."
    header, groups = (
        ["policy", *(f"{quality:.2f}" for quality in QUALITIES)],
        ["", *["at ndcg_quality"] * len(QUALITIES)],
    )
    title = "The share that each policy removes of the unfairness that the optimum removes"
    return TextTable(title, header, [row for _, row in sorted(rows, reverse=True)], groups, note) if rows else None

"""The tables of the two papers, in their own shape. Each run gives its rows, so several runs fill one table."""

from collections.abc import Callable
from typing import Any

import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.display.formats import TextTable, number, percent
from distfair.report.words import budget_text, classes, noise_name
from distfair.runs.run import Run, cell_of
from distfair.statistics.advice import BUDGET_CAPTION

NEVER_SPENT = " * The budget was never spent, so this is the largest lambda."


def statistic(run: Run, column: str = "mean") -> dict[tuple[Cell, str, str], Any]:
    """By cell, segment and metric, for all users and the classes, in the cells without re-ranking."""
    rows = run.summary.filter(pl.col("segment").is_in(["all", *classes(run.record)]), reranker="none")
    return {(cell_of(row), row["segment"], row["metric"]): row[column] for row in rows.iter_rows(named=True)}


def tables(runs: list[Run]) -> list[TextTable]:
    sweeps = [run for run in runs if run.record.kind == "sweep"]
    return [*borges_stefanidis(sweeps), *liu_burke(sweeps)] if sweeps else []


def frames(published: list[TextTable], joined: bool) -> dict[str, pl.DataFrame]:
    """By title, or `joined` into one with a column `table`."""
    apart = {table.title: table.frame() for table in published}
    titled = [frame.select(pl.lit(title).alias("table"), pl.all()) for title, frame in apart.items()]
    return {"papers": pl.concat(titled, how="diagonal")} if joined else apart


def their_noise(cells: list[Cell]) -> list[Cell]:
    """The settings of the kinds that Borges and Stefanidis tried."""
    return [cell for cell in cells if cell.reranker == "none" and cell.noise in ("gaussian", "uniform")]


def borges_stefanidis(runs: list[Run]) -> list[TextTable]:
    """Tables 1 to 5, for the latent noise that all the runs have."""
    first = runs[0].record
    cells = [cell for cell in their_noise(first.cells) if all(cell in run.record.cells for run in runs)]
    if not cells:
        return []
    names = [
        f"N(0, {cell.scale})" if cell.noise == "gaussian" else f"Uniform {cell.scale:g}".removesuffix(" 1")
        for cell in cells
    ]
    lines = [
        (
            run.record.name if segment == "all" else f"{run.record.name} ({segment.capitalize()})",
            segment,
            means,
            deviations,
        )
        for run, means, deviations in ((run, statistic(run), statistic(run, "std")) for run in runs)
        for segment in run.record.segments
        if "=" not in segment and means.get((BASELINE, segment, "paper_unfairness"))
    ]

    def spread(metric: str) -> list[list[str]]:
        return [
            [
                name,
                *(
                    f"{means[cell, segment, metric]:.3f} ({deviations[cell, segment, metric] or 0:.3f})"
                    for cell in [BASELINE, *cells]
                ),
            ]
            for name, segment, means, deviations in lines
        ]

    def relative(*formulas: Callable[[float, float], float]) -> list[list[str]]:
        def parts(means: dict, segment: str, cell: Cell) -> tuple[float, float]:
            unfairness = means[cell, segment, "paper_unfairness"] / means[BASELINE, segment, "paper_unfairness"]
            return unfairness, 1 - means[cell, segment, "paper_ndcg"]

        return [
            [name, *(f"{formula(*parts(means, segment, cell)):.3f}" for formula in formulas for cell in cells)]
            for name, segment, means, _ in lines
        ]

    at, rounds = f"@{first.definitions.candidates}", f"for {first.definitions.rounds} rounds of recommendation"
    groups = ["", *(group for group in (f"Unfairness{at}", f"1-NDCG{at}") for _ in cells)]
    return [
        _data_table(runs),
        TextTable(f"Table 2: Unfairness{at} {rounds}", ["Dataset", "Original", *names], spread("paper_unfairness")),
        TextTable(f"Table 3: NDCG{at} {rounds}", ["Dataset", "Original", *names], spread("paper_ndcg")),
        TextTable(
            f"Table 4: Relative Unfairness{at} and NDCG{at}",
            ["Dataset", *names, *names],
            relative(lambda unfairness, _: unfairness, lambda _, loss: loss),
            groups,
        ),
        TextTable(
            f"Table 5: The sum of relative Unfairness{at} and 1-NDCG{at}",
            ["Dataset", *names],
            relative(lambda unfairness, loss: unfairness + loss),
        ),
    ]


def _data_table(runs: list[Run]) -> TextTable:
    rows = [
        [
            record.name,
            *(f"{count:,}" for count in (data.interactions, data.users, data.items)),
            f"{100 * data.interactions / max(data.users * data.items, 1):.3f}",
            *(f"{bound:.0f}" for bound in data.class_bounds or (0, 0)),
            f"{data.heldout_users:,}",
        ]
        for record, data in ((run.record, run.record.data) for run in runs)
    ]
    header = ["Dataset", "#Ratings", "#Users", "#Items", "Density (%)", "1/3 Quantile", "2/3 Quantile", "Heldout Users"]
    return TextTable("Table 1: The data after filtering (Borges and Stefanidis)", header, rows)


def liu_burke(runs: list[Run]) -> list[TextTable]:
    """Table 1 of the slides."""
    rows = []
    for run in runs:
        found = run.budget.filter(pl.col("noise") == "none", pl.col("segment") == "all").drop_nulls("gain")
        by_reranker = {row["reranker"]: row for row in found.iter_rows(named=True)}
        if by_reranker.keys() & {"pfar", "far"}:
            rows.append([run.record.model.kind, *_figures(by_reranker.get("pfar")), *_figures(by_reranker.get("far"))])
    name = f"APCR@NDCG{budget_text(runs[0].record.budget)}"
    note = BUDGET_CAPTION + NEVER_SPENT * any("*" in "".join(row) for row in rows)
    header, groups = ["recommender", "λ", name, "λ", name], ["", "PFAR", "PFAR", "FAR", "FAR"]
    return (
        [TextTable(f"Table 1: {name} in %, and its relative gain (Liu and Burke)", header, rows, groups, note)]
        if rows
        else []
    )


def _figures(row: dict | None) -> tuple[str, str]:
    if not row:
        return "–", "–"
    return f"{row['lambda']:.3g}{'' if row['reached'] else '*'}", f"{100 * row['apcr']:.2f} ({100 * row['gain']:+.2f})"


def noise_table(run: Run, cells: list[Cell]) -> TextTable:
    """The papers' unfairness beside the accuracy that each class of user keeps."""
    record, means = run.record, statistic(run)
    columns: list[tuple[str, str]] = [(record.accuracy_metric, segment) for segment in ("all", *classes(record))]
    columns += [("unfairness", "all"), ("paper_unfairness", "all")]
    rows = [
        [noise_name(cell), *(number(means.get((cell, segment, metric))) for metric, segment in columns)]
        for cell in cells
    ]
    header, groups = ["noise", *(segment for _, segment in columns)], ["", *(metric for metric, _ in columns)]
    return TextTable("Noise, by class of user", header, rows, groups)


def coverage_table(run: Run, most_rows: int) -> TextTable | None:
    """The slides' measure for each noise setting."""
    found = run.budget.filter(pl.col("reranker").is_in(["far", "pfar"]), segment="all").drop_nulls("apcr")
    rows = [
        [
            f"{row['reranker']}, noise {noise_name(Cell(row['noise'], row['scale']))}",
            f"{row['lambda']:.3g}{'' if row['reached'] else '*'}",
            *(number(row[name]) for name in ("base_apcr", "apcr")),
            percent(row["gain"]),
        ]
        for row in found.head(most_rows).iter_rows(named=True)
    ]
    note = BUDGET_CAPTION + NEVER_SPENT * (not found["reached"].all())
    note += f" {len(rows)} of {len(found)} rows; budget.parquet has all." * (len(rows) < len(found))
    title = f"APCR for {budget_text(run.record.budget)} of {run.record.accuracy_metric}, on top of each noise"
    header = ["re-ranker", "lambda", "APCR before", "after", "gain"]
    return TextTable(title, header, rows, note=note) if (found["noise"] != "none").any() else None

"""The tables of the two papers, in their own shape. Each run gives its rows, so several runs fill one table."""

from collections.abc import Callable

import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.display.formats import TextTable
from distfair.report.overview import budget_text, statistic
from distfair.runs.run import Run


def borges_stefanidis(runs: list[Run]) -> list[TextTable]:
    """Tables 1 to 5, for the latent noise that all the runs have."""
    first = runs[0].record
    cells = [
        cell
        for cell in first.cells
        if cell.reranker == "none"
        and cell.noise in ("gaussian", "uniform")
        and all(cell in run.record.cells for run in runs)
    ]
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
        if "=" not in segment and means[BASELINE, segment, "paper_unfairness"]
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
    name = f"APCR@NDCG{budget_text(runs[0].record)}"
    note = (
        "* The budget was never spent, so this is the largest lambda."
        if any("*" in "".join(row) for row in rows)
        else ""
    )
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

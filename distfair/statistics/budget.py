"""The slides' APCR@NDCG5%: how much coverage a re-ranker buys before it has spent the accuracy budget."""

import polars as pl

from distfair.cells import CELL_COLUMNS

SCHEMA = {
    "noise": pl.String,
    "scale": pl.Float64,
    "reranker": pl.String,
    "segment": pl.String,
    "lambda": pl.Float64,
    "apcr": pl.Float64,
    "gain": pl.Float64,
    "reached": pl.Boolean,
    "base_apcr": pl.Float64,
}


def budget_table(summary: pl.DataFrame, accuracy_metric: str, budget: float) -> pl.DataFrame:
    """Where the budget is never reached, the row is that of the largest lambda."""
    wanted = summary.filter(pl.col("metric").is_in([accuracy_metric, "apcr"]))
    if wanted["metric"].n_unique() < 2 or (wanted["reranker"] == "none").all():
        return pl.DataFrame(schema=SCHEMA)
    points = wanted.pivot("metric", index=[*CELL_COLUMNS, "segment"], values="mean", maintain_order=True)
    curves: dict[tuple, list[tuple]] = {}
    columns = "noise", "scale", "reranker", "segment", "lambda", accuracy_metric, "apcr"
    for row in points.drop_nulls(accuracy_metric).select(columns).iter_rows():
        curves.setdefault(row[:4], []).append((row[4] or 0.0, *row[5:]))
    rows = [
        (noise, scale, reranker, segment, *_spend(curves[noise, scale, "none", segment] + curve, budget))
        for (noise, scale, reranker, segment), curve in curves.items()
        if reranker != "none" and (noise, scale, "none", segment) in curves
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def _spend(curve: list[tuple], budget: float) -> tuple:
    """`curve` is (lambda, accuracy, apcr), from no re-ranking upwards."""
    _, base_accuracy, base_apcr = curve[0]
    floor = (1 - budget) * base_accuracy
    fallen = next((at for at, (_, accuracy, _) in enumerate(curve) if accuracy <= floor < base_accuracy), None)
    strength, _, apcr = curve[-1]
    if fallen:
        before, after = curve[fallen - 1], curve[fallen]
        share = (before[1] - floor) / (before[1] - after[1])
        strength, apcr = (
            None if before[at] is None else before[at] + share * (after[at] - before[at]) for at in (0, 2)
        )
    return strength, apcr, apcr / base_apcr - 1 if base_apcr else None, bool(fallen), base_apcr

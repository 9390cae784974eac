"""Measure anyone's lists or scores, in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from distfair.api.arguments import IN_PROCESS, TABLES, given, speaking_of_arguments, with_id_types
from distfair.cells import CELL_COLUMNS
from distfair.data.facts import DataFacts
from distfair.data.inputs import Call
from distfair.display import formats
from distfair.errors import InputError
from distfair.execution.session import session_for
from distfair.job.load import load_job
from distfair.job.schema import Job
from distfair.pipeline.evaluation import Evaluation, evaluations_of
from distfair.pipeline.recording import data_facts
from distfair.pipeline.shard_stage import MeasureInMemory
from distfair.pipeline.tables import exposure_tables
from distfair.reading.table import clean_ids, open_table
from distfair.report.overview import data_lines, labelled
from distfair.report.page import Displayed
from distfair.runs.totals import Totals
from distfair.statistics.summary import summary_table

MOST_SEGMENTS_SHOWN = 8


@dataclass(frozen=True, repr=False)
class Measures(Displayed):
    """What `evaluate` found."""

    summary: pl.DataFrame  # segment, metric, mean, std, n, ci_low, ci_high
    users: pl.DataFrame  # user, class, attributes, and a column for each metric
    providers: pl.DataFrame  # provider, slots, exposure
    groups: pl.DataFrame | None  # as groups.parquet, if there are providers
    data: DataFacts  # what was read and dropped

    def blocks(self) -> list[formats.Block]:
        table = self.summary.drop_nulls("mean").pivot("segment", index="metric", values="mean")
        table = table[:, : 1 + MOST_SEGMENTS_SHOWN]
        rows = [[metric, *map(formats.number, means)] for metric, *means in table.rows()]
        return [labelled(data_lines(self.data)), formats.TextTable("Means over users", table.columns, rows)]


def evaluate(
    lists: Any,
    *,
    truth: Any = None,
    providers: Any = None,
    history: Any = None,
    users: Any = None,
    scores: Any = None,
    items: Any = None,
    k: int | Sequence[int] | None = None,
    metrics: Sequence[Any] | None = None,
    gain: str = "binary",
    min_rating: float | None = None,
    unlisted: str | None = None,
    patience: float = 0.85,
    relevance: str = "minmax",
    columns: Mapping[str, Any] | None = None,
) -> Measures:
    """Measure anyone's recommendations, without a job file, Ray or MLflow.

    Args:
        lists: User, item, then a rank or a score, and perhaps a round. Rows with a rank are the lists themselves.
            Rows with a score alone are each user's candidates, whose best k are the list.
        truth: What users went on to choose. A row rated 0 or less is no hit.
        providers: Items and their providers, as a table or a dictionary.
        history: What users had chosen before, for classes and popularity.
        users: Users' attributes, for segments.
        scores: The candidates that ranked lists were made from. `unfairness` and `ndcg_quality` need them.
        items: The catalogue, if it is not just what these tables name.
        k: The length of a list, or several cut-offs. If omitted, 10 for scores, and the whole of ranked lists.
        metrics: Further metrics, by name or as objects, such as `["mrr", "map"]`.
        gain: What a hit is worth in NDCG: `"binary"`, its `"rating"`, or `"exponential"` in it.
        min_rating: Only rows of truth and history from this rating up count.
        unlisted: Whether users with truth and no list count as a `"miss"`, or you `"skip"` them. You must choose if
            they are the majority.
        patience: The share of attention that reaches the next position.
        relevance: `"softmax"` if the scores are logits.
        columns: Unusual names of columns, as in `{"user": "visitor"}`.

    Returns:
        Polars frames: `summary`, `users`, `providers` and `groups`. `data` says what was read and dropped.

    Example:
        measures = distfair.evaluate("scores.csv", truth="truth.csv", k=[5, 10], metrics=["mrr"])
        print(measures.summary.filter(segment="all"))
    """
    data = given(truth=truth, providers=providers, history=history, users=users)
    data |= given(min_rating=min_rating, unlisted=unlisted, columns=columns)
    settings = given(k=k, metrics=metrics, gain=gain, patience=patience, relevance=relevance)
    content = {"evaluate": settings | {"candidates": "all", "rounds": 1}, "cluster": IN_PROCESS}
    with speaking_of_arguments(*TABLES, *settings, "min_rating", "unlisted", "columns", served="lists"):
        job = load_job(
            content | {"data": data | {"served": lists}} | given(model=None if scores is None else {"scores": scores})
        )
        arguments = TABLES | {"lists": "lists"}
        if scores is None and _holds_candidates(job):
            job, arguments = (
                load_job(content | {"data": data, "model": {"scores": lists}}),
                TABLES | {"scores": "lists"},
            )
        call = Call(arguments, "lists", drops_history=False, catalogue=_catalogue(items), without=("ranks",))
        with session_for(job.cluster) as session, evaluations_of(job, session, None, call, []) as evaluations:
            return _measure(evaluations[""])


def _holds_candidates(job: Job) -> bool:
    assert job.data.served
    return (
        not {"rank", "round"} & open_table(job.data.served, "lists", job.data.columns, argument="lists").columns.keys()
    )


def _catalogue(items: Any) -> pl.Series | None:
    if items is None:
        return None
    if isinstance(items, str):
        raise InputError("items: should be the ids themselves, as a list or a column.")
    ids = pl.Series("id", sorted(items, key=str) if isinstance(items, set) else items)
    return clean_ids(ids).drop_nulls().unique(maintain_order=True)


def _measure(evaluation: Evaluation) -> Measures:
    stage, plan = MeasureInMemory(evaluation), evaluation.plan
    frames: list[pl.DataFrame] = []
    totals: Totals | None = None
    for _, (frame, sums) in evaluation.session.map(stage, stage.tasks):
        frames.append(frame)
        totals = totals.add(sums) if totals else sums
    assert totals
    values, tables = exposure_tables(evaluation, totals)
    summary = summary_table(totals.moments, evaluation.segments, plan.cells, plan.metric_names, values)
    users = with_id_types(pl.concat(frames), evaluation.dataset.id_types)
    return Measures(
        summary.drop(CELL_COLUMNS),
        users.sort("user"),
        pl.read_parquet(tables["providers"].to_pybytes()).drop(CELL_COLUMNS),  # type: ignore[union-attr]
        tables["groups"].drop(CELL_COLUMNS) if "groups" in tables else None,
        data_facts(evaluation),
    )

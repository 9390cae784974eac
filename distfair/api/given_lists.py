"""Measure lists that another system has already made."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from distfair.analysis.across_lists import across_lists
from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.data.dataset import Dataset
from distfair.data.ids import Table, places, without_decimal_point
from distfair.data.population import FOLDS
from distfair.display import formats
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import GivenLists
from distfair.engine.moments import moments
from distfair.engine.sources import GivenScores
from distfair.errors import InputError
from distfair.job.load import load_job
from distfair.models import obtain
from distfair.planning.evaluation import Evaluation
from distfair.report.overview import data_lines, labelled
from distfair.report.page import Displayed
from distfair.runs.record import DataFacts
from distfair.statistics.summary import WITHOUT_RERANKING, summarise, with_overall

CELLS = (BASELINE, Cell(reranker="given"))
USUAL_K = 10
NEED_CANDIDATES = ("ndcg_quality", "unfairness")


@dataclass(frozen=True, repr=False)
class Measures(Displayed):
    summary: pl.DataFrame  # segment, metric, mean, std, n, ci_low, ci_high
    users: pl.DataFrame  # user, class, attributes, and a column for each metric
    providers: pl.DataFrame  # provider, slots, exposure
    data: DataFacts  # what was read and dropped

    def blocks(self) -> list[formats.Block]:
        table = self.summary.drop_nulls("mean").pivot("segment", index="metric", values="mean")[:, :9]
        rows = [[metric, *map(formats.number, means)] for metric, *means in table.rows()]
        return [labelled(data_lines(self.data)), formats.TextTable("Means over users", table.columns, rows)]


def measure(lists: Any, scores: Any, items: Any, job: dict[str, Any]) -> Measures:
    """`job` has the `data` and `evaluate` sections. If its k is None, the lists' own length is taken."""
    facts, checked = DataFacts(), load_job({**job, "evaluate": {}, "model": {"scores": lists}})
    assert checked.model.scores
    source = checked.model.scores
    next(iter(table := Table(source, "lists", checked.data.columns, DataFacts())))
    ranked, k, rounds = "rank" in table.columns, job["evaluate"]["k"], 1
    if not ranked and "score" not in table.columns:
        raise InputError(f"{table.label}: has neither rank nor score, so its lists have no order. Add one of them.")
    if scores is None and not ranked and "round" not in table.columns:
        rows, scores, unscored = None, lists, False  # They are candidates, whose best k are the list.
    else:
        rows = _ranked(Table(source, "lists", checked.data.columns, facts), ranked)
        k, rounds = k or (int(rows["rank"].to_numpy().max()) + 1 if ranked else USUAL_K), rows["round"].n_unique()
        rows, unscored = rows.filter(pl.col("rank") < k), scores is None
        if unscored:
            scores = rows.select("user", "item", score=0.0).unique()
    settings = job["evaluate"] | {"k": k or USUAL_K, "rounds": rounds, "candidates": "all"}
    dataset = Dataset(load_job({**job, "evaluate": settings, "model": {"scores": scores}}))
    assert dataset.scores
    dataset.scores.drops_history = False  # A list is judged as it stands.
    model = obtain.of_scores(dataset)
    if items is not None:
        model = replace(model, items=pl.Series("id", items).cast(pl.String).unique(maintain_order=True))
        if (outside := places(dataset.scores.items, model.items) < 0).any():
            raise InputError(f"items: lacks {dataset.scores.items.filter(outside)[0]!r}, which is recommended. Add it.")
    evaluation = Evaluation(dataset, model)
    dataset.facts.accounts[:unscored] = facts.accounts
    return _measure(evaluation, rows, (*WITHOUT_RERANKING, *(NEED_CANDIDATES if unscored else ())))


def _ranked(table: Table, ranked: bool) -> pl.DataFrame:
    """With round and rank counting from 0."""
    rows = table.whole()
    rounds = pl.col("round").rank("dense") - 1 if "round" in rows.columns else pl.lit(0)
    rows = rows.with_columns(*(without_decimal_point(rows[name]) for name in ("user", "item")), round=rounds)
    for column in ("item", "rank") if ranked else ("item",):
        if len(twice := rows.filter(pl.struct("user", "round", column).is_duplicated())):
            problem = f"a list of user {twice['user'][0]!r} has {column} {twice[column][0]!r} twice"
            raise InputError(f"{table.label}: {problem}. Remove the repeat, or add a round column.")
    ordered = rows.sort("rank") if ranked else rows.sort(-pl.col("score").cast(pl.Float32), "item")
    return ordered.with_columns(rank=pl.int_range(pl.len()).over("user", "round"))


def _measure(evaluation: Evaluation, rows: pl.DataFrame | None, undefined: tuple[str, ...]) -> Measures:
    population, shard = evaluation.population, evaluation.population.everyone
    if rows is not None:
        at, column = places(rows["user"], population.users["user"]), places(rows["item"], population.items)
        rows = rows.with_columns(at=at, column=column).filter(pl.col("at") >= 0).sort("at", "round")
        lists = rows.group_by("at", "round", maintain_order=True).len()
        starts = np.searchsorted(lists["at"].to_numpy(), np.arange(len(shard) + 1))
        entries = (rows[name].cast(pl.Int32).to_numpy() for name in ("column", "rank"))
        shard = replace(
            shard, lists=GivenLists(starts, np.append(0, lists["len"].to_numpy().cumsum()).astype(int), *entries)
        )
    plan = evaluation.plan(
        cells=[], given_lists=rows is not None, scored="unfairness" not in undefined, without=["ranks"]
    )
    values, exposure = Evaluator(plan, GivenScores(), population.catalogue).measure(shard)
    names, cells = plan.metric_names, plan.cells
    found = moments(values, evaluation.membership)
    summary = summarise(found.sums, cells, [evaluation.segments[at] for at in found.segments], names)
    overall, providers = across_lists(exposure, population.catalogue.owners, population.providers, cells, plan.rounds)
    summary = with_overall(summary.filter(~pl.col("segment").is_in(FOLDS)), cells, overall, len(population.users))
    per_user = {name: pl.Series(value[:, 0]).fill_nan(None) for name, value in zip(names, values, strict=True)}
    return Measures(
        summary.drop(CELL_COLUMNS),
        population.users.select("user", "class", *population.attributes).with_columns(**per_user).sort("user"),
        pl.read_parquet(providers.to_pybytes()).drop(CELL_COLUMNS),
        evaluation.facts,
    )

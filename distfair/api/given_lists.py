"""Measure lists that another system has already made."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch

from distfair import components
from distfair.analysis.across_lists import across_lists
from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.data.dataset import Dataset
from distfair.data.ids import places, without_decimal_point
from distfair.data.population import FOLDS
from distfair.display import formats
from distfair.engine.evaluator import Evaluator
from distfair.engine.exposure import ExposureCounter
from distfair.engine.moments import moments
from distfair.engine.tally import Counter, RankingCounter, Tally
from distfair.engine.users import Users
from distfair.errors import InputError
from distfair.job.load import load_job
from distfair.models import obtain
from distfair.planning.evaluation import Evaluation
from distfair.reading.table import Table, request_for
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
    request = request_for("lists", source, checked.data.columns, ("user", "item"), ("round", "rank", "score"))
    next(iter(table := Table(source, request, DataFacts())))
    ranked, k, rounds = "rank" in table.columns, job["evaluate"]["k"], 1
    if not ranked and "score" not in table.columns:
        raise InputError(f"{table.label}: has neither rank nor score, so its lists have no order. Add one of them.")
    if scores is None and not ranked and "round" not in table.columns:
        rows, scores, unscored = None, lists, False  # They are candidates, whose best k are the list.
    else:
        rows = _ranked(Table(source, request, facts), ranked)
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
    population, setup = evaluation.population, evaluation.baseline_setup
    evaluator = Evaluator(setup.plan, None, setup.catalogue)
    plan = replace(setup.plan, cells=CELLS, metrics=tuple(name for name in setup.plan.metrics if name not in undefined))
    evaluator.plan, evaluator.metrics = plan, [components.load("metrics", name) for name in plan.metrics]
    if rows is not None:
        at, column = places(rows["user"], population.users["user"]), places(rows["item"], population.items)
        rows = rows.with_columns(at=at, column=column).filter(pl.col("at") >= 0).sort("at")
    values = torch.empty(len(plan.metrics), len(population.users), len(CELLS))
    exposure = ExposureCounter(plan, len(population.users), len(population.items), evaluator.device)
    for first, sweep in evaluator.batches(population.everyone):
        users = sweep.users
        tally, noiseless, given = Tally(users), RankingCounter(users), Counter(users)
        noiseless.add_rounds(users.noiseless)
        given.add(
            users.noiseless.order[..., : plan.k].contiguous() if rows is None else _as_candidates(rows, first, users)
        )
        tally.settle(0, noiseless)
        tally.settle(1, given)
        evaluator.apply_metrics(tally, values[:, first : first + len(users)])
        exposure.add(tally)

    names, is_given = [components.short_name(name) for name in plan.metrics], pl.col("reranker") == "given"
    found = moments(values.numpy(), evaluation.membership)
    summary = summarise(found.sums, CELLS, [evaluation.segments[at] for at in found.segments], names)
    overall, providers = across_lists(
        exposure.result(), setup.catalogue.owners, population.providers, CELLS, plan.rounds
    )
    summary = with_overall(summary.filter(~pl.col("segment").is_in(FOLDS)), CELLS, overall, len(population.users))
    per_user = {name: pl.Series(value[:, 1].numpy()).fill_nan(None) for name, value in zip(names, values, strict=True)}
    return Measures(
        summary.filter(is_given).drop(CELL_COLUMNS),
        population.users.select("user", "class", *population.attributes).with_columns(**per_user).sort("user"),
        pl.read_parquet(providers.to_pybytes()).filter(is_given).drop(CELL_COLUMNS),
        evaluation.facts,
    )


def _as_candidates(rows: pl.DataFrame, first: int, users: Users) -> torch.Tensor:
    """[users, rounds, k], for the batch that starts at `first`. Also tells `users` how long their lists are."""
    start, end = rows["at"].search_sorted(np.array([first, first + len(users)]))
    rows = rows[start:end].with_columns(pl.col("at") - first)
    user, turn, rank, item = rows.select("at", "round", "rank", "column").cast(pl.Int64).to_numpy().T
    scored, width = users.shard.scores, users.shard.history.width
    assert scored is not None
    # All of a user's scores are candidates, in the order of their columns.
    pairs = np.append(scored.row_of_entry * np.int64(width) + scored.columns, np.iinfo(np.int64).max)
    entry = np.searchsorted(pairs, user * width + item)
    if (unscored := (pairs[entry] != user * width + item) | (item < 0)).any():
        row = rows.filter(unscored).row(0, named=True)
        raise InputError(
            f"scores: has none for user {row['user']!r} and item {row['item']!r}, which is listed. Add it."
        )
    lists, lengths = (
        np.zeros((len(users), users.plan.rounds, users.k), np.int32),
        np.zeros((len(users), users.plan.rounds), np.int32),
    )
    lists[user, turn, rank] = entry - scored.starts[user]
    np.add.at(lengths, (user, turn), 1)
    if (uneven := np.ptp(lengths, axis=1)[user] > 0).any():
        problem = f"user {rows.filter(uneven)['user'][0]!r} has rounds that are missing or differ in length"
        raise InputError(f"lists: {problem}. Give each user a list of one length in every round.")
    users.length = torch.from_numpy(lengths[:, 0].copy())
    return torch.from_numpy(lists)

"""distfair from Python. Wherever a job takes a file, it also takes a Polars, pandas or Arrow table."""

import os
from collections.abc import Mapping
from typing import Any

import polars as pl

from distfair import pipeline
from distfair.api import given_lists, recommending
from distfair.api.given_lists import Measures
from distfair.cells import Cell
from distfair.display import console
from distfair.display.formats import Block
from distfair.job.load import JobLike, load_cell, load_job, overrides_of
from distfair.report.changes import compare as compare
from distfair.report.overview import overview
from distfair.report.page import Displayed
from distfair.runs.run import Run

Place = str | os.PathLike[str]


class Result(Run, Displayed):
    """A finished run. Its tables are Polars frames, and `record` is its run.json."""

    tracking_error: str | None = None

    def blocks(self) -> list[Block]:
        return overview(self)


def run(
    job: JobLike,
    *,
    out: Place | None = None,
    providers: Any = None,
    workers: int | str | None = None,
    track: bool | None = None,
    set: Mapping[str, Any] | None = None,
) -> Result:
    """Run a job file, a mapping of the same keys, or a table of interactions. `set` maps dotted keys to values."""
    finished, problem = pipeline.execute(load_job(job, overrides_of(providers, workers, track, set)), out)
    result = Result(finished.folder, finished.record)
    result.mlflow_run, result.tracking_error = finished.mlflow_run, str(problem) if problem else None
    if problem:
        console.note(f"{problem}. The results are safe; `distfair track {finished.folder}` sends them later.")
    return result


def open_run(folder: Place) -> Result:
    """Open a finished run's folder."""
    return Result.open(folder)


def recommend(
    job: JobLike, cell: str | Cell, *, providers: Any = None, set: Mapping[str, Any] | None = None
) -> pl.DataFrame:
    """The lists of one setting, such as `"far:0.2"`: user, round, rank, item, score."""
    setting = load_cell(cell)
    evaluation = recommending.for_cell(load_job(job, overrides_of(providers, set=set)), setting)
    return pl.concat(recommending.lists(evaluation, setting)).sort("user", "round", "rank")


def rerank(
    scores: Any,
    cell: str | Cell,
    *,
    providers: Any = None,
    history: Any = None,
    k: int = 10,
    rounds: int = 1,
    patience: float = 0.85,
    relevance: str = "minmax",
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Lists from anyone's (user, item, score) rows. `equity` and `gumbel` need many `rounds` to spread attention."""
    settings = {"k": k, "rounds": rounds, "patience": patience, "relevance": relevance, "candidates": "all"}
    data = {"providers": providers, "history": history, "columns": columns or {}}
    return recommend({"seed": seed, "data": data, "model": {"scores": scores}, "evaluate": settings}, cell)


def evaluate(
    lists: Any,
    *,
    truth: Any = None,
    providers: Any = None,
    history: Any = None,
    users: Any = None,
    scores: Any = None,
    items: Any = None,
    k: int | None = None,
    patience: float = 0.85,
    relevance: str = "minmax",
    columns: Mapping[str, str] | None = None,
) -> Measures:
    """Measure anyone's recommendations: user, item, then a rank or a score, and perhaps a round.

    Rows with a score alone are each user's candidates, whose best k (10) are the list. Rows with a rank are the
    lists themselves; `unfairness` and `ndcg_quality` then need the candidates' `scores` too. `items` is the
    catalogue, if it holds more than these tables name.
    """
    data = {"truth": truth, "providers": providers, "history": history, "users": users, "columns": columns or {}}
    settings = {"k": k, "patience": patience, "relevance": relevance}
    return given_lists.measure(lists, scores, items, {"data": data, "evaluate": settings})

"""Functions that return lists."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from distfair.api.arguments import IN_PROCESS, TABLES, given, speaking_of_arguments, with_id_types
from distfair.cells import Cell
from distfair.data.inputs import Call
from distfair.job.load import JobLike, load_cell, load_job, overrides_of
from distfair.job.schema import Job
from distfair.pipeline.lists import evaluation_for, lists


def recommend(job: JobLike, cell: str | Cell, *, providers: Any = None, set: Mapping[str, Any] | None = None) -> Any:
    """The very lists that a run of the job measures for one setting.

    Args:
        job: As for `run`.
        cell: The setting as a run prints it, such as `"far:0.2"` or `"none"`.
        providers: A table of items and their providers, in place of the job's.
        set: Values for dotted keys, as in `{"evaluate.rounds": 1}`.

    Returns:
        A frame of user, round, rank, item and score. Where the job holds frames, ids have their type, and pandas gives
        pandas. Otherwise it is a Polars frame with ids as text.

    Example:
        job = {"data": {"providers": "brands.csv"}, "model": {"scores": "scores.csv"}}
        lists = distfair.recommend(job, "far:0.2", set={"evaluate.rounds": 1})
    """
    setting, checked = load_cell(cell), load_job(job, overrides_of(providers, set=set))
    return _lists(checked, setting, checked.runs_folder, Call())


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
    columns: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Any:
    """Make lists from anyone's scores, without a job file, Ray or MLflow.

    Args:
        scores: Each user's candidates: user, item, and a score or a rank.
        cell: The setting, such as `"far:0.2"`.
        providers: Items and their providers, as a table or a dictionary.
        history: What users have chosen before. It is left out of their lists.
        k: The length of a list.
        rounds: How many lists each user gets. Noise and `equity` need many to spread attention.
        patience: The share of attention that reaches the next position.
        relevance: `"softmax"` if the scores are logits.
        columns: Unusual names of columns, as in `{"user": "visitor"}`.
        seed: Decides the noise.

    Returns:
        A frame of user, round, rank, item and score, with ids of the type that `scores` has. pandas gives pandas.

    Example:
        lists = distfair.rerank("scores.csv", "far:0.2", providers="brands.csv", k=10)
    """
    settings = {"k": k, "rounds": rounds, "patience": patience, "relevance": relevance, "candidates": "all"}
    data = given(providers=providers, history=history, columns=columns)
    job = {"seed": seed, "data": data, "model": {"scores": scores}, "evaluate": settings, "cluster": IN_PROCESS}
    with speaking_of_arguments(*TABLES, *settings, "columns"):
        return _lists(load_job(job), load_cell(cell), None, Call(TABLES, lists_only=True))


def _lists(job: Job, cell: Cell, runs: str | None, call: Call) -> Any:
    with evaluation_for(job, cell, runs, call) as evaluation:
        frame = with_id_types(pl.concat(lists(evaluation, cell)), evaluation.dataset.id_types)
    frame = frame.sort("user", maintain_order=True) if evaluation.dataset.shards.users > 1 else frame
    leading = job.model.scores or job.data.interactions or job.data.history
    return frame.to_pandas() if leading and hasattr(leading.path, "iloc") else frame

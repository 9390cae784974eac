"""Turn a run's totals into the tables of its folder."""

import io
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl

from distfair.analysis import optimum
from distfair.analysis.across_lists import across_lists
from distfair.components import short_name
from distfair.execution.threads import repeatable_arithmetic
from distfair.execution.worker import Setup
from distfair.planning.evaluation import Evaluation
from distfair.runs.run import Run
from distfair.runs.totals import Totals
from distfair.statistics.summary import cell_frame
from distfair.statistics.tables import tables
from distfair.storage.digests import digest

# The exact optimum's cost grows faster than candidates × k, so large ones are solved only on request.
OPTIMUM_USERS, QUICK_OPTIMUM_SIZE = 32, 2500


def write_tables(run: Run, evaluation: Evaluation, setup: Setup, totals: Totals) -> None:
    """Also notes each file's digest in the run's record."""
    population, plan, record = evaluation.population, setup.plan, run.record

    def write(name: str, content: pl.DataFrame | bytes) -> None:
        if isinstance(content, pl.DataFrame):
            content.write_parquet(buffer := io.BytesIO())
            content = buffer.getvalue()
        run.folder.write(f"{name}.parquet", content)
        record.files[f"{name}.parquet"] = digest(content)

    overall = {}
    if plan.exposure:
        owners = population.catalogue.owners
        overall, providers = across_lists(totals.exposure, owners, population.providers, plan.cells, plan.rounds)
        write("providers", providers.to_pybytes())
    known: Any = plan
    if not hasattr(plan, "policy_facts"):
        known = SimpleNamespace(metric_names=[short_name(name) for name in plan.metrics], policy_facts=dict)
    for name, table in tables(totals.moments, population.groups, record, overall, known).items():
        write(name, table)
    write("population", population.users)

    wanted = evaluation.job.evaluate.optimum_users
    if wanted is None:
        wanted = OPTIMUM_USERS if plan.candidates * plan.k <= QUICK_OPTIMUM_SIZE else 0
    with repeatable_arithmetic("cpu"):
        frontier, users = optimum.solve(
            replace(setup, plan=evaluation.baseline_setup.plan), population.everyone[:wanted]
        )
    write("optimum", frontier)
    write("optimum_shares", _shares(run, frontier, users, -(-wanted // evaluation.shard_spans(setup)[0].stop)))


def _shares(run: Run, frontier: pl.DataFrame, users: np.ndarray, shards: int) -> pl.DataFrame:
    cells = cell_frame(run.record.cells)
    if not len(users):
        return cells.with_columns(ndcg_quality=0.0, unfairness=0.0, share=0.0).clear()
    quality, unfairness = (
        run.values(metric, run.record.cells, shards)[users].mean(0, dtype=float)
        for metric in ("ndcg_quality", "unfairness")
    )
    share = optimum.shares(frontier, quality, unfairness)
    return cells.with_columns(ndcg_quality=quality, unfairness=unfairness, share=share).fill_nan(None)

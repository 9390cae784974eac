"""Turn a run's totals into the tables of its folder."""

import io
from types import SimpleNamespace
from typing import Any

import polars as pl

from distfair.analysis import optimum
from distfair.analysis.across_lists import across_lists
from distfair.components import short_name
from distfair.execution.worker import Setup
from distfair.planning.evaluation import Evaluation
from distfair.runs.run import Run
from distfair.runs.totals import Totals
from distfair.statistics.tables import tables
from distfair.storage.digests import digest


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

    people = population.everyone
    found = optimum.optimum_tables(evaluation.job.evaluate, plan, setup.model, setup.catalogue, lambda n: people[:n])
    for name, table in found.items():
        write(name, table)

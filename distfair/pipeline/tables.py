"""Turn a run's totals into its tables."""

import io
from collections.abc import Mapping

import numpy as np
import polars as pl
import pyarrow as pa

from distfair.analysis.across_lists import across_lists
from distfair.analysis.groups import group_table, provider_shares
from distfair.analysis.optimum import optimum_tables
from distfair.pipeline.evaluation import Evaluation
from distfair.runs.record import Record
from distfair.runs.run import Run
from distfair.runs.totals import Totals
from distfair.statistics.tables import tables
from distfair.storage.digests import digest

Tables = Mapping[str, pl.DataFrame | pa.Buffer]


def exposure_tables(evaluation: Evaluation, totals: Totals) -> tuple[dict[str, np.ndarray], Tables]:
    """Each cell's metrics across lists, and the tables about providers."""
    plan, owned = evaluation.plan, evaluation.dataset.ownership
    if totals.exposure is None:
        return {}, {}
    values, providers = across_lists(totals.exposure, owned.owners, owned.names, plan.cells, plan.rounds)
    if totals.groups is None:
        return values, {"providers": providers}
    return values, {
        "providers": providers,
        "groups": group_table(totals.groups, plan.cells, owned.owners, owned.groups),
        "provider_shares": provider_shares(owned.owners, owned.names, evaluation.dataset.demand),
    }


def run_tables(evaluation: Evaluation, totals: Totals, record: Record) -> Tables:
    values, about_providers = exposure_tables(evaluation, totals)
    plan, data = evaluation.plan, evaluation.dataset
    arguments = plan, evaluation.model.source, data.catalogue, data.shards.first
    statistics = tables(totals.moments, evaluation.segments, record, values, plan)
    return {**about_providers, **statistics, **optimum_tables(evaluation.job.evaluate, *arguments)}


def write_tables(run: Run, found: Tables) -> None:
    """Also notes each file's digest in the run's record."""
    for name, table in found.items():
        if isinstance(table, pl.DataFrame):
            table.rechunk().write_parquet(buffer := io.BytesIO())
        content = buffer.getvalue() if isinstance(table, pl.DataFrame) else table.to_pybytes()
        run.folder.write(f"{name}.parquet", content)
        run.record.files[f"{name}.parquet"] = digest(content)

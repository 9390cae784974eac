"""Exposure summed over all users: how unequal it is, how much of the catalogue it reaches, and who got what."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from distfair.cells import Cell
from distfair.components import ACROSS_LISTS
from distfair.compute.sparse import CSR
from distfair.engine.exposure import Exposure
from distfair.engine.users import QUANTUM
from distfair.prices.gini import gini
from distfair.prices.holders import as_matrix
from distfair.runs.record import MetricFacts
from distfair.storage.parquet import cell_table, product, to_parquet

METRICS = {
    name: MetricFacts(better=better, meaning=meaning, per_user=False)
    for name, (better, meaning) in ACROSS_LISTS.items()
}
BLOCK_VALUES = 2**20


def top_share(exposure: np.ndarray) -> np.ndarray:
    """Of each row: the share that its largest 1% hold, their number rounded up."""
    descending = -np.sort(-exposure)
    return descending[:, : -(-exposure.shape[1] // 100)].sum(1) / descending.sum(1)


def across_lists(
    exposure: Exposure, owners: CSR, providers: pl.Series, cells: Sequence[Cell], rounds: int
) -> tuple[dict[str, np.ndarray], pa.Buffer]:
    """Each metric's value for each cell, and providers.parquet."""
    order = np.argsort(exposure.items)  # Sums of floats must not follow the order in which shards arrived.
    holdings = as_matrix(owners[exposure.items[order]]).T
    names = pa.table({"provider": providers.to_arrow().cast(pa.string())})
    values = {name: np.zeros(len(cells)) for name in METRICS}
    step = max(1, BLOCK_VALUES // max(len(order), owners.width, 1))

    def blocks() -> Iterator[pa.Table]:
        for first in range(0, len(cells), step):
            block = slice(first, first + step)
            slots, attention = exposure.sums[order, 0, block], exposure.sums[order, 1, block] * (QUANTUM * rounds)
            received = {"slots": (holdings @ slots).T.astype(np.int64), "exposure": (holdings @ attention).T}
            values["provider_gini"][block] = gini(received["exposure"], owners.width)
            with np.errstate(invalid="ignore"):  # Without providers, both are undefined.
                values["top_provider_share"][block] = top_share(np.ascontiguousarray(received["exposure"]))
                values["providers_shown"][block] = (received["slots"] > 0).sum(1) / owners.width
            values["item_gini"][block] = gini(attention.T, len(owners))
            values["catalog_coverage"][block] = (slots > 0).sum(0) / len(owners)
            yield product(cell_table(cells[block]), names, received)

    return values, to_parquet(blocks(), statistics=True)

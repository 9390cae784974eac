"""Exposure summed over all users: how unequal it is, how much of the catalogue it reaches, and who got what."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_matrix

from distfair.cells import Cell
from distfair.compute.sparse import CSR
from distfair.engine.exposure import Exposure
from distfair.engine.users import QUANTUM
from distfair.runs.record import MetricFacts
from distfair.storage.parquet import cell_table, product, to_parquet

METRICS = {
    name: MetricFacts(better=better, meaning=meaning, per_user=False)
    for name, better, meaning in [
        ("provider_gini", "lower", "How unequally all users' attention is spread over providers: 0 is evenly."),
        ("item_gini", "lower", "How unequally all users' attention is spread over the catalogue: 0 is evenly."),
        ("catalog_coverage", "higher", "The share of the catalogue that any list holds."),
    ]
}
BLOCK_VALUES = 2**20


def gini(amounts: np.ndarray, size: int) -> np.ndarray:
    """Of each row, as if zeros filled it up to `size`."""
    ascending = np.sort(amounts.astype(np.float64, order="C"))
    weights = 2 * np.arange(size - amounts.shape[1] + 1, size + 1) - size - 1
    with np.errstate(invalid="ignore"):
        return (ascending * weights).sum(1) / (size * ascending.sum(1))


def across_lists(
    exposure: Exposure, owners: CSR, providers: pl.Series, cells: Sequence[Cell], rounds: int
) -> tuple[dict[str, np.ndarray], pa.Buffer]:
    """Each metric's value for each cell, and providers.parquet."""
    order = np.argsort(exposure.items)  # Sums of floats must not follow the order in which shards arrived.
    owned = owners[exposure.items[order]]
    holdings = csr_matrix((np.ones(len(owned.columns)), owned.columns, owned.starts), (len(owned), owners.width)).T
    names = pa.table({"provider": providers.to_arrow().cast(pa.string())})
    values = {name: np.zeros(len(cells)) for name in METRICS}
    step = max(1, BLOCK_VALUES // max(len(order), owners.width, 1))

    def blocks() -> Iterator[pa.Table]:
        for first in range(0, len(cells), step):
            block = slice(first, first + step)
            slots, attention = exposure.sums[order, 0, block], exposure.sums[order, 1, block] * (QUANTUM * rounds)
            received = {"slots": (holdings @ slots).T.astype(np.int64), "exposure": (holdings @ attention).T}
            values["provider_gini"][block] = gini(received["exposure"], owners.width)
            values["item_gini"][block] = gini(attention.T, len(owners))
            values["catalog_coverage"][block] = (slots > 0).sum(0) / len(owners)
            yield product(cell_table(cells[block]), names, received)

    return values, to_parquet(blocks(), statistics=True)

"""Tables with the same rows for each cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from distfair.cells import Cell
from distfair.storage.parquet import cell_table


def by_cell(cells: Sequence[Cell], labels: Mapping[str, Any], values: Mapping[str, np.ndarray]) -> pl.DataFrame:
    """The cell columns, the labels of a cell's rows, and values that broadcast to [cells, rows]. NaN becomes null."""
    table, rows = pl.DataFrame(cell_table(cells)), 1
    if labels:
        inner = pl.DataFrame(labels)
        table, rows = table.join(inner, how="cross", maintain_order="left_right"), len(inner)
    columns = {name: np.broadcast_to(value, (len(cells), rows)).ravel() for name, value in values.items()}
    return table.with_columns(pl.Series(name, column, nan_to_null=True) for name, column in columns.items())

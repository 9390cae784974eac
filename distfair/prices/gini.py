"""The Gini coefficient."""

import numpy as np


def gini(amounts: np.ndarray, size: int) -> np.ndarray:
    """Of each row, as if zeros filled it up to `size`."""
    ascending = np.sort(amounts.astype(np.float64, order="C"))
    weights = 2 * np.arange(size - amounts.shape[1] + 1, size + 1) - size - 1
    with np.errstate(invalid="ignore"):
        return (ascending * weights).sum(1) / (size * ascending.sum(1))

"""Who has a price: providers, groups of providers or single items, and which items each of them holds."""

import numpy as np
from scipy.sparse import csr_matrix, hstack

from distfair.compute.sparse import CSR

NO_PROVIDER = "no provider"


def as_matrix(rows: CSR) -> csr_matrix:
    return csr_matrix((np.ones(len(rows.columns)), rows.columns, rows.starts), (len(rows), rows.width))


def group_members(owners: CSR, groups: dict[str, np.ndarray]) -> csr_matrix:
    """[items, groups]: 1 where any of an item's providers is in the group. The last is the items without one."""
    marks = np.array(list(groups.values()), float).reshape(len(groups), owners.width)
    members = as_matrix(owners) @ csr_matrix(marks.T)
    return csr_matrix(hstack([members, csr_matrix(owners.sizes[:, None] == 0)]).sign(), dtype=float)


def shares(members: csr_matrix, amounts: np.ndarray) -> np.ndarray:
    """Each column's share of an amount that items have. NaN if there is none."""
    with np.errstate(invalid="ignore"):
        return members.T @ amounts.astype(float) / np.float64(amounts.sum())

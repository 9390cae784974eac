"""Who has a price: providers, groups of providers or single items, and which items each of them holds."""

import numpy as np
from scipy.sparse import csr_matrix, hstack

from distfair.compute.hashing import mix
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


class Holders:
    """Items with the same holders are a bundle. They have the same price: the sum of their holders'."""

    def __init__(self, members: csr_matrix) -> None:
        """`members` is [items, holders], with 1 where a holder has an item."""
        self.members = members.sorted_indices()
        keys = np.append(np.uint64(0), mix(members.indices.astype(np.uint64) + np.uint64(1)).cumsum())
        _, examples, bundle = np.unique(np.diff(keys[members.indptr]), return_index=True, return_inverse=True)
        self.bundle_of_item, self.bundles = bundle.astype(np.int32), len(examples)
        self._matrix = self.members[examples]
        self._transposed = self._matrix.T.tocsr()

    def __len__(self) -> int:
        return self.members.shape[1]

    def bundle_prices(self, prices: np.ndarray) -> np.ndarray:
        return (self._matrix @ prices).astype(np.float32)

    def exposure(self, of_bundles: np.ndarray) -> np.ndarray:
        return self._transposed @ of_bundles

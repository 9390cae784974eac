"""Rows of users and items as a sparse matrix: in the order of items, and each pair once."""

import numpy as np

from distfair.compute.kernels import cpu_loop
from distfair.compute.sparse import CSR
from distfair.data.user_rows import UserRows


def by_item(rows: UserRows) -> UserRows:
    """Each user's rows in the order of their `item`, which is a column number."""
    items, sizes = rows.columns["item"], rows.sizes
    order, ordered, largest = np.empty(len(items), np.int64), np.empty_like(items), int(items.max(initial=0))
    # NumPy sorts a matrix's rows with vector code. So users of like size make one, of items that carry their places.
    place_bits = np.frexp(sizes)[1]
    for bits in np.unique(place_bits[sizes > 0]).tolist():
        users, kind = np.flatnonzero(place_bits == bits), np.int32 if largest << bits < 2**30 else np.int64
        keys = np.full((len(users), sizes[users].max()), np.iinfo(kind).max, kind)
        _pack(rows.starts, users, bits, items, keys)
        keys.sort()
        _unpack(rows.starts, users, bits, keys, order, ordered)
    others = UserRows(rows.starts, {name: column for name, column in rows.columns.items() if name != "item"})
    return others.reordered(order).with_columns(item=ordered)


def repeats(rows: UserRows) -> np.ndarray:
    """Marks the rows, in the order of items, that have the same pair as the row before."""
    items = rows.columns["item"]
    same = np.zeros(len(items) + 1, bool)
    np.equal(items[1:], items[:-1], out=same[1:-1])
    same[rows.starts] = False
    return same[:-1]


def matrix_of(rows: UserRows, width: int) -> CSR:
    """From `item` and an optional `rating`. A repeated pair keeps its highest rating."""
    ratings = rows.columns.get("rating", np.ones(rows.starts[-1], np.float32)).astype(np.float32, copy=False)
    ordered = by_item(UserRows(rows.starts, {"item": rows.columns["item"], "value": ratings}))
    first = ~repeats(ordered)
    if first.all():
        return ordered.matrix(width)
    highest = np.maximum.reduceat(ordered.columns["value"], np.flatnonzero(first))
    return ordered.keep(first).with_columns(value=highest).matrix(width)


def renumbered(matrix: CSR, columns: np.ndarray, width: int) -> CSR:
    """With the new column of each old one, and without the entries whose column is −1."""
    rows = UserRows.of_matrix(matrix).with_columns(item=columns[matrix.columns])
    return by_item(rows.keep(rows.columns["item"] >= 0)).matrix(width)


def also_in(rows: UserRows, other: CSR) -> np.ndarray:
    """Marks the rows, in the order of items, whose pair `other` has too."""
    return _shared(rows.starts, rows.columns["item"], other.starts, other.columns)


@cpu_loop
def _pack(starts: np.ndarray, users: np.ndarray, bits: int, items: np.ndarray, keys: np.ndarray) -> None:
    for at, user in enumerate(users):
        own, own_keys = items[starts[user] : starts[user + 1]], keys[at]
        for place in range(len(own)):
            own_keys[place] = np.int64(own[place]) << bits | place


@cpu_loop
def _unpack(
    starts: np.ndarray, users: np.ndarray, bits: int, keys: np.ndarray, order: np.ndarray, items: np.ndarray
) -> None:
    for at, user in enumerate(users):
        first, own_keys = starts[user], keys[at]
        own_order, own = order[first : starts[user + 1]], items[first:]
        for place in range(len(own_order)):
            own_order[place], own[place] = first + (own_keys[place] & (1 << bits) - 1), own_keys[place] >> bits


@cpu_loop
def _shared(starts: np.ndarray, items: np.ndarray, other_starts: np.ndarray, other_items: np.ndarray) -> np.ndarray:
    found = np.zeros(len(items), np.bool_)
    for user in range(len(starts) - 1):
        at, end = other_starts[user], other_starts[user + 1]
        for row in range(starts[user], starts[user + 1] if at < end else 0):
            while at < end and other_items[at] < items[row]:
                at += 1
            found[row] = at < end and other_items[at] == items[row]
    return found

"""Rows of users and items as a sparse matrix: in the order of items, and each pair once."""

import numpy as np

from distfair.compute.kernels import cpu_loop
from distfair.compute.sparse import CSR
from distfair.data.user_rows import UserRows

# Up to this many rows, counting the smaller items is quicker than sorting, since it vectorises.
SHORT = 512


def by_item(rows: UserRows) -> UserRows:
    """Each user's rows in the order of their `item`, which is a column number."""
    return rows.reordered(_order(rows.starts, rows.columns["item"]))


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
def _order(starts: np.ndarray, items: np.ndarray) -> np.ndarray:
    order = np.full(len(items), -1, np.int64)
    for user in range(len(starts) - 1):
        first = starts[user]
        own, places = items[first : starts[user + 1]], order[first : starts[user + 1]]
        if len(own) > SHORT:
            places[:] = first + np.argsort(own, kind="mergesort")
            continue
        for row in range(len(own)):
            item, place = own[row], np.int32(0)
            for other in range(len(own)):
                place = np.int32(place + np.int32(own[other] < item))
            while places[place] >= 0:  # Taken by a repeat.
                place += np.int32(1)
            places[place] = first + row
    return order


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

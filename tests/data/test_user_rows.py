"""Sorting and merging users' rows, against Python's own sort."""

import numpy as np
import pytest

from distfair.compute.sparse import starts_of
from distfair.data.pairs import by_item
from distfair.data.user_rows import UserRows, merge
from distfair.data.vocabulary import distinct_keys


def as_lists(rows, *names):
    return [
        list(zip(*(rows[at : at + 1].columns[name].tolist() for name in names), strict=True)) for at in range(len(rows))
    ]


@pytest.mark.parametrize("largest", [3, 40_000, 2**22, 2**31 - 1])
@pytest.mark.parametrize("seed", range(5))
def test_rows_are_ordered_by_item_and_repeats_keep_their_order(seed, largest):
    rng = np.random.default_rng(seed)
    starts = starts_of(rng.choice([0, 1, 2, 3, 63, 64, 65, 255, 256, 1500], rng.integers(40)))
    items = rng.integers(-1, largest, starts[-1], np.int32, endpoint=True)
    items[rng.random(len(items)) < 0.1] = largest
    rows = UserRows(starts, {"item": items, "row": np.arange(len(items))})
    assert as_lists(by_item(rows), "item", "row") == [sorted(own) for own in as_lists(rows, "item", "row")]


@pytest.mark.parametrize("seed", range(10))
def test_merged_parts_keep_every_row_in_order_and_the_widest_type(seed):
    rng, parts, expected = np.random.default_rng(seed), [], [[] for _ in range(12)]
    for kind in rng.choice([np.float32, np.float64], rng.integers(1, 5)):
        users = np.flatnonzero(rng.random(12) < rng.random())
        starts = starts_of(rng.integers(0, 4, len(users)))
        rows = UserRows(starts, {"score": rng.random(starts[-1], kind), "vector": rng.random((starts[-1], 3))})
        parts.append((users, rows))
        for user, own in zip(users, as_lists(rows, "score", "vector"), strict=True):
            expected[user] += own
    assert as_lists(merge(parts, 12), "score", "vector") == expected


@pytest.mark.parametrize("size", [0, 1, 500])
def test_distinct_keys_are_numpys(size):
    keys = np.random.default_rng(0).integers(2**64 - 100, 2**64, size, np.uint64)
    distinct, one_of_each, places = distinct_keys(keys)
    assert distinct.tolist() == np.unique(keys).tolist() == keys[one_of_each].tolist()
    assert distinct[places].tolist() == keys.tolist()

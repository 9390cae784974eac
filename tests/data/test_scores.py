"""What ranks: float64 scores, ranks, and masks."""

import hashlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import distfair
from distfair.compute.hashing import keys_of


def table(columns, *rows):
    return pl.DataFrame(rows, columns.split(), orient="row")


def ndcg_of_run(scores, truth, k):
    job = {"data": {"truth": truth}, "model": {"scores": scores}, "sweep": {}, "evaluate": {"k": k, "rounds": 1}}
    return distfair.run(job, track=False, set={"evaluate.optimum_users": 0}).users.sort("user")["ndcg"].to_list()


@given(st.lists(st.text(max_size=300), max_size=150), st.integers(0, 2**63 - 1))
def test_keys_are_blake2b(ids, seed):
    digests = (hashlib.blake2b(f"{seed}/draws/{text}".encode(), digest_size=8).digest() for text in ids)
    assert keys_of(ids, seed, "draws").tolist() == [int.from_bytes(each, "little") for each in digests]


KINDS = {
    "ordinary": lambda rng, n: rng.normal(size=n),
    "saturated": lambda rng, n: 1 / (1 + np.exp(-rng.uniform(15, 22, n))),
    "saturated and not": lambda rng, n: np.append(1 - 1e-9 * rng.integers(9, size=n - 3), [0.5, 0.4, 0.3])[-n:],
    "timestamps": lambda rng, n: 1.8e12 + rng.integers(50, size=n),
    "tiny": lambda rng, n: 1e-60 * rng.random(n),
    "vast": lambda rng, n: 1e300 * rng.uniform(-1, 1, n),
    "tied": lambda rng, n: rng.integers(2, size=n) * 1.0,
}


@settings(max_examples=25)
@given(st.sampled_from(list(KINDS)), st.integers(0, 10**6), st.sampled_from([4, 7, 600]), st.booleans())
def test_items_come_in_the_order_of_their_float64_scores_then_ranks(kind, seed, size, ranked):
    size, rng = min(size, 7) if kind == "saturated and not" else size, np.random.default_rng(seed)
    rows = pl.concat(
        pl.DataFrame({"user": user, "item": [f"i{n:03}" for n in range(size)], "score": KINDS[kind](rng, size)})
        .with_columns(rank=rng.permutation(size) + 1)
        .sample(fraction=1, shuffle=True, seed=seed)
        for user in "abc"
    )
    rows = pl.concat([rows, table("user item score rank", ("d", "i000", rows["score"].mean(), 1))])
    found = distfair.rerank(rows if ranked else rows.drop("rank"), "none", k=size)
    expected = rows.sort("user", -pl.col("score"), "rank" if ranked else "item")
    if kind == "saturated and not":  # Those far below are masks, or not, but never out of order.
        expected = expected.join(found, on=["user", "item"], how="semi", maintain_order="left")
    assert found.select("user", "item").rows() == expected.select("user", "item").rows()
    spread = rows["score"].max() / 2 - rows["score"].min() / 2
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-6, atol=1e-4 * spread + 1e-25)


@pytest.mark.parametrize("mask", [-np.inf, -1e9, -3.4028235e38, -1e4])
@pytest.mark.parametrize("size", [3, 20])
def test_a_masked_score_is_as_if_its_row_were_not_there(mask, size):
    rng = np.random.default_rng(0)
    plain = table("user item score", *((user, item, rng.random()) for user in range(8) for item in range(size)))
    masked = pl.concat([plain, table("user item score", *((user, (user + 1) * 100, mask) for user in range(8)))])
    items = masked["item"].unique().sort()
    one, other = (distfair.evaluate(rows, k=2, items=items) for rows in (plain, masked))
    assert_frame_equal(one.users, other.users)
    assert other.data.accounts[0].dropped == {"masked by their score": 8}


def test_scores_that_only_look_like_masks_are_kept():
    rng = np.random.default_rng(0)
    few = table("user item score", *((user, item, rng.random()) for user in range(20_000) for item in range(3)))
    scales = table("user item score", ("a", 1, 0.9), ("a", 2, 0.8), ("b", 1, 1.8e9 + 30), ("b", 2, 1.8e9 + 10))
    pinned = table("user item score", *((0, item, rng.random() + 1e9 * (item < 2)) for item in range(60)))
    for rows in (few, scales, pinned):
        assert not distfair.evaluate(rows).data.accounts[0].dropped


@pytest.mark.parametrize(
    ("ranks", "place"),
    [
        ([1, 2, 3], 3),
        ([0, 1, 2], 3),
        ([1, 2, 5], 5),
        ([1, 1, 3], 3),
        ([1, 1, 2], 3),
        ([1.5, 1.5, 3], 3),
        ([1, 2, 9], None),
    ],
)
def test_ranks_alone_mean_the_same_everywhere(ranks, place):
    lists, truth = (
        pl.DataFrame({"user": "u", "item": ["c", "b", "a"], "rank": pl.Series(ranks, strict=False)}),
        table("user item", ("u", "a")),
    )
    expected = [pytest.approx(1 / np.log2(place + 1) if place else 0)]
    assert distfair.evaluate(lists, truth=truth, k=5).users["ndcg"].to_list() == expected
    assert ndcg_of_run(lists, truth, 5) == expected
    assert distfair.rerank(lists, "none", k=5).filter(item="a")["rank"].to_list() == [place] * bool(place)


def test_ranked_items_move_up_when_the_history_is_taken_out():
    lists = table("user item rank", ("u", "a", 1), ("u", "b", 2), ("u", "c", 4))
    found = distfair.rerank(lists, "none", history=table("user item", ("u", "a")))
    assert found.select("item", "rank").rows() == [("b", 1), ("c", 3)]


def test_ids_that_lost_their_zeros_are_named_but_users_are_not():
    scores = table("user item score", ("7", "412", 0.9), ("7", "5", 0.1), ("8", "5", 0.9), ("9", "5", 0.9))
    notes = distfair.evaluate(scores, truth=table("user item", ("007", "0412"), ("8", "5"), ("9", "5"))).data.notes
    assert any("'0412' and '412'" in note for note in notes)
    assert any("user ids" in note and "leading zeros" in note for note in notes) and "007" not in str(notes)

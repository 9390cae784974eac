"""Embeddings and callables, through whole runs."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from polars.testing import assert_frame_equal

import distfair
from distfair.compute.sparse import CSR
from distfair.errors import InputError
from distfair.job.model import Model
from distfair.models.model import load_model
from distfair.testing import check_source
from tests.support.models import shard_of

RNG = np.random.default_rng(0)
USERS, ITEMS = [f"u{user}" for user in range(60)], [f"i{item}" for item in RNG.permutation(40)]
DRAWS = RNG.random((60, 40)) / np.linspace(0.3, 2, 40)
CHOSEN = (DRAWS < 0.2) | (np.arange(60)[:, None] % 40 == np.arange(40))
# Multiples of an eighth, so that every way to add them up gives the same scores.
USER_VECTORS, ITEM_VECTORS, BIAS = (
    (RNG.normal(size=shape) * 8).round().astype("f") / 8 for shape in [(60, 5), (40, 5), 40]
)
SCORES = USER_VECTORS @ ITEM_VECTORS.T + BIAS
SWEEP = {"noise": ["none", {"kind": "gumbel", "scale": 0.5}], "rerank": ["none", {"kind": "far", "lambda": 0.3}]}


def rows(marks, **values):
    user, item = marks.nonzero()
    columns = {name: value[user, item] for name, value in values.items()}
    return pl.DataFrame({"user": np.array(USERS)[user], "item": np.array(ITEMS)[item], **columns})


def job_of(model):
    providers = pl.DataFrame({"item": ITEMS, "provider": [f"p{item % 7}" for item in range(40)]})
    return {
        "data": {"history": rows(CHOSEN), "truth": rows(~CHOSEN & (DRAWS < 0.35)), "providers": providers},
        "model": model,
        "evaluate": {"k": 5, "candidates": 15, "rounds": 3, "optimum_users": 0},
        "sweep": SWEEP,
        "cluster": {"workers": 0, "device": "cpu"},
        "tracking": {"enabled": False},
    }


def summary(model):
    return distfair.run(job_of(model)).summary


def scoring(scores):
    return lambda users, history: scores[[USERS.index(user) for user in users]]


def arrays(users=USER_VECTORS, items=ITEM_VECTORS, user_ids=USERS, item_ids=ITEMS, bias=BIAS):
    return {
        "user_embeddings": {"path": users, "ids": user_ids},
        "item_embeddings": {"path": items, "ids": item_ids, "bias": bias},
    }


def test_popularity_gives_the_same_numbers_however_it_is_given():
    counts = CHOSEN.sum(0).astype("f")
    scores, expected = np.tile(counts, (60, 1)), summary({"kind": "popularity"})
    order = np.argsort(ITEMS)
    for model in [
        {"scores": rows(scores > -1, score=scores)},
        arrays(np.ones((60, 1)), counts[:, None], bias=None),
        {"callable": scoring(scores[:, order]), "items": sorted(ITEMS)},
        {"callable": scoring(scores), "items": ITEMS},  # Ties go by id, whatever the order of its columns.
        {"callable": scoring(scores[:, order])},
    ]:
        assert_frame_equal(summary(model), expected, check_exact=True)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return distfair.run(
        job_of({"scores": rows(np.inf > SCORES, score=SCORES)}), out=tmp_path_factory.mktemp("run")
    ).summary


def as_lists():
    pl.DataFrame({"user": USERS, "embedding": USER_VECTORS.tolist()}).write_parquet("users.parquet")
    pl.DataFrame({"item": ITEMS, "embedding": ITEM_VECTORS.tolist(), "bias": BIAS}).write_parquet("items.parquet")
    return {"user_embeddings": "users.parquet", "item_embeddings": "items.parquet"}


def as_columns():
    pl.DataFrame(USER_VECTORS).with_columns(user=pl.Series(USERS)).write_csv("users.csv")
    return {
        "user_embeddings": "users.csv",
        "item_embeddings": pl.DataFrame(ITEM_VECTORS).with_columns(item=pl.Series(ITEMS), bias=BIAS),
    }


def as_npy():
    for name, array in {
        "users": USER_VECTORS,
        "items": ITEM_VECTORS.astype(float),
        "item_ids": ITEMS,
        "bias": BIAS,
    }.items():
        np.save(name, array)
    Path("users.txt").write_bytes("\r\n".join([*USERS, ""]).encode())
    return arrays("users.npy", "items.npy", "users.txt", "item_ids.npy", "bias.npy")


def as_implicit():
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(5)
    model.user_factors, model.item_factors = USER_VECTORS, ITEM_VECTORS
    model.save("als.npz")
    return arrays("als.npz", "als.npz")


def as_tensors():
    return arrays(
        torch.nn.Parameter(torch.tensor(USER_VECTORS)), torch.tensor(ITEM_VECTORS), pl.Series(USERS), np.array(ITEMS)
    )


def as_named_function():
    np.save("scores", SCORES)
    code = "import numpy\nS = numpy.load('scores.npy')\n"
    code += "def score(users, history):\n    return S[[int(user[1:]) for user in users]]\n"
    Path("my_ranker.py").write_text(f"{code}score.items = {ITEMS}\n")
    return {"callable": "my_ranker:score"}


@pytest.mark.parametrize("form", [as_lists, as_columns, as_npy, as_implicit, as_tensors, as_named_function])
def test_each_form_gives_the_numbers_of_its_scores(form, expected, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    assert_frame_equal(summary(form()), expected, check_exact=True)


class Tower(torch.nn.Module):
    items = ITEMS

    def __init__(self):
        super().__init__()
        self.vectors, self.dropout = torch.nn.Parameter(torch.tensor(ITEM_VECTORS)), torch.nn.Dropout()

    def forward(self, users, history):
        return self.dropout(history @ self.vectors) @ self.vectors.T


def test_a_module_gets_the_history_in_its_own_columns_and_is_left_as_it_was():
    tower, scores = Tower(), CHOSEN @ ITEM_VECTORS @ ITEM_VECTORS.T
    expected = summary({"scores": rows(scores < np.inf, score=scores)})
    assert_frame_equal(summary({"callable": tower}), expected, check_exact=True)
    assert tower.training
    function = {"callable": lambda users, history: history @ ITEM_VECTORS @ ITEM_VECTORS.T, "items": ITEMS}
    assert_frame_equal(summary(function), expected, check_exact=True)


@pytest.mark.parametrize("model", [arrays(), {"callable": Tower()}, {"callable": scoring(SCORES)}])
def test_each_keeps_the_contract_of_a_source(model):
    history = CSR.from_pairs(*CHOSEN.nonzero(), None, CHOSEN.shape)
    check_source(
        load_model(Model(**model)).source, 40, replace(shard_of(history), ids=pa.array(USERS), vectors=USER_VECTORS)
    )


def test_users_and_items_without_a_vector_count_as_misses():
    known = np.zeros(SCORES.shape, bool)
    known[:50, :30] = True
    partial = arrays(USER_VECTORS[:50], ITEM_VECTORS[:30], USERS[:50], ITEMS[:30], BIAS[:30])
    found, expected = (
        summary(model).filter(reranker="none", noise="none")
        for model in (partial, {"scores": rows(known, score=SCORES)})
    )
    assert_frame_equal(found, expected)


def test_a_changed_callable_is_evaluated_afresh():
    scores = SCORES.copy()
    job = job_of({"callable": scoring(scores), "items": ITEMS})
    first, again = (distfair.run(job).record.hashes["model"] for _ in range(2))
    scores[59, 3] += 1
    assert first == again != distfair.run(job).record.hashes["model"]


def test_a_modules_digest_is_the_same_in_another_process_and_follows_its_weights():
    Path("tower.py").write_text("import torch\nclass Tower(torch.nn.Linear):\n    def forward(self): return torch.pi")
    code = "from distfair.models.object_digest import *; from tower import *; torch.manual_seed(0); "
    code += "print(object_digest(Tower(3, 4)), object_digest(Tower(3, 4)))"
    first, second = (subprocess.check_output([sys.executable, "-c", code], text=True).split() for _ in range(2))
    assert first == second and first[0] != first[1]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (arrays(user_ids=USERS[1:]), "ids: has 59 values for 60 rows"),
        (arrays(item_ids=[*ITEMS[1:], ITEMS[1]]), "repeat"),
        (arrays(users=USER_VECTORS[:, :4]), "vectors of 4 numbers"),
        (arrays(items=ITEM_VECTORS * np.nan), "item"),
        (arrays(items=BIAS), "Give a matrix"),
        (arrays(items="absent.npy"), "absent.npy cannot be read"),
        (arrays() | {"user_embeddings": "users.npy"}, "names no ids"),
        ({"item_embeddings": "items.csv"}, "give both"),
        ({"callable": "no_such_module:score"}, "cannot be imported"),
        ({"callable": scoring(SCORES[:, 1:]), "items": ITEMS}, r"returned shape \[60, 39\]"),
        ({"callable": scoring(SCORES * np.nan), "items": ITEMS}, "returned NaN"),
        ({"callable": lambda users, history: SCORES[users], "items": ITEMS}, r"raised IndexError.*test_outside.py:"),
        ({"callable": lambda history: history, "items": ITEMS}, "two arguments"),
    ],
)
def test_a_wrong_model_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        summary(model)

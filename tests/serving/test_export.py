"""An exported policy gives the very lists that the run measured."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import distfair
from tests.support.markets import Market
from tests.support.project import REPOSITORY, assert_refused

SWEEP = [
    {"kind": "balance", "lambda": 0.5, "reach": 6},
    {"kind": "balance", "over": "items", "name": "spread", "lambda": 0.5, "reach": 0},
    {"kind": "quota", "floors": {"tier=small": 0.6}, "name": "floor"},
    {"kind": "far", "lambda": 0.7},
    {"kind": "pfar", "lambda": 0.7},
]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, market = tmp_path_factory.mktemp("export"), Market(users=60)
    job = market.job(*SWEEP, {"kind": "equity", "lambda": 1})
    distfair.export(distfair.run(job, out=folder / "run"), "balance:0.5", folder / "policy")
    return folder


@pytest.mark.parametrize(
    ("owners", "providers", "settings"),
    [
        ("some", 6, {"relevance": "softmax"}),
        ("one", 8, {"weighted": True}),
        ("several", 6, {}),
        ("several", 70, {"weighted": True}),
    ],
)
def test_serving_gives_the_lists_of_the_run(owners, providers, settings):
    market, rng = Market(120, 90, providers, owners), np.random.default_rng(0)
    ratings = np.where(market.seen, rng.integers(1, 6, market.seen.shape), 0)
    history = market.pairs(market.seen).with_columns(rating=ratings[market.seen])
    job = market.job(*SWEEP, model=market.embeddings(), data={"history": history}, k=4, **settings)
    run, unchanged = distfair.run(job, out="run"), distfair.recommend(job, "none")
    for cell in run.record.cells[1:]:
        distfair.export(run, cell, "policy")
        policy, lists = distfair.load_policy("policy"), distfair.recommend(job, cell)
        assert not lists.equals(unchanged)
        for name, items in lists.group_by("user").agg("item").iter_rows():
            user, order = int(name[1:]), rng.permutation(90)
            past = dict(zip(market.items[market.seen[user]], ratings[user, market.seen[user]], strict=True))
            assert policy.rerank(market.items[order], market.scores[user, order], past) == items, cell


@pytest.mark.parametrize("score", [pl.col("score") * 1e-12 + 1, pl.col("score").round(0), pl.col("score") / 3])
def test_fine_tied_and_float64_scores_and_whole_number_ids_serve_alike(score):
    market, number = Market(users=100), pl.col("item").str.slice(1).cast(int)
    scores = market.score_table().with_columns(score, number)
    data = {"providers": market.provider_table().with_columns(number), "history": None, "truth": None}
    job = market.job(SWEEP[0], SWEEP[3], model={"scores": scores}, data=data)
    run = distfair.run(job, out="run")
    for cell in run.record.cells[1:]:
        policy = distfair.export(run, cell, "policy")
        lists = dict(distfair.recommend(job, cell).group_by("user").agg("item").iter_rows())
        for (user,), rows in scores.group_by("user"):
            assert policy.rerank(rows["item"], rows["score"]) == lists[user], cell


def test_serving_imports_only_numpy(exported):
    code = """
import sys, numpy
before = set(sys.modules)
import distfair
assert len(distfair.load_policy(sys.argv[1]).rerank(["i0001", "i0030"], [2, 1])) == 2
print({name.partition(".")[0] for name in set(sys.modules) - before} - set(sys.stdlib_module_names) - {"numpy"})
"""
    command = [sys.executable, "-c", code, exported / "policy"]
    assert subprocess.check_output(command, text=True, cwd=REPOSITORY).strip() == "{'distfair'}"


def test_odd_requests(exported):
    policy = distfair.load_policy(exported / "policy")
    assert policy.rerank([], []) == policy.rerank(["i0001"], [-np.inf]) == []
    assert set(policy.rerank(["new", "newer", "i0001"], [3, 2, 1], history=["newer"])) == {"new", "i0001"}
    for items, scores, words in [
        (["a"], [np.nan], "NaN"),
        (["a"], [1, 2], "one for each"),
        (["a", "a"], [1, 2], "twice"),
    ]:
        with pytest.raises(distfair.InputError, match=words):
            policy.rerank(items, scores)
    with pytest.raises(distfair.InputError, match="Give `history`"):
        distfair.export(exported / "run", "pfar:0.7", "pfar").rerank(["i0001"], [1])


def test_a_changed_export_fails_its_test_vectors(exported, cli):
    assert cli("export", exported / "run", "--cell", "floor:1", "--out", "policy").returncode == 0
    items = json.loads(Path("policy/items.json").read_text())
    Path("policy/items.json").write_text(json.dumps(items | {"price": items["price"][::-1]}))
    with pytest.raises(distfair.InputError, match="test vector"):
        distfair.load_policy("policy")
    Path("policy/items.json").write_text("{")
    with pytest.raises(distfair.InputError, match="damaged"):
        distfair.load_policy("policy")
    assert not [path for path in Path("policy").iterdir() if "u00" in path.read_text()], "a user's id is in it"


def test_a_run_of_several_models_names_a_folder_to_export(project, cli):
    job = project.job(models={"a": {"kind": "popularity"}, "b": {"kind": "ease"}}, sweep={"rerank": [SWEEP[3]]})
    del job["model"]
    distfair.run(job, out="review")
    assert_refused(cli("export", "review", "--cell", "far:0.7", "--out", "policy"), "such as review/models/a.")
    assert cli("export", "review/models/a", "--cell", "far:0.7", "--out", "policy").returncode == 0


def test_what_cannot_be_exported_is_refused(exported, cli):
    run = exported / "run"
    assert_refused(cli("export", run, "--cell", "equity:1", "--out", "policy"), "cannot be exported", "balance")
    assert_refused(cli("export", run, "--cell", "far:0.6", "--out", "policy"), "not a setting", "far:0.7")
    assert_refused(cli("export", run, "--cell", "far:0.7", "--out", run), "holds other files")
    old = REPOSITORY / "tests/fixtures/format-1/run"
    assert_refused(cli("export", old, "--cell", "far:1", "--out", "policy"), "nothing to export")

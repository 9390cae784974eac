"""Lists going out through `recommend`, and coming in through `evaluate` and `model.scores`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.sparse import csr_matrix

import distfair
from distfair.cells import CELL_COLUMNS
from distfair.job.load import load_cell
from distfair.runs.run import is_cell


def gini(amounts):
    return abs(amounts[:, None] - amounts).sum() / (2 * len(amounts) * amounts.sum())


@pytest.fixture(scope="module")
def scores(project):
    """Each user's candidates."""
    return distfair.recommend(project.job(evaluate={"k": 40, "rounds": 1}), "none").select("user", "item", "score")


@pytest.mark.parametrize("cell", ["none", "far:1", "equity:0.4", "gaussian:2", "gaussian:0.5,pfar:0.3"])
def test_the_written_lists_give_the_runs_own_metrics(project, finished, scores, cli, cell):
    assert cli("recommend", project.job_file(), "--cell", cell, "--out", "lists.parquet").returncode == 0
    lists, chosen = pl.read_parquet("lists.parquet"), is_cell(load_cell(cell))
    assert lists.columns == ["user", "round", "rank", "item", "score"]
    tables = {"truth": project.truth, "history": project.history, "providers": project.frames["providers"]}
    again = distfair.evaluate(lists, scores=scores, items=project.model.items, relevance="softmax", **tables)
    # The run's popularity is that of its training users, whom `evaluate` does not have.
    ours = again.users.drop("popularity")
    assert_frame_equal(ours, finished.users.filter(chosen).select(ours.columns).sort("user"), abs_tol=1e-6)

    weights = 0.85 ** np.arange(5)
    lists = lists.with_columns(attention=(weights / weights.sum())[lists["rank"].to_numpy() - 1])
    by_item = lists.group_by("item").agg(pl.sum("attention"))["attention"].to_numpy()
    by_provider = (
        project.frames["providers"]
        .filter(pl.col("item").is_in(project.model.items.implode()))
        .join(lists, on="item", how="left")
        .group_by("provider")
        .agg(slots=pl.count("user").cast(pl.Int64), exposure=pl.sum("attention"))
        .sort("provider")
    )
    assert_frame_equal(finished.providers.filter(chosen).drop(CELL_COLUMNS), by_provider)
    ours = dict(finished.summary.filter(chosen, segment="all").select("metric", "mean").rows())
    assert ours["provider_gini"] == pytest.approx(gini(by_provider["exposure"].to_numpy()))
    assert ours["item_gini"] == pytest.approx(gini(np.pad(by_item, (0, len(project.model.items) - len(by_item)))))
    assert ours["catalog_coverage"] == len(by_item) / len(project.model.items)


def test_a_models_own_scores_stand_for_it(project, finished, scores):
    job = project.job(model={"scores": scores}, evaluate={"relevance": "softmax"})
    job["data"] = {"history": project.history, "truth": project.truth, "providers": project.frames["providers"]}
    job["sweep"] = {"rerank": [{"kind": "equity", "lambda": 0.4}, {"kind": "far", "lambda": 1}]}
    ours, columns = distfair.run(job).users, ["user", "reranker", "ndcg", "unfairness", "apcr"]
    theirs = finished.users.join(ours.select(CELL_COLUMNS).unique(), on=CELL_COLUMNS, nulls_equal=True)
    assert_frame_equal(ours.select(columns), theirs.select(columns), check_row_order=False, abs_tol=1e-6)
    with pytest.raises(distfair.InputError, match="latent space"):
        distfair.run(job | {"sweep": {"noise": ["gaussian"]}})


@pytest.mark.filterwarnings("ignore")
def test_ndcg_of_implicits_scores_equals_ranxs(project, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(Path.cwd()))  # ranx imports a package that writes there.
    import ranx.metrics
    from implicit.cpu.als import AlternatingLeastSquares

    ids = [project.history[name].unique().sort() for name in ("user", "item")]
    places = project.history.select(pl.all().rank("dense") - 1).to_numpy().T
    matrix, model = (
        csr_matrix((np.ones(places.shape[1], "f"), tuple(places))),
        AlternatingLeastSquares(8, random_state=0),
    )
    model.fit(matrix, show_progress=False)
    items, values = model.recommend(np.arange(matrix.shape[0]), matrix, N=30)
    columns = (
        ids[0].gather(np.arange(len(items)).repeat(30)),
        ids[1].gather(items.ravel()),
        values.ravel(),
    )
    scored = pl.DataFrame(dict(zip(["user_id", "item_id", "score"], columns, strict=True)))
    scored.write_csv("scores.csv")

    job = project.job(model={"scores": "scores.csv"}, evaluate={"k": 10}, sweep={})
    ours = distfair.run(job | {"data": {"truth": project.truth}}).users.drop_nulls("ndcg")
    truth, runs = project.truth.partition_by("user", as_dict=True), scored.partition_by("user_id", as_dict=True)
    qrels = {user: dict.fromkeys(truth[user,]["item"], 1) for user in ours["user"]}
    run = ranx.Run({user: dict(runs[user,].select("item_id", "score").rows()) for user in ours["user"]})
    ranx.evaluate(ranx.Qrels(qrels), run, "ndcg@10", threads=1)
    assert ours["ndcg"].mean() > 0.05
    assert dict(ours.select("user", "ndcg").rows()) == pytest.approx(dict(run.scores["ndcg@10"]), abs=1e-6)


def test_rerank_takes_and_evaluate_shows_any_frame(project, scores):
    providers = project.frames["providers"]
    plain, spread = (
        distfair.rerank(scores.to_pandas(), cell, providers=providers.to_arrow()) for cell in ("none", "far:9")
    )
    before, after = (distfair.evaluate(lists, providers=providers) for lists in (plain, spread))
    assert after.users["apcr"].mean() > 1.2 * before.users["apcr"].mean()
    assert "<table" in after._repr_html_() and "providers_per_list" in repr(after)
    assert not any(Path().iterdir()), "neither writes a file"


def test_frames_come_back_as_they_went_in():
    scores = pl.DataFrame(
        {"user": [10, 10, 9], "item": ["b", "a", "a"], "score": [1.0, 2, 3]},
        {"user": pl.Int32, "item": pl.Categorical, "score": pl.Float64},
    )
    lists = distfair.rerank(scores, "none")
    assert lists.select("user", "item").schema == scores.select("user", "item").schema
    assert lists["user"].to_list() == [9, 10, 10]
    assert distfair.evaluate(scores).users["user"].dtype == pl.Int32
    as_pandas = distfair.rerank(scores.to_pandas(), "none")
    assert as_pandas["user"].dtype == "int32" and as_pandas.to_dict("list") == lists.to_dict(as_series=False)


def test_a_file_of_lists_keeps_ids_byte_for_byte(cli):
    items = ["-5x", "=SUM(A1)", "cafe\u0301", "007"]
    pl.DataFrame({"user": "@u\u0308", "item": items, "score": [4, 3, 2, 1]}).write_csv("scores.csv")
    Path("job.yaml").write_text("model: {scores: scores.csv}\nevaluate: {rounds: 1}")
    for out in ("lists.csv", "parts/"):
        assert cli("recommend", "job.yaml", "--cell", "none", "--out", out).returncode == 0
    for lists in (pl.read_csv("lists.csv", infer_schema=False), pl.read_parquet("parts")):
        assert lists.select("user", "item").rows() == [("@u\u0308", item) for item in items]


def test_a_few_lists_may_all_miss_but_ids_of_another_form_are_refused():
    lists = pl.DataFrame({"user": ["ann", "bob"], "item": ["kite", "drum"], "rank": 1})
    missed = distfair.evaluate(lists, truth={"ann": ["yoyo"], "bob": ["yoyo"]})
    assert missed.users["ndcg"].to_list() == [0, 0] and "No item of" in repr(missed)
    for item in ("KITE", "17"):
        with pytest.raises(distfair.InputError, match="only 0 of its 1 item ids"):
            distfair.evaluate(lists, truth={"ann": [item], "bob": [item]})

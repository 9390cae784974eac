"""Several models in one job, on the same users, truth and catalogue."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import distfair
from tests.support.project import assert_refused


@pytest.fixture(scope="module")
def review(project, tmp_path_factory):
    """Popularity is there twice: built in, and as the scores of its best items alone."""
    data = {"history": project.history, "truth": project.truth, "providers": project.frames["providers"]}
    job = project.job(sweep={}, evaluate={"k": [3, 5], "rounds": 1}, runs=str(tmp_path_factory.mktemp("review")))
    job = {key: value for key, value in job.items() if key != "model"} | {"data": data}
    scores = distfair.recommend(job | {"model": {"kind": "popularity"}}, "none", set={"evaluate.k": 40})
    models = {
        "production": {"scores": scores.drop("rank")},
        "same": {"kind": "popularity"},
        "knn": {"kind": "item-knn"},
    }
    return job | {"models": models}, distfair.run(job | {"models": models})


def test_one_ranking_gives_the_same_figures_as_scores_and_built_in(review):
    _, result = review
    production, same, _ = result.models.values()
    assert_frame_equal(production.summary, same.summary)
    assert result.comparison.filter(model="same")["change"].abs().max() == 0


def test_a_better_model_is_significantly_better_at_each_cut_off(review, cli):
    _, result = review
    rows = result.comparison.filter(pl.col("metric").is_in(["ndcg@3", "ndcg@5"]), model="knn", segment="all")
    assert len(rows) == 2 and (rows["change_low"] > 0).all() and (rows["p"] < 0.05).all()
    folders = [run.folder.location for run in result.models.values()]
    assert_frame_equal(distfair.compare(*folders).table, result.comparison)
    assert all(name in cli("report", result.folder).stdout for name in result.models)


def test_it_resumes_and_restores_a_models_folder(review):
    job, result = review
    before = result.models["knn"].folder.read("summary.parquet")
    result.models["knn"].folder.remove("summary.parquet")
    again = distfair.run(job)
    assert again.record.id == result.record.id and again.models["knn"].folder.read("summary.parquet") == before


def test_what_needs_one_model_says_so(project, cli):
    job = project.job_file(models={"a": {"kind": "popularity"}})
    assert_refused(cli("run", job), "either `model` or `models`")
    with pytest.raises(distfair.InputError, match="cannot name a folder"):
        distfair.run({"data": project.data, "models": {"../up": {"kind": "popularity"}}})
    with pytest.raises(distfair.InputError, match="one model"):
        distfair.recommend({"data": project.data, "models": {"a": {"kind": "popularity"}}}, "none")


def test_a_win_that_comes_only_from_users_without_a_list_is_told_as_such(review, project, cli):
    job, _ = review
    scores = job["models"]["production"]["scores"]
    some = scores.filter(pl.col("user").is_in(scores["user"].unique().sort()[::4].implode()))
    models = {"production": {"scores": some}, "popular": {"kind": "popularity"}}
    result = distfair.run(job | {"models": models}, set={"data.unlisted": "miss"})
    said = " ".join(cli("report", result.folder).stdout.split())
    assert "popular beats production only through users whom production has no list for" in said
    assert "production has no list for 75%. Among the others, popular changes accuracy by +0.0%" in said

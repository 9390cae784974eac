"""Prepared data give the same results wherever they lie and however they are cut, and are reused only if whole."""

import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.data import buckets, pieces, workspace
from tests.support.project import assert_same_results


@pytest.fixture
def on_disk(monkeypatch):
    monkeypatch.setenv("DISTFAIR_PREPARE_ON_DISK", "1")


@pytest.fixture
def scored(project):
    """A job on files of scores."""
    scores = project.truth.sample(fraction=0.5, seed=0).vstack(project.history.with_columns(pl.col("item").shuffle(1)))
    scores = scores.unique(maintain_order=True)
    scores.with_columns(score=np.random.default_rng(0).random(len(scores))).write_parquet("scores.parquet")
    project.truth.write_csv("truth.csv")
    project.history.write_parquet("history.parquet")
    data = {"interactions": None, "history": "history.parquet", "truth": "truth.csv"}
    return project.job(data=data, model={"scores": "scores.parquet"}, sweep={"rerank": [{"kind": "pfar", "lambda": 1}]})


def test_a_split_on_disk_in_many_buckets_changes_no_bit(project, finished, on_disk, monkeypatch):
    monkeypatch.setattr(buckets, "BUCKET_VALUES", 2000)
    distfair.run(project.job(evaluate={"optimum_users": 8}), out="run")
    assert_same_results("run", finished.folder.location)
    assert not list(Path("runs/prepared").glob("scratch*"))


@pytest.mark.parametrize("evaluate", [{}, {"users": 77}], ids=["all", "a sample"])
def test_nor_do_the_files_that_scores_come_in(scored, monkeypatch, evaluate):
    scored["evaluate"] |= evaluate
    whole = distfair.run(scored, out="whole")
    monkeypatch.setenv("DISTFAIR_PREPARE_ON_DISK", "1")
    monkeypatch.setattr(buckets, "BUCKET_VALUES", 1000)
    monkeypatch.setattr("distfair.reading.table.MOST_FILES_IN_A_PIECE", 1)
    Path("parts").mkdir()
    for number, part in enumerate(
        pl.read_parquet("scores.parquet").sample(fraction=1, shuffle=True, seed=0).iter_slices(1000)
    ):
        part.write_parquet(f"parts/{number}.parquet")
    cut = distfair.run(scored | {"model": {"scores": "parts"}}, out="cut")
    assert_same_results("cut", "whole")
    assert cut.record.hashes == whole.record.hashes and len(cut.population) == evaluate.get(
        "users", len(cut.population)
    )
    assert [counts.dropped for counts in cut.record.data.accounts] == [
        counts.dropped for counts in whole.record.data.accounts
    ]


def test_a_table_is_read_again_only_if_it_changed_or_its_copy_is_damaged(scored, on_disk, monkeypatch):
    read, sort = [], pieces.PieceSorter.__call__
    monkeypatch.setattr(pieces.PieceSorter, "__call__", lambda self, piece: read.append(self.role) or sort(self, piece))

    def roles_read(out):
        read.clear()
        distfair.run(scored, out=out)
        return sorted(read)

    assert roles_read("first") == ["history", "scores", "truth", "users"]
    assert roles_read("second") == []
    [file] = Path("runs/prepared").glob("scores-*/*.arrays")
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    [manifest] = Path("runs/prepared").glob("history-*/table.json")
    manifest.write_text(manifest.read_text().replace('"rows": ', '"rows": 1'))
    assert roles_read("third") == ["history", "scores"]
    assert_same_results("third", "first")
    pl.read_csv("truth.csv")[1:].write_csv("truth.csv")
    assert roles_read("fourth") == ["truth"]


def test_tables_that_no_run_has_used_for_days_are_removed(scored, on_disk):
    distfair.run(scored)
    [kept] = Path("runs/prepared").glob("truth-*")
    stale = Path(shutil.copytree(kept, "runs/prepared/truth-of-long-ago"))
    os.utime(stale / workspace.USED_FILE, (0, 0))
    distfair.run(scored)
    assert kept.exists() and not stale.exists()


def test_keeping_a_sample_of_users_changes_no_table(project, finished):
    for count in (0, 40):
        result = distfair.run(project.job(evaluate={"optimum_users": 8, "keep_users": count}))
        assert result.population.equals(finished.population.head(count))
        assert result.users.equals(finished.users.head(count * len(finished.record.cells)))
        for name in set(finished.record.files) - {"population.parquet"}:
            assert name.startswith("users/") or result.folder.read(name) == finished.folder.read(name), name

"""Saved models: what is damaged is never used."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file, save_file

import distfair
from distfair.errors import InputError
from distfair.models import saved
from distfair.storage.folder import Folder
from tests.support.project import assert_refused


def with_weights(change):
    def damage(folder):
        save_file(change(load_file(folder / "weights.safetensors")), folder / "weights.safetensors")

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "items.parquet").unlink(), "has no items.parquet"),
        (lambda folder: (folder / "model.json").write_text(json.dumps({"format": 2})), "has format 2"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"x" * 99), "weights.safetensors"),
        (lambda folder: pl.DataFrame({"item": ["a", "a"]}).write_parquet(folder / "items.parquet"), "once"),
        (
            lambda folder: pl.DataFrame({"item": ["a"]}).write_parquet(folder / "items.parquet"),
            "encoder.0.weight has shape",
        ),
        (
            with_weights(lambda arrays: arrays | {"decoder.0.bias": arrays["decoder.0.bias"] * np.nan}),
            "decoder.0.bias holds NaN",
        ),
        (
            with_weights(lambda arrays: {k: v for k, v in arrays.items() if k != "encoder.1.bias"}),
            "no 'encoder.1.bias'",
        ),
    ],
)
def test_a_damaged_model_is_refused(project, damage, cause):
    damage(Path(shutil.copytree(project.folder / "model", "model")))
    with pytest.raises(InputError, match=cause):
        saved.load(Folder("model"))


def test_train_saves_a_model_and_overwrites_no_other(project, cli):
    result = cli("train", project.job_file(model={"kind": "item-knn"}), "--out", "model")
    assert (result.returncode, saved.load(Folder("model")).description["kind"]) == (0, "item-knn")
    assert "popularity" in result.stdout
    assert_refused(cli("train", project.job_file(model={"kind": "wrmf"}), "--out", "model"), "another model")


half_zeroed = with_weights(
    lambda arrays: {name: each * (np.arange(each.shape[-1]) % 2).astype("f") for name, each in arrays.items()}
)


def items_reversed(folder):
    pl.read_parquet(folder / "items.parquet").reverse().write_parquet(folder / "items.parquet")


@pytest.mark.parametrize("damage", [half_zeroed, items_reversed])
def test_a_damaged_cache_is_trained_again(project, damage):
    job = project.job(model={"kind": "popularity"}, sweep={})
    first = distfair.run(job, out="first")
    damage(Path(first.record.model.location))
    second = distfair.run(job, out="second")
    assert second.record.model.origin == "trained"
    assert second.summary.equals(first.summary)


def test_a_changed_model_is_refused_until_its_digest_is_removed(project):
    half_zeroed(Path(shutil.copytree(project.folder / "model", "model")))
    job = project.job(model={"path": "model"}, sweep={})
    with pytest.raises(InputError, match=r'not those that were saved.*remove "digest"'):
        distfair.run(job)
    description = json.loads(Path("model/model.json").read_text())
    del description["digest"]
    Path("model/model.json").write_text(json.dumps(description))
    assert distfair.run(job).record.model.origin == "loaded"

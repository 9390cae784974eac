"""One contract for every kind of model, and each against its literal definition."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.numpy import load_file, save_file
from scipy.sparse import csr_matrix

import distfair
from distfair.compute.sparse import CSR
from distfair.data.dataset import Dataset
from distfair.errors import InputError
from distfair.job.load import load_job
from distfair.job.model import kinds
from distfair.models import least_squares, obtain, saved
from distfair.models.accuracy import HeldOutUsers
from distfair.models.kinds import rank_als
from distfair.models.kinds.mult_vae import _MultinomialLoss
from distfair.models.matrices import binary
from distfair.storage.folder import Folder
from tests.support.project import SMALL_VAE, assert_refused


def trained(project, **options):
    dataset = Dataset(load_job({"data": project.data, "model": options}))
    return obtain.train(dataset), binary(dataset.training.users.rows).toarray().astype(float)


def histories(project):
    rows = project.dataset.test.history.over(project.model.items)[:6]
    return rows, binary(rows).toarray().astype(float)


@pytest.mark.parametrize("kind", kinds())
def test_each_kind_serves_new_users_and_is_reused(project, kind):
    options = SMALL_VAE if kind == "mult-vae" else {"kind": kind}
    job = project.job(
        model=options,
        sweep={"noise": ["none", {"kind": "gumbel", "scale": 0.1}], "rerank": [{"kind": "far", "lambda": 5}]},
    )
    result = distfair.run(job)
    accuracy = result.record.model.accuracy
    assert kind == "popularity" or accuracy[kind]["ndcg_100"] > 1.2 * accuracy["popularity"]["ndcg_100"]
    assert result.budget["gain"].min() > 0
    assert result.record.definitions.relevance == ("softmax" if kind == "mult-vae" else "minmax")

    again, afresh = (obtain.train(Dataset(load_job(job)), out) for out in (None, Folder("afresh")))
    assert (again.facts.origin, afresh.facts.origin) == ("reused", "trained")
    assert again.digest == afresh.digest == result.record.hashes["model"]
    assert obtain.train(Dataset(load_job(job, {"data.min_user_items": 12}))).facts.origin == "trained"


def test_training_stops_early_and_keeps_its_best_epoch(project):
    model, _ = trained(project, **SMALL_VAE | {"epochs": 200, "stop_after": 2})
    curve = [point["validation_ndcg"] for point in model.facts.curve]
    assert len(curve) == model.facts.best_epoch + 2 < 200
    judge = HeldOutUsers(obtain.training_data(project.dataset).validation, "cpu")
    assert judge.accuracy(model.scorer)["ndcg_100"] == pytest.approx(max(curve), abs=1e-4)


def test_the_fused_loss_has_autograds_gradients():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(7, 5), (5, 30), (30,)]]
    chosen = torch.rand(7, 30) < 0.2
    fused = _MultinomialLoss.apply(*inputs, *chosen.nonzero().T)
    plain = -((inputs[0] @ inputs[1] + inputs[2]).log_softmax(1) * chosen).sum(1).mean()
    torch.testing.assert_close(
        (fused, *torch.autograd.grad(fused, inputs)), (plain, *torch.autograd.grad(plain, inputs))
    )


def test_item_knn_sums_cosines(project):
    (model, chosen), (rows, dense) = trained(project, kind="item-knn", neighbours=500), histories(project)
    unit = chosen / np.linalg.norm(chosen, axis=0)
    np.testing.assert_allclose(model.scorer.scores(rows), dense @ unit.T @ unit, rtol=1e-5)


def test_user_knn_sums_the_nearest_users(project):
    (model, chosen), (rows, dense) = trained(project, kind="user-knn", neighbours=7), histories(project)
    cosines = (dense @ chosen.T / np.linalg.norm(chosen, axis=1) / np.linalg.norm(dense, axis=1)[:, None]).astype("f")
    nearest = (-cosines).argsort(1, kind="stable").argsort(1) < 7
    np.testing.assert_allclose(model.scorer.scores(rows), (cosines * nearest) @ chosen, rtol=1e-5)
    assert not model.scorer.scores(CSR.empty(2, rows.width)).any()


def test_wrmf_solves_its_weighted_least_squares(project):
    (model, _), (rows, dense) = trained(project, kind="wrmf", factors=8), histories(project)
    factors = model.scorer.factors.astype(float)
    for scores, chosen in zip(model.scorer.users(binary(rows)) @ factors.T, dense, strict=True):
        weighted = factors.T * (1 + 9 * chosen)
        np.testing.assert_allclose(
            scores, factors @ np.linalg.solve(weighted @ factors + 20 * np.eye(8), weighted @ chosen), atol=1e-5
        )


def test_rank_als_steps_minimise_its_pairwise_objective():
    rng = np.random.default_rng(0)
    chosen, factors, penalty = (rng.random((9, 12)) < 0.3).astype(float), rng.normal(size=(12, 3)), 0.7

    def gradients(users, as_chosen, as_other):
        """Of the objective over every pair, where the two items of a pair take their factors from two arrays."""
        users, as_chosen, as_other = (torch.tensor(each, requires_grad=True) for each in (users, as_chosen, as_other))
        known = torch.tensor(chosen)
        errors = (users @ as_chosen.T - known)[:, :, None] - (users @ as_other.T - known)[:, None, :]
        return torch.autograd.grad((known[:, :, None] * errors**2).mean(2).sum(), [users, as_chosen, as_other])

    users = rank_als.RankFactors(factors, penalty).users(csr_matrix(chosen))
    np.testing.assert_allclose(gradients(users, factors, factors)[0], -2 * penalty * users, atol=1e-9)
    new = rank_als.item_step(csr_matrix(chosen.T), users, factors, penalty, least_squares.EXACT, threads=2)
    np.testing.assert_allclose(
        gradients(users, new, factors)[1] + gradients(users, factors, new)[2], -2 * penalty * new, atol=1e-9
    )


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

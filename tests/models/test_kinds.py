"""One contract for every kind of model, and each against its literal definition."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix

import distfair
from distfair.compute import hardware
from distfair.compute.sparse import CSR
from distfair.errors import InputError
from distfair.job.model import Model, kinds
from distfair.models import least_squares
from distfair.models.accuracy import HeldOutUsers
from distfair.models.kinds import ease, mult_vae, rank_als
from distfair.models.kinds.mult_vae import _MultinomialLoss
from distfair.models.model import traits
from distfair.testing import check_source
from tests.support.models import SMALL, dense, scores_of, shard_of, trained


def assert_scores(model, history, expected, **tolerance):
    np.testing.assert_allclose(scores_of(model, history), np.where(dense(history), -np.inf, expected), **tolerance)


@pytest.mark.parametrize("kind", kinds())
def test_each_kind_learns_and_is_reused(data, kind):
    options = SMALL.get(kind, {}) | {"kind": kind}
    model, again, afresh = (trained(data, folder, **options) for folder in ("models", "models", "afresh"))
    accuracy = model.facts.accuracy
    assert kind == "popularity" or accuracy[kind]["ndcg_100"] > 1.2 * accuracy["popularity"]["ndcg_100"]
    assert [each.facts.origin for each in (model, again, afresh)] == ["trained", "reused", "trained"]
    assert model.digest == again.digest == afresh.digest
    assert again.facts.holds_users == (kind == "user-knn")
    assert trained(replace(data, interactions=data.interactions[:390]), **options).facts.origin == "trained"


@pytest.mark.parametrize("kind", kinds())
def test_each_kind_scores_a_user_alike_in_any_batch_and_catalogue(data, kind):
    source = trained(data, **SMALL.get(kind, {}) | {"kind": kind}).source
    check_source(source, 120)
    scorer, history = source.on(torch.device("cpu")), data.test.history
    whole = scorer.scores(shard_of(history))
    # Three later items, of which everyone has the second. The last user has nothing else.
    marks = np.pad(dense(history), ((0, 1), (0, 3)))
    marks[:, -2] = 1
    wider = CSR.from_pairs(*marks.nonzero(), None, marks.shape)
    for users in (slice(0, 1), slice(3, 10), slice(9, 50)):
        scores, best = scorer.scores(shard_of(wider[users])), scorer.candidates(shard_of(wider[users]), 10)
        assert torch.equal(scores[:, :120], whole[users]) and scores[:, 120:].isneginf().all()
        expected = scores.argsort(descending=True, stable=True)[:, :10].sort().values
        assert torch.equal(best.items.long(), expected) and torch.equal(best.scores, scores.gather(1, expected))
        assert bool(best.latent) == bool(source.traits.latent)
    assert scorer.candidates(shard_of(wider[50:]), 200).count.item() == 120 * (kind in ("mult-vae", "popularity"))


@pytest.mark.parametrize("kind", ["ease", "wrmf"])
def test_a_run_sweeps_a_kind_without_a_latent_space(project, kind):
    sweep = {"noise": ["none", {"kind": "gumbel", "scale": 0.1}], "rerank": [{"kind": "far", "lambda": 5}]}
    result = distfair.run(project.job(model={"kind": kind}, sweep=sweep))
    assert result.budget["gain"].min() > 0
    assert (result.record.model.kind, result.record.definitions.relevance) == (kind, "minmax")


def test_training_stops_early_and_keeps_its_best_epoch(data):
    model = trained(data, **SMALL["mult-vae"] | {"epochs": 200, "stop_after": 2})
    curve = [point["validation_ndcg"] for point in model.facts.curve]
    assert len(curve) == model.facts.best_epoch + 2 < 200
    assert HeldOutUsers(data.validation, "cpu").accuracy(model.source)["ndcg_100"] == max(curve)


def test_epochs_are_chosen_on_some_users_and_then_trained_on_all(data):
    tuning, options = data.interactions[:300], SMALL["mult-vae"]
    model, part = (
        trained(replace(data, tuning=tuning), **options),
        trained(replace(data, interactions=tuning), **options),
    )
    assert model.facts.curve == part.facts.curve
    trainer = mult_vae.Trainer(data.interactions, Model(**options).options, 0, "cpu")
    for _ in range(model.facts.best_epoch):
        trainer.epoch()
    np.testing.assert_array_equal(model.source.decoder[-1][0], trainer.arrays()["decoder.1.weight"])


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"hidden": 20_000}, "model.hidden"),
        ({"kind": "ease"}, "min_item_users"),
        ({"kind": "item-knn", "neighbours": 100_000}, "model.neighbours"),
    ],
)
def test_training_that_cannot_fit_is_refused_before_it_starts(data, options, remedy, monkeypatch):
    monkeypatch.setattr(hardware, "memory_bytes", lambda: 16 * 10**9)
    wide = replace(data, interactions=replace(data.interactions, width=200_000))
    assert traits(Model(**options), items=200_000, users=400, rows=5000).training_bytes > 16 * 10**9
    with pytest.raises(InputError, match=rf"needs about .* of memory.*{remedy}"):
        trained(wide, **options)


def test_a_job_without_options_is_checked_without_numpy():
    job = {"data": {"interactions": "a.csv"}, "model": {"kind": "ease"}}
    code = f"import sys; from distfair.job.load import load_job; load_job({job}); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_fused_loss_has_autograds_gradients():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in [(7, 5), (5, 30), (30,)]]
    chosen = torch.rand(7, 30) < 0.2
    fused = _MultinomialLoss.apply(*inputs, *chosen.nonzero().T)
    plain = -((inputs[0] @ inputs[1] + inputs[2]).log_softmax(1) * chosen).sum(1).mean()
    torch.testing.assert_close(
        (fused, *torch.autograd.grad(fused, inputs)), (plain, *torch.autograd.grad(plain, inputs))
    )


@pytest.mark.parametrize("neighbours", [5, 100_000])
def test_item_knn_sums_cosines(data, neighbours):
    model, unit = trained(data, kind="item-knn", neighbours=neighbours), dense(data.interactions)
    unit /= np.linalg.norm(unit, axis=0)
    cosines, kept = unit.T @ unit, model.source.similarity.toarray() > 0
    largest = np.sort(cosines)[:, -neighbours - 1 :].sum(1)  # Equally near items may stand for each other.
    np.testing.assert_allclose((cosines * kept).sum(1), largest)
    assert_scores(model, data.test.history, dense(data.test.history) @ (cosines * kept), rtol=1e-5)


@pytest.mark.parametrize("neighbours", [7, 100_000])
def test_user_knn_sums_the_nearest_users(data, neighbours):
    chosen, known = dense(data.interactions), dense(data.test.history)
    cosines = (known @ chosen.T / np.linalg.norm(chosen, axis=1) / np.linalg.norm(known, axis=1)[:, None]).astype("f")
    nearest = (-cosines).argsort(1, kind="stable").argsort(1) < neighbours
    model = trained(data, kind="user-knn", neighbours=neighbours)
    assert_scores(model, data.test.history, (cosines * nearest) @ chosen, rtol=1e-5)


def test_wrmf_solves_its_weighted_least_squares(data):
    model, expected = trained(data, kind="wrmf", factors=8), []
    factors = model.source.factors.astype(float)
    for chosen in dense(data.test.history):
        weighted = factors.T * (1 + 9 * chosen)
        expected.append(factors @ np.linalg.solve(weighted @ factors + 20 * np.eye(8), weighted @ chosen))
    assert_scores(model, data.test.history, expected, atol=1e-5)


def test_ease_regresses_each_item_on_the_others(data, monkeypatch):
    monkeypatch.setattr(ease, "BLOCK_ITEMS", 50)
    chosen, weights = dense(data.interactions), np.zeros((120, 120))
    for item in range(120):
        others = np.delete(chosen, item, 1)
        weights[np.arange(120) != item, item] = np.linalg.solve(
            others.T @ others + 3 * np.eye(119), others.T @ chosen[:, item]
        )
    model = trained(data, kind="ease", regularisation=3)
    assert_scores(model, data.test.history, dense(data.test.history) @ weights, atol=1e-5)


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

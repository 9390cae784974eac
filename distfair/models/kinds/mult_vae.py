"""Training Mult-VAE (Liang et al. 2018). engine/autoencoder.py scores with it."""

import math
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from distfair.compute.devices import tensor
from distfair.compute.products import large_product
from distfair.compute.sparse import CSR
from distfair.data.training import TrainingData
from distfair.display import console
from distfair.engine.autoencoder import Autoencoder
from distfair.engine.sources import Traits, catalogue_traits
from distfair.errors import InputError
from distfair.job.fields import Count, Number, Section
from distfair.models.accuracy import HeldOutUsers
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.sizes import DataSize

DROPOUT = 0.5
# The published schedule suits MovieLens-20M. On less data it would leave sigma all but unregularised.
PUBLISHED_KL_STEPS, KL_EPOCHS = 40_000, 10
PUBLISHED_BATCH, LEAST_BATCH, LEAST_STEPS_PER_EPOCH = 500, 32, 16
SMALLER = "Lower model.hidden, model.latent or model.batch_size"
# Of the weights in training: themselves, gradients, Adam's two moments, the last epoch's, the best, and two in scoring.
COPIES = 8


class Options(Section):
    epochs: Count = Field(200, description="At most. The best on validation NDCG@100 is kept.")
    stop_after: Count = Field(8, description="Epochs without a new best before training stops.")
    batch_size: Count | None = Field(None, description="If omitted, 500, or fewer on small data.")
    hidden: Count = Field(600, le=20_000, description="The width of the hidden layers.")
    latent: Count = Field(200, le=20_000, description="The width of z.")
    learning_rate: Number = Field(0.001, gt=0, description="Adam's.")
    kl_weight: Number = Field(0.2, ge=0, description="What the KL weight is annealed to.")
    kl_steps: Count | None = Field(None, description="Steps to reach it; if omitted, fitted to the run.")


def traits(options: Options, size: DataSize) -> Traits:
    outer, inner = size.items * options.hidden, 3 * options.latent * options.hidden
    usual = catalogue_traits(size.items, outer + inner, 4 * (2 * outer + inner))
    batch = min(options.batch_size or PUBLISHED_BATCH, size.users)
    training_bytes = COPIES * usual.model_bytes + 8 * batch * (size.items + 4 * options.hidden)
    return replace(usual, latent=options.latent, hidden=options.hidden, fused=True, training_bytes=training_bytes)


class _MultinomialLoss(torch.autograd.Function):
    """The output layer and the mean loss together, so that the one [users, items] array is reused in place."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, bias: Tensor, users: Tensor, items: Tensor) -> Tensor:
        logits = large_product(hidden, weight.T).add_(bias)
        gradient = torch.softmax(logits, 1, out=logits)
        loss = -gradient[users, items].clamp(min=1e-38).log().sum() / len(hidden)
        gradient.mul_(torch.bincount(users, minlength=len(hidden))[:, None] / len(hidden))
        gradient[users, items] -= 1 / len(hidden)
        context.save_for_backward(hidden, weight, gradient)
        return loss

    @staticmethod
    def backward(context: Any, *_: Tensor) -> tuple[Tensor | None, ...]:  # The loss is never scaled.
        hidden, weight, gradient = context.saved_tensors
        by_weight = large_product(hidden.T.contiguous(), gradient.T)
        return large_product(gradient, weight), by_weight, gradient.sum(0), None, None


class Trainer:
    def __init__(self, rows: CSR, options: Options, seed: int, device: str) -> None:
        self.rows, self.options, self.device, self.steps = rows, options, torch.device(device), 0
        self.order, self.random = np.random.default_rng(seed), torch.Generator(device).manual_seed(seed)
        self.batch = options.batch_size or min(PUBLISHED_BATCH, max(LEAST_BATCH, len(rows) // LEAST_STEPS_PER_EPOCH))
        fitted = math.ceil(len(rows) / self.batch) * min(KL_EPOCHS, options.epochs / 2)
        self.kl_steps = options.kl_steps or min(PUBLISHED_KL_STEPS, fitted)
        hidden, latent = options.hidden, options.latent
        sizes = {"encoder.0": (rows.width, hidden), "encoder.1": (hidden, 2 * latent)}
        sizes |= {"decoder.0": (latent, hidden), "decoder.1": (hidden, rows.width)}
        # Weights are held as [in, out].
        self.layers = {
            name: (
                nn.Parameter(nn.init.xavier_uniform_(torch.empty(size, device=device), generator=self.random)),
                nn.Parameter(torch.zeros(size[1], device=device)),
            )
            for name, size in sizes.items()
        }
        parameters = [parameter for layer in self.layers.values() for parameter in layer]
        self.optimiser = torch.optim.Adam(parameters, options.learning_rate, fused=True)

    def epoch(self) -> float:
        order, losses = self.order.permutation(len(self.rows)), []
        for first in range(0, len(order), self.batch):
            self.optimiser.zero_grad()
            loss = self.loss(self.rows[order[first : first + self.batch]])
            loss.backward()
            self.optimiser.step()
            self.steps += 1
            losses.append(loss.detach())
        mean = torch.stack(losses).mean().item()
        if not math.isfinite(mean):
            raise InputError("model.learning_rate: training diverged. Lower it.")
        return mean

    def loss(self, batch: CSR) -> Tensor:
        starts, users, items = (
            tensor(part, self.device).long() for part in (batch.starts, batch.row_of_entry, batch.columns)
        )
        kept = torch.rand(len(items), generator=self.random, device=self.device) >= DROPOUT
        inputs = kept * starts.diff()[users].rsqrt() / (1 - DROPOUT)
        table, bias = self.layers["encoder.0"]
        hidden = nn.functional.embedding_bag(items, table, starts[:-1], mode="sum", per_sample_weights=inputs) + bias
        mu, log_variance = self._apply("encoder.1", hidden.tanh()).chunk(2, dim=1)
        z = mu + torch.randn(mu.shape, generator=self.random, device=self.device) * (log_variance / 2).exp()
        divergence = (mu**2 + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        surprise = _MultinomialLoss.apply(self._apply("decoder.0", z).tanh(), *self.layers["decoder.1"], users, items)
        return surprise + self.options.kl_weight * min(1, self.steps / self.kl_steps) * divergence

    def _apply(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = self.layers[name]
        return torch.addmm(bias, inputs, weight)

    def arrays(self) -> Arrays:
        """A copy, as `torch.nn.Linear` would hold them."""
        return {
            f"{name}.{part}": value.detach().to("cpu", copy=True).numpy().T
            for name, layer in self.layers.items()
            for part, value in zip(("weight", "bias"), layer, strict=True)
        }


def train(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
    fit = _best_epoch(data, options, seed, device)
    if data.tuning is None:
        return fit
    # The validation users were left out to choose the number of epochs. Now they are learnt from too.
    assert fit.best_epoch
    trainer = Trainer(data.interactions, options, seed, device)
    with console.progress("Training mult-vae on all users", fit.best_epoch) as advance:
        for _ in range(fit.best_epoch):
            trainer.epoch()
            advance()
    return fit._replace(arrays=trainer.arrays())


def _best_epoch(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
    validation = HeldOutUsers(data.validation, device)
    if not len(validation):
        raise InputError(
            f"{data.label}: no validation user has both history and truth. Raise data.heldout_users or truth_share."
        )
    trainer = Trainer(data.interactions if data.tuning is None else data.tuning, options, seed, device)
    curve: list[dict[str, float]] = []
    best, best_epoch, best_ndcg = {}, 0, -1.0
    with console.progress("Training mult-vae", options.epochs) as advance:
        for epoch in range(1, options.epochs + 1):
            loss, arrays = trainer.epoch(), trainer.arrays()
            ndcg = validation.accuracy(source(arrays, len(data.items)))["ndcg_100"]
            curve.append({"epoch": epoch, "loss": loss, "validation_ndcg": ndcg})
            if ndcg > best_ndcg:
                best, best_epoch, best_ndcg = arrays, epoch, ndcg
            advance(detail=f"validation NDCG@100 {ndcg:.3f}, best {best_ndcg:.3f}")
            if epoch - best_epoch >= options.stop_after:
                break
    return Fit(best, tuple(curve), best_epoch)


def source(arrays: Arrays, items: int) -> Autoencoder:
    halves, width = [], items
    for half in ("encoder", "decoder"):
        layers = []
        for name in takewhile(
            lambda name: name.endswith(".0") or f"{name}.weight" in arrays, (f"{half}.{depth}" for depth in count())
        ):
            weight = require_shape(arrays, f"{name}.weight", None, width)
            width = len(weight)
            weight = weight.T if name == "encoder.0" else weight
            layers.append((torch.from_numpy(weight).contiguous().numpy(), require_shape(arrays, f"{name}.bias", width)))
        if width % 2 if half == "encoder" else width != items:
            wanted = (
                "mu and a log-variance of equal width" if half == "encoder" else f"a score for each of {items:,} items"
            )
            raise ValueError(f"{name} has {width:,} outputs, which is not {wanted}")
        halves.append(layers)
        width //= 2
    if len(arrays) != 2 * sum(map(len, halves)):
        raise ValueError(f"holds tensors that are no consecutive encoder or decoder layer, among {sorted(arrays)}")
    return Autoencoder(*halves)

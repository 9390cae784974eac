"""Training Mult-VAE (Liang et al. 2018). core/autoencoder.py scores with it."""

import math
from itertools import count, takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from distfair.compute.devices import tensor
from distfair.compute.products import large_product
from distfair.compute.sparse import CSR
from distfair.data.dataset import Training
from distfair.display import console
from distfair.engine.autoencoder import Autoencoder
from distfair.errors import InputError
from distfair.job.model import Model
from distfair.models.accuracy import Judge
from distfair.models.kinds import Arrays, Fit, require_shape

DROPOUT = 0.5
# The published schedule suits MovieLens-20M. On less data it would leave sigma all but unregularised.
PUBLISHED_KL_STEPS, KL_EPOCHS = 40_000, 10
PUBLISHED_BATCH, LEAST_BATCH, LEAST_STEPS_PER_EPOCH = 500, 32, 16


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
    def __init__(self, rows: CSR, options: Model, seed: int, device: str) -> None:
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
        return torch.stack(losses).mean().item()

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


def train(training: Training, options: Model, seed: int, device: str) -> Fit:
    items = training.users.items
    trainer, judge = Trainer(training.users.rows, options, seed, device), Judge(training.validation, items, device)
    if not len(judge.shard):
        source = training.users.account.source
        raise InputError(
            f"{source}: no validation user has both history and truth. Raise data.heldout_users or truth_share."
        )
    curve: list[dict[str, float]] = []
    best, best_epoch, best_ndcg = {}, 0, -1.0
    with console.progress("Training mult-vae", options.epochs) as advance:
        for epoch in range(1, options.epochs + 1):
            loss, arrays = trainer.epoch(), trainer.arrays()
            if not math.isfinite(loss):
                raise InputError("model.learning_rate: training diverged. Lower it.")
            ndcg = judge.accuracy(scorer(arrays, len(items)))["ndcg_100"]
            curve.append({"epoch": epoch, "loss": loss, "validation_ndcg": ndcg})
            if ndcg > best_ndcg:
                best, best_epoch, best_ndcg = arrays, epoch, ndcg
            advance(detail=f"validation NDCG@100 {ndcg:.3f}, best {best_ndcg:.3f}")
            if epoch - best_epoch >= options.stop_after:
                break
    return Fit(best, tuple(curve), best_epoch)


def scorer(arrays: Arrays, items: int) -> Autoencoder:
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

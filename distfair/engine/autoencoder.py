"""Mult-VAE (Liang et al. 2018) at evaluation time: sparse encoding, and decoding of the candidates alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import on_gpu, tensor
from distfair.compute.kernels import fusing_helper, kernel, lanes, rows, split
from distfair.compute.products import linear
from distfair.compute.sparse import CSR
from distfair.engine.candidates import Candidates, best_of, hide
from distfair.engine.inputs import Shard
from distfair.engine.sources import CatalogueScorer, Traits, catalogue_traits
from distfair.errors import InputError

# With more candidates than this share of the catalogue, copying their weights costs more than decoding it all.
GATHER_SHARE = 0.25


@dataclass(frozen=True)
class Autoencoder:
    """(weight, bias) as `torch.nn.Linear` holds them, but for the first weight, which has a row for each item."""

    encoder: list[tuple[np.ndarray, np.ndarray]]
    decoder: list[tuple[np.ndarray, np.ndarray]]

    @property
    def width(self) -> int:
        return max(weight.shape[1] for weight, _ in self.decoder)

    @property
    def traits(self) -> Traits:
        weights = sum(weight.size for weight, _ in [*self.encoder, *self.decoder])
        traits = catalogue_traits(len(self.decoder[-1][1]), weights - self.encoder[0][0].size, 4 * weights)
        return replace(traits, latent=self.decoder[0][0].shape[1], hidden=self.width)

    def on(self, device: torch.device) -> "Encoder":
        return Encoder(Network(self, device))


@dataclass(frozen=True)
class Encoder(CatalogueScorer):
    network: "Network"

    def item_scores(self, shard: Shard) -> Tensor:
        return self.network.scores(self.network.encode(shard.history)[0])

    def candidates(self, shard: Shard, wanted: int) -> Candidates:
        mu, sigma = self.network.encode(shard.history)
        if not bool((sigma < 1e15).all()):
            raise InputError("model: gives a NaN or vast variance. Train it again, or check its weights.")
        best = best_of(hide(self.network.scores(mu), shard.history), wanted)
        return replace(best, latent=Posterior(self.network, mu, sigma))


@dataclass(frozen=True)
class Posterior:
    network: "Network"
    mu: Tensor
    sigma: Tensor

    def of(self, users: slice) -> "Posterior":
        return Posterior(self.network, self.mu[users], self.sigma[users])

    def decoder(self, items: Tensor, valid: Tensor) -> "Decoder":
        return Decoder(self.network, self.mu, self.sigma, items, valid)


class Network:
    """An autoencoder on a device."""

    def __init__(self, model: Autoencoder, device: torch.device) -> None:
        self.device = device
        self.encoder, self.decoder = (
            [(tensor(weight, device), tensor(bias, device)) for weight, bias in layers]
            for layers in (model.encoder, model.decoder)
        )

    def encode(self, history: CSR) -> tuple[Tensor, Tensor]:
        """Each user's mu and sigma."""
        (table, bias), *others = self.encoder
        history = history.first_columns(len(table))
        columns, starts = tensor(history.columns, self.device), tensor(history.starts[:-1], self.device).int()
        norms = tensor(np.sqrt(history.sizes.clip(1), dtype=np.float32), self.device)
        hidden = torch.nn.functional.embedding_bag(columns, table, starts, mode="sum") / norms[:, None] + bias
        for layer in others:
            hidden = self.apply(layer, hidden.tanh())
        mu, log_variance = hidden.chunk(2, dim=1)
        return mu.contiguous(), (log_variance / 2).exp()

    def scores(self, mu: Tensor) -> Tensor:
        """The whole catalogue, without noise."""
        hidden = mu
        for layer in self.decoder[:-1]:
            hidden = self.apply(layer, hidden).tanh_()
        return self.apply(self.decoder[-1], hidden)

    def apply(self, layer: tuple[Tensor, Tensor], inputs: Tensor) -> Tensor:
        return linear(inputs, layer[0]).add_(layer[1])


class Decoder:
    """Scores some users' candidates at `z = mu + scale · eps · sigma`.

    The first layer is linear in z, so `project` passes the noise through it once for all scales.
    """

    def __init__(self, network: Network, mu: Tensor, sigma: Tensor, items: Tensor, valid: Tensor) -> None:
        self.network, self.sigma, self.items = network, sigma, items.long()
        self.width = sigma.shape[1]
        *self.hidden_layers, (self.weight, bias) = network.decoder
        self.centre = network.apply(self.hidden_layers[0], mu) if self.hidden_layers else mu
        self.bias = bias[self.items].masked_fill_(~valid, -torch.inf)[:, None]
        if not items.is_cuda and items.shape[1] <= GATHER_SHARE * len(bias):
            self.weight = torch.nn.functional.embedding(items, self.weight)

    def project(self, epsilon: Tensor) -> Tensor:
        shift = epsilon.mul_(self.sigma[:, None])
        return linear(shift, self.hidden_layers[0][0]) if self.hidden_layers else shift

    def scores(self, shift: Tensor, scale: float) -> Tensor:
        if shift.is_cuda and len(self.hidden_layers) == 1:  # Spares writing the hidden layer and reading it back.
            return on_gpu().decode(shift, self.weight, self.items, self.bias, self.centre, scale)
        if self.hidden_layers:
            hidden = torch.empty_like(shift)
            _activate(self.centre, shift, np.float32(scale), hidden)
        else:
            hidden = self.centre[:, None] + scale * shift
        for layer in self.hidden_layers[1:]:
            hidden = self.network.apply(layer, hidden).tanh_()
        if hidden.is_cuda:
            return on_gpu().decode(hidden, self.weight, self.items, self.bias)
        scores = linear(hidden, self.weight)
        if self.weight.ndim == 2:
            scores = scores.gather(2, self.items[:, None].expand(-1, scores.shape[1], -1))
        return scores.add_(self.bias)


def _singles(*values: float) -> tuple[np.float32, ...]:
    return tuple(map(np.float32, values))


# tanh as a ratio of polynomials (the coefficients that Eigen uses). It is within 4e-7 everywhere, and vectorises.
_ODD = _singles(
    -2.7607685e-16, 2.0001879e-13, -8.6046715e-11, 5.1222971e-08, 1.4857224e-05, 6.3726193e-04, 4.8935246e-03
)
_EVEN = _singles(1.1982584e-06, 1.1853471e-04, 2.2684346e-03, 4.8935252e-03)
_SATURATION = np.float32(7.9053111)


@fusing_helper
def _tanh(x: Any) -> Any:
    x = _SATURATION if x > _SATURATION else x
    x = -_SATURATION if x < -_SATURATION else x
    square = x * x
    above = ((_ODD[0] * square + _ODD[1]) * square + _ODD[2]) * square + _ODD[3]
    above = ((above * square + _ODD[4]) * square + _ODD[5]) * square + _ODD[6]
    return x * above / (((_EVEN[0] * square + _EVEN[1]) * square + _EVEN[2]) * square + _EVEN[3])


@kernel
def _activate(centre: Any, shift: Any, scale: Any, hidden: Any) -> None:
    for row in rows(shift.shape[0] * shift.shape[1]):
        user, turn = split(row, shift.shape[1])
        for unit in lanes(shift.shape[2]):
            hidden[user, turn, unit] = _tanh(centre[user, unit] + scale * shift[user, turn, unit])

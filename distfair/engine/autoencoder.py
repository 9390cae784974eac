"""Mult-VAE (Liang et al. 2018) at evaluation time: sparse encoding, and decoding of the candidates alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import on_gpu, tensor
from distfair.compute.kernels import cpu_kernel, fusing_helper, kernel, lanes, rows, split
from distfair.compute.products import linear, multiply, panels_of
from distfair.compute.sparse import CSR
from distfair.compute.vectors import PANEL, TILE_ROWS, multiply_tile
from distfair.engine.candidates import Candidates, ItemFactors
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
        return replace(traits, latent=self.decoder[0][0].shape[1], hidden=self.width, fused=True)

    def on(self, device: torch.device) -> "Network":
        return Network(self, device)


class Network(CatalogueScorer):
    """An autoencoder on a device."""

    def __init__(self, model: Autoencoder, device: torch.device) -> None:
        self.device = device
        self.encoder, (*self.hidden_layers, output) = (
            [(tensor(weight, device), tensor(bias, device)) for weight, bias in layers]
            for layers in (model.encoder, model.decoder)
        )
        self.output = ItemFactors(*output)

    def item_scores(self, shard: Shard) -> Tensor:
        return self.output.scores(self._last_hidden(self.encode(shard.history)[0]))

    def candidates(self, shard: Shard, wanted: int) -> Candidates:
        mu, sigma = self.encode(shard.history)
        if not bool((sigma < 1e15).all()):
            raise InputError("model: gives a NaN or vast variance. Train it again, or check its weights.")
        best = self.output.best_unseen(self._last_hidden(mu), shard.history, wanted)
        return replace(best, latent=Posterior(self, mu, sigma))

    def encode(self, history: CSR) -> tuple[Tensor, Tensor]:
        """Each user's mu and sigma."""
        (table, bias), *others = self.encoder
        history = history.first_columns(len(table))
        columns, starts = tensor(history.columns, self.device), tensor(history.starts[:-1], self.device).int()
        norms = tensor(np.sqrt(history.sizes.clip(1), dtype=np.float32), self.device)
        hidden = torch.nn.functional.embedding_bag(columns, table, starts, mode="sum") / norms[:, None] + bias
        for layer in others:
            hidden = _apply(layer, hidden.tanh())
        mu, log_variance = hidden.chunk(2, dim=1)
        return mu.contiguous(), (log_variance / 2).exp()

    def _last_hidden(self, mu: Tensor) -> Tensor:
        hidden = mu
        for layer in self.hidden_layers:
            hidden = _apply(layer, hidden).tanh_()
        return hidden

    @cached_property
    def first_panels(self) -> Tensor:
        """The decoder's first weight, as the CPU multiplies by it."""
        return panels_of(self.hidden_layers[0][0])


def _apply(layer: tuple[Tensor, Tensor], inputs: Tensor) -> Tensor:
    return linear(inputs, layer[0]).add_(layer[1])


@dataclass(frozen=True)
class Posterior:
    network: Network
    mu: Tensor
    sigma: Tensor

    def of(self, users: slice) -> "Posterior":
        return Posterior(self.network, self.mu[users], self.sigma[users])

    def decoder(self, items: Tensor, valid: Tensor) -> "Decoder":
        return Decoder(self.network, self.mu, self.sigma, items, valid)


class Decoder:
    """Scores some users' candidates at `z = mu + scale · eps · sigma`.

    The first layer is linear in z, so `project` passes the noise through it once for all scales.
    """

    def __init__(self, network: Network, mu: Tensor, sigma: Tensor, items: Tensor, valid: Tensor) -> None:
        self.network, self.sigma, self.items, self.width = network, sigma, items.long(), sigma.shape[1]
        self.layers, self.weight = network.hidden_layers, network.output.factors
        self.centre = _apply(self.layers[0], mu) if self.layers else mu
        self.bias = network.output.bias[self.items].masked_fill_(~valid, -torch.inf)
        gathers = not items.is_cuda and len(self.layers) == 1 and items.shape[1] <= GATHER_SHARE * len(self.weight)
        self.panels = panels_of(self.weight, self.items) if gathers else None

    def project(self, epsilon: Tensor) -> Tensor:
        shift = epsilon.mul_(self.sigma[:, None])
        if self.panels is not None:  # Its spare columns are never read.
            flat = multiply(shift.flatten(0, 1).contiguous(), self.network.first_panels, self.centre.shape[1])
            return flat.unflatten(0, shift.shape[:2])
        return linear(shift, self.layers[0][0]) if self.layers else shift

    def scores(self, shift: Tensor, scale: float) -> Tensor:
        # With the usual single hidden layer, that layer is never written to memory.
        if shift.is_cuda and len(self.layers) == 1:
            return on_gpu().decode(shift, self.weight, self.items, self.bias, self.centre, scale)
        if self.panels is not None:
            scores = shift.new_empty(*shift.shape[:2], self.items.shape[1])
            scratch = shift.new_empty(TILE_ROWS, self.centre.shape[1]), shift.new_empty(TILE_ROWS, PANEL)
            _decode(self.centre, shift, np.float32(scale), self.panels, self.bias, scratch, scores)
            return scores
        return self._layer_by_layer(shift, scale)

    def _layer_by_layer(self, shift: Tensor, scale: float) -> Tensor:
        if self.layers:
            hidden = torch.empty_like(shift)
            _activate(self.centre, shift, np.float32(scale), hidden)
        else:
            hidden = self.centre[:, None] + scale * shift
        for layer in self.layers[1:]:
            hidden = _apply(layer, hidden).tanh_()
        if hidden.is_cuda:
            return on_gpu().decode(hidden, self.weight, self.items, self.bias)
        if self.items.shape[1] <= GATHER_SHARE * len(self.weight):
            scores = torch.stack(
                [linear(rows, self.weight[items]) for rows, items in zip(hidden, self.items, strict=True)]
            )
        else:
            scores = linear(hidden, self.weight).gather(2, self.items[:, None].expand(-1, hidden.shape[1], -1))
        return scores.add_(self.bias[:, None])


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


@cpu_kernel
def _decode(centre: Any, shift: Any, scale: Any, panels: Any, bias: Any, scratch: Any, scores: Any) -> None:
    (hidden, tile), (users, rounds, candidates) = scratch, scores.shape
    for user in range(users):
        for first in range(0, rounds, TILE_ROWS):
            height, own_centre = min(TILE_ROWS, rounds - first), centre[user]
            for row in range(height):
                units, own_shift = hidden[row], shift[user, first + row]
                for unit in range(len(units)):
                    units[unit] = _tanh(own_centre[unit] + scale * own_shift[unit])
            for start in range(0, candidates, PANEL):
                multiply_tile(hidden[:height], 0, panels[user, start // PANEL], candidates - start, tile, 0)
                own_bias = bias[user, start : start + PANEL]
                for row in range(height):
                    sums, out = tile[row], scores[user, first + row, start:]
                    for column in range(len(own_bias)):
                        out[column] = sums[column] + own_bias[column]

"""Each user's best unseen items."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.kernels import kernel, lanes, rows, tasks
from distfair.compute.products import linear
from distfair.compute.selection import Best, best_of_dense, best_of_product, best_of_sparse
from distfair.compute.sparse import CSR
from distfair.errors import InputError


class LatentDecoder(Protocol):
    """Scores some users' candidates at `z = mu + scale · epsilon · sigma`."""

    @property
    def width(self) -> int:
        """Of z."""

    def project(self, epsilon: Tensor) -> Tensor:
        """The part of the work that all scales share. `epsilon` is [users, rounds, width], and may be overwritten."""

    def scores(self, projected: Tensor, scale: float) -> Tensor:
        """[users, rounds, candidates]"""


class LatentUsers(Protocol):
    """Some users' places in a latent space."""

    def of(self, users: slice) -> "LatentUsers": ...

    def decoder(self, items: Tensor, valid: Tensor) -> LatentDecoder: ...


@dataclass(frozen=True)
class Candidates:
    """In the catalogue's column order. A user's first `count` are real; the rest score −inf."""

    items: Tensor  # int32 [users, candidates]
    scores: Tensor
    count: Tensor  # int32 [users]
    latent: LatentUsers | None = None

    def of(self, users: slice) -> "Candidates":
        latent = self.latent.of(users) if self.latent else None
        return Candidates(self.items[users], self.scores[users], self.count[users], latent)

    def decoder(self) -> LatentDecoder:
        assert self.latent, "latent noise needs a source with a latent space"
        return self.latent.decoder(self.items, self.scores > -torch.inf)


def hide(scores: Tensor, history: CSR) -> Tensor:
    """Sets the history's scores to −inf, in place."""
    history = history.first_columns(scores.shape[1])
    _hide(scores, tensor(history.starts, scores.device), tensor(history.columns, scores.device))
    return scores


def best_of(scores: Tensor, wanted: int) -> Candidates:
    """From a score for each item."""
    return _checked(best_on_gpu(scores, wanted) if scores.is_cuda else best_of_dense(scores, wanted), scores.device)


def best_given(scores: CSR, wanted: int, device: torch.device) -> Candidates:
    """From an outside model's rows, of uneven length."""
    return _checked(best_of_sparse(scores, wanted), device)


@dataclass(frozen=True)
class ItemFactors:
    """Scores that are a user's vector times an item's, plus the item's bias. Users not `present` have none."""

    factors: Tensor
    bias: Tensor

    def scores(self, vectors: Tensor, present: Tensor | None = None) -> Tensor:
        scores = linear(vectors, self.factors).add_(self.bias)
        return scores if present is None else scores.masked_fill_(~present[:, None], -torch.inf)

    def best_unseen(self, vectors: Tensor, history: CSR, wanted: int, present: Tensor | None = None) -> Candidates:
        if vectors.is_cuda:
            return best_of(hide(self.scores(vectors, present), history), wanted)
        present = torch.ones(len(vectors), dtype=torch.bool) if present is None else present
        return _checked(best_of_product(vectors, self.factors, self.bias, history, wanted, present), vectors.device)


def _checked(best: Best, device: torch.device) -> Candidates:
    if bool((best.sizes < 0).any()):
        raise InputError("model: gives NaN or infinite scores. Train it again, or check its weights.")
    return Candidates(best.columns.to(device), best.scores.to(device), best.sizes.to(device))


def best_on_gpu(scores: Tensor, wanted: int) -> Best:
    if wanted > scores.shape[1]:
        scores = torch.nn.functional.pad(scores, (0, wanted - scores.shape[1]), value=-torch.inf)
    top = scores.topk(wanted, sorted=False).values  # NaN counts as the largest.
    threshold = top.amin(1)
    ties = (top == threshold[:, None]).sum(1).masked_fill_(threshold == -torch.inf, 0)
    count = (top > -torch.inf).sum(1, dtype=torch.int32).masked_fill_(~(top < torch.inf).all(1), -1)
    best = Best(torch.zeros_like(top, dtype=torch.int32), torch.full_like(top, -torch.inf), count)
    _keep(scores, threshold, ties, best.columns, best.scores)
    return best


@kernel
def _hide(scores: Any, starts: Any, columns: Any) -> None:
    for user in rows(len(scores)):
        for entry in lanes(starts[user + 1] - starts[user]):
            scores[user, columns[starts[user] + entry]] = -np.inf


@kernel
def _keep(scores: Any, threshold: Any, ties: Any, items: Any, kept: Any) -> None:
    """Everything above the threshold, and the earliest `ties` columns that equal it."""
    for user in tasks(len(scores)):
        lowest, ties_left, count = threshold[user], ties[user], 0
        for column in range(scores.shape[1]):
            score = scores[user, column]
            if score >= lowest and (score > lowest or ties_left > 0):
                ties_left -= score == lowest
                items[user, count], kept[user, count] = column, score
                count += 1

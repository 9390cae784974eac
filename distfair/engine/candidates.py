"""Each user's best unseen items."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.kernels import kernel, lanes, rows, tasks
from distfair.compute.sorting import largest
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
    if wanted > scores.shape[1]:
        scores = torch.nn.functional.pad(scores, (0, wanted - scores.shape[1]), value=-torch.inf)
    return _best(scores, wanted)


def best_given(scores: CSR, wanted: int, device: torch.device) -> Candidates:
    """From an outside model's rows, of uneven length."""
    filled = np.arange(max(wanted, scores.sizes.max())) < scores.sizes[:, None]
    padded, columns = np.full(filled.shape, -np.inf, np.float32), np.zeros(filled.shape, np.int32)
    padded[filled], columns[filled] = scores.values, scores.columns
    best = _best(tensor(padded, device), wanted)
    return replace(best, items=tensor(columns, device).gather(1, best.items.long()))


def _best(scores: Tensor, wanted: int) -> Candidates:
    top = largest(scores, wanted)
    if not bool((top < torch.inf).all()):
        raise InputError("model: gives NaN or infinite scores. Train it again, or check its weights.")
    threshold = top.amin(1)
    ties = (top == threshold[:, None]).sum(1).masked_fill_(threshold == -torch.inf, 0)
    count = (top > -torch.inf).sum(1, dtype=torch.int32)
    best = Candidates(torch.zeros_like(top, dtype=torch.int32), torch.full_like(top, -torch.inf), count)
    _keep(scores, threshold, ties, best.items, best.scores)
    return best


def membership(candidates: Candidates, wanted: CSR) -> Tensor:
    """1 where a candidate is in the user's row of `wanted`, else 0."""
    found, device = torch.zeros_like(candidates.scores), candidates.scores.device
    _find(candidates.items, candidates.count, tensor(wanted.starts, device), tensor(wanted.columns, device), found)
    return found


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


@kernel
def _find(items: Any, count: Any, starts: Any, columns: Any, found: Any) -> None:
    for user in tasks(len(items)):
        entry, end = starts[user], starts[user + 1]
        for candidate in range(count[user]):
            while entry < end and columns[entry] < items[user, candidate]:
                entry += 1
            if entry < end and columns[entry] == items[user, candidate]:
                found[user, candidate] = 1

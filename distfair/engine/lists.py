"""Whole lists, position by position: for metrics that depend on order, and for lists with empty places."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.engine.users import Users

BLOCK_PLACES = 2**20


@dataclass(frozen=True)
class Lists:
    """Some of a batch's lists. A user has any number of them, side by side."""

    user: Tensor  # int64 [lists], ascending
    candidates: Tensor  # int32 [lists, positions], with −1 in an empty place. There are at most k positions.

    def __len__(self) -> int:
        return len(self.user)

    @cached_property
    def filled(self) -> Tensor:
        return self.candidates >= 0

    @property
    def position(self) -> Tensor:
        """float64 [positions], from 1."""
        return torch.arange(1, self.candidates.shape[1] + 1, dtype=torch.float64, device=self.user.device)

    def of(self, values: Tensor) -> Tensor:
        """From [users, candidates] to float64 [lists, positions], with 0 in empty places."""
        return values[self.user[:, None], self.candidates.clamp(min=0)].double().masked_fill_(~self.filled, 0)

    def starts(self, users: int) -> Tensor:
        """[users + 1]: where each user's lists begin."""
        return torch.searchsorted(self.user, torch.arange(users + 1, device=self.user.device))

    def at(self, cutoff: int) -> "Lists":
        if cutoff >= self.candidates.shape[1]:
            return self
        return Lists(self.user, self.candidates[:, :cutoff].contiguous())


def from_picks(picks: Tensor, users: Users) -> Lists:
    """From what a re-ranker returns: [users, rounds, ≥ length], in order. Picks take the user's filled places."""
    picks = picks[..., : min(users.k, users.items.shape[1])].int()
    unused = torch.arange(picks.shape[2], device=users.device) >= users.length[:, None, None]
    picks = picks.masked_fill(unused, -1)
    if users.gaps:
        places = users.places[:, None].expand_as(picks)
        picks = picks.new_full((*picks.shape[:2], users.k + 1), -1).scatter_(2, places, picks)[..., : users.k]
    user = torch.arange(len(users), device=users.device).repeat_interleave(picks.shape[1])
    return Lists(user, picks.flatten(0, 1).contiguous())


def given_lists(users: Users) -> Iterator[Lists]:
    """The shard's own lists, in groups of like length, so that one long list pads no others."""
    given, scores = users.shard.lists, users.shard.scores
    assert given is not None and scores is not None
    owner = np.repeat(np.arange(len(users)), np.diff(given.starts))
    list_of_entry = np.repeat(np.arange(len(owner)), np.diff(given.entry_starts))
    within = given.positions < users.k
    list_of_entry, items, positions = list_of_entry[within], given.items[within], given.positions[within]

    # All of a user's scores are candidates, in the order of their columns.
    user, width = owner[list_of_entry], np.int64(scores.width)
    candidates = np.searchsorted(scores.row_of_entry * width + scores.columns, user * width + items)
    candidates -= scores.starts[user]

    extents = np.ones(len(owner), np.int32)
    np.maximum.at(extents, list_of_entry, positions + 1)
    lengths = rounded_up(extents, 16, users.k)
    for length in np.unique(lengths).tolist():
        chosen = lengths == length
        entries, members = np.flatnonzero(chosen[list_of_entry]), np.flatnonzero(chosen)
        row = (np.cumsum(chosen) - 1)[list_of_entry[entries]]
        step = max(1, BLOCK_PLACES // length)
        for first in range(0, len(members), step):
            block = slice(*np.searchsorted(row, [first, first + step]))
            placed = np.full((len(members[first : first + step]), length), -1, np.int32)
            placed[row[block] - first, positions[entries[block]]] = candidates[entries[block]]
            yield Lists(tensor(owner[members[first : first + step]], users.device), tensor(placed, users.device))


def rounded_up(sizes: np.ndarray, least: int, most: int) -> np.ndarray:
    """To a power of two, from `least` up; but to `most` at most."""
    return np.minimum(1 << np.frexp(np.maximum(sizes, least) - 1)[1].astype(np.int64), most)

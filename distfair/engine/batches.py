"""Cut a shard into batches that fit the cache, each of users with about as many candidates."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from distfair import components
from distfair.engine.inputs import Plan, Shard
from distfair.engine.lists import rounded_up
from distfair.engine.measuring import columns_of
from distfair.engine.noisy_rounds import block_length, draw_rounds
from distfair.engine.rounds import Rounds
from distfair.engine.sources import Traits
from distfair.engine.users import Users

NARROWEST = 128


@dataclass(frozen=True)
class Batch:
    rows: np.ndarray  # the users' places in the shard, ascending
    users: Users
    catalogue_scores: Callable[[], Tensor]  # [users, catalogue], with −inf for the history

    def rounds(self, noise: str, scale: float | None) -> Iterator[Rounds]:
        """The blocks of rounds that a cell sees. Without noise, one round stands for all."""
        return iter([self.users.noiseless]) if noise == "none" else draw_rounds(self.users, noise, [scale])

    def widened(self, reached: Tensor) -> "Batch":
        """With further items [users, n], or −1, after the usual candidates."""
        users, reached = self.users, reached.long()
        scores = self.catalogue_scores().gather(1, reached.clamp(min=0))
        # A user with room among their candidates has no other item.
        real = (reached >= 0) & (scores > -torch.inf) & (users.count == users.items.shape[1])[:, None]
        # No reached item may rank above a candidate, even if the model rounded its score another way.
        scores = scores.minimum(users.noiseless.ranked[:, 0, -1:]).masked_fill_(~real, -torch.inf)
        order = (~real).int().argsort(dim=1, stable=True)
        candidates = replace(
            users.candidates,
            items=torch.cat([users.items, reached.masked_fill(~real, 0).gather(1, order).int()], 1),
            scores=torch.cat([users.scores, scores.gather(1, order)], 1),
            count=users.count + real.sum(1, dtype=torch.int32),
        )
        return replace(self, users=Users(users.shard, candidates, users.plan, users.catalogue, usual=users))


def size_groups(shard: Shard, plan: Plan) -> Iterator[tuple[np.ndarray, int, bool]]:
    """The users who are padded alike: their places, their number of candidates, and whether their ranks have gaps.

    A user's group follows from their own scores alone, so the other users cannot change a bit of their results.
    """
    scores = shard.scores
    if scores is None or (plan.candidates <= NARROWEST and not shard.ranked):
        yield np.arange(len(shard)), plan.candidates, False
        return
    sizes, gaps = scores.sizes, np.zeros(len(shard), bool)
    widths = rounded_up(sizes, NARROWEST if plan.given_lists else max(NARROWEST, plan.k), plan.candidates)
    if shard.ranked:
        places, row = np.minimum(sizes, plan.k), scores.row_of_entry
        gaps = np.bincount(row[-scores.values <= places[row]], minlength=len(shard)) < places
    groups = 2 * widths + gaps
    for group in np.unique(groups).tolist():
        yield np.flatnonzero(groups == group), group // 2, bool(group % 2)


def bytes_per_user(plan: Plan, traits: Traits, items: int, candidates: int) -> int:
    """Roughly the most that one user of a batch holds at once."""
    cells, rerankers = Counter(cell.noise for cell in plan.cells), plan.policies("rerankers").values()
    whole_lists = any(column.needs_lists for column in columns_of(plan))

    def while_drawing(noise: str) -> int:
        block = block_length(plan, noise, candidates)
        if noise == "none":  # Only a re-ranker that remembers sees more than one round, and they are copies.
            block = block if any(components.declared(part, "REMEMBERS") for part in rerankers) else 1
        scores = candidates * (64 + (4 if noise == "none" else 48) * block)
        lists = block * plan.k * (4 * cells[noise] + 48) * whole_lists
        latent = noise != "none" and plan.part("noise", noise).LATENT
        decoding = min(4 * candidates * traits.hidden, 4 * block * items) + 10 * block * traits.hidden if latent else 0
        return 24 * candidates * cells[noise] * len(plan.cutoffs) + scores + lists + decoding

    return 16 * candidates * len(plan.cells) * len(plan.cutoffs) + max(map(while_drawing, cells))

"""All of a plan's cells for one batch of users: noise, rounds, lists, tally."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from distfair import components
from distfair.cells import Cell
from distfair.compute.arrays import tensor
from distfair.engine.autoencoder import Decoder
from distfair.engine.bonus import BonusSweep
from distfair.engine.draws import uniforms
from distfair.engine.inputs import Plan
from distfair.engine.rounds import Rounds
from distfair.engine.tally import Counter, RankingCounter, Tally
from distfair.engine.users import Users
from distfair.errors import InputError

BLOCK_ROUNDS, BLOCK_SCORES = 128, 2**22


def block_length(plan: Plan) -> int:
    """Rounds are drawn a block at a time, so that memory does not grow with them."""
    return max(1, min(plan.rounds, BLOCK_ROUNDS, BLOCK_SCORES // plan.candidates))


class Layout:
    """A plan's cells by noise, scale and re-ranker, each as (index, lambda); and the modules that they name."""

    def __init__(self, cells: tuple[Cell, ...]) -> None:
        self.cells: dict[str, dict[float | None, dict[str, list[tuple[int, float]]]]] = {}
        for index, cell in enumerate(cells):
            rerankers = self.cells.setdefault(cell.noise, {}).setdefault(cell.scale, {})
            rerankers.setdefault(cell.reranker, []).append((index, cell.strength or 0.0))
        self.noises = {kind: components.load("noise", kind) for kind in self.cells if kind != "none"}
        self.rerankers = {
            kind: components.load("rerankers", kind) for kind in {cell.reranker for cell in cells} - {"none"}
        }


class Sweep:
    def __init__(self, users: Users, layout: Layout, item_keys: Tensor, decoder: Callable[[], Decoder] | None) -> None:
        self.users, self.layout, self.item_keys, self.make_decoder = users, layout, item_keys, decoder

    @cached_property
    def decoder(self) -> Decoder:
        assert self.make_decoder, "latent noise needs an autoencoder"
        return self.make_decoder()

    def tally(self) -> Tally:
        tally = Tally(self.users)
        for noise, scales in self.layout.cells.items():
            counters = {scale: _Counters(self, rerankers) for scale, rerankers in scales.items()}
            if noise == "none":
                counters[None].add(self.users.noiseless, remembering=False)
            if noise != "none" or counters[None].remembers:
                for scale, rounds in self.rounds(noise, list(scales)):
                    counters[scale].add(rounds, remembering=True if noise == "none" else None)
            for counter in counters.values():
                counter.settle(tally)
        return tally

    def lists(self, cell: Cell) -> Iterator[tuple[Rounds, Tensor]]:
        """Every round of one cell, and its lists of candidates."""
        counter = Counter(self.users)
        for _, rounds in self.rounds(cell.noise, [cell.scale]):
            if cell.reranker == "none":
                yield rounds, rounds.order[..., : self.users.k]
            elif hasattr(self.layout.rerankers[cell.reranker], "bonus"):
                yield rounds, self.bonus_sweep({cell.reranker: [(0, cell.strength or 0.0)]}).lists(rounds)
            else:
                yield rounds, self.rerank(cell.reranker, cell.strength or 0.0, rounds, counter)

    def rounds(self, noise: str, scales: list[float | None]) -> Iterator[tuple[float | None, Rounds]]:
        """Each block of rounds at each scale. Scales share their draws."""
        users, plan = self.users, self.users.plan
        for first in range(0, plan.rounds, block_length(plan)):
            scores_at = self._noisy(noise, range(first, min(first + block_length(plan), plan.rounds)))
            for scale in scales:
                yield scale, Rounds(scores_at(scale or 0.0), users.count, plan.relevance, first)

    def _noisy(self, noise: str, block: range) -> Callable[[float], Tensor]:
        users = self.users
        if noise == "none":
            return lambda _: users.scores[:, None].repeat(1, len(block), 1)
        module = self.layout.noises[noise]
        if module.LATENT:
            places = torch.arange(self.decoder.sigma.shape[1], device=users.device).expand(len(users), -1)
            shift = self.decoder.project(module.epsilon(uniforms(users.keys, noise, block, places)))
            return lambda scale: self.decoder.scores(shift, scale)
        epsilon = module.epsilon(uniforms(users.keys, noise, block, self.item_keys[users.items]))
        return lambda scale: users.scores[:, None] + scale * epsilon

    def bonus_sweep(self, rerankers: dict[str, list[tuple[int, float]]]) -> BonusSweep:
        strengths = [
            self.layout.rerankers[kind].bonus(self.users, tensor(np.array(cells)[:, 1], self.users.device))
            for kind, cells in rerankers.items()
        ]
        indices = [index for cells in rerankers.values() for index, _ in cells]
        return BonusSweep(self.users, indices, torch.cat(strengths, 1).double())

    def rerank(self, kind: str, strength: float, rounds: Rounds, counter: Counter) -> Tensor:
        lists = self.layout.rerankers[kind].lists(self.users, rounds, strength, counter.sums[:, 2])
        if "." in kind:
            _check(kind, lists, self.users, rounds)
        lists = lists.int().contiguous()
        counter.add(lists)
        return lists


class _Counters:
    """The cells of one noise setting."""

    def __init__(self, sweep: Sweep, rerankers: dict[str, list[tuple[int, float]]]) -> None:
        modules = sweep.layout.rerankers
        self.sweep, self.plain_cell, self.plain = sweep, rerankers["none"][0][0], RankingCounter(sweep.users)
        with_bonus = {kind: cells for kind, cells in rerankers.items() if hasattr(modules.get(kind), "bonus")}
        self.bonus = sweep.bonus_sweep(with_bonus) if with_bonus else None
        self.others = [
            (index, kind, strength, getattr(modules[kind], "REMEMBERS", False), Counter(sweep.users))
            for kind, cells in rerankers.items()
            if kind != "none" and kind not in with_bonus
            for index, strength in cells
        ]
        self.remembers = any(remembers for _, _, _, remembers, _ in self.others)

    def add(self, rounds: Rounds, remembering: bool | None) -> None:
        """To the re-rankers that remember, to all others, or (None) to both."""
        if not remembering:
            self.plain.add_rounds(rounds)
            if self.bonus:
                self.bonus.add(rounds)
        for _, kind, strength, remembers, counter in self.others:
            if remembering in (None, remembers):
                self.sweep.rerank(kind, strength, rounds, counter)

    def settle(self, tally: Tally) -> None:
        if self.bonus:
            self.bonus.settle(tally, self.plain)
        tally.settle(self.plain_cell, self.plain)
        for index, *_, counter in self.others:
            tally.settle(index, counter)


def _check(kind: str, lists: Tensor, users: Users, rounds: Rounds) -> None:
    """Compiled loops trust their indices, so an outside re-ranker's are checked first."""
    width = min(users.k, users.items.shape[1])
    if lists.ndim != 3 or lists.shape[:2] != (len(users), len(rounds)) or lists.shape[2] < width:
        raise InputError(f"{kind}: lists() returned shape {tuple(lists.shape)}; return [users, rounds, k].")
    unused = -1 - torch.arange(width, device=users.device)
    counted = -unused <= users.length[:, None, None]
    picks = lists[..., :width]
    outside = counted & ((picks < 0) | (picks >= users.count[:, None, None]))
    if outside.any() or (picks.where(counted, unused).sort().values.diff() == 0).any():
        raise InputError(f"{kind}: lists() repeated a candidate or named one that is not there; pick distinct ones.")

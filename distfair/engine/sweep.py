"""Make and count the lists of some cells for one batch of users: noise, rounds, lists, tally."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair import components
from distfair.cells import Cell
from distfair.compute.devices import tensor
from distfair.engine.bonus import BonusSweep
from distfair.engine.counters import Counter, ListCounter, RankCounter
from distfair.engine.lists import from_picks, given_lists
from distfair.engine.measuring import Measurer
from distfair.engine.noisy_rounds import draw_rounds
from distfair.engine.plugins import is_plugin
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users
from distfair.errors import InputError


def count_cells(measurer: Measurer, cells: Sequence[Cell]) -> None:
    """Fills the measurer, which has a cell for each of these."""
    by_noise: dict[str, dict[float | None, dict[int, Cell]]] = {}
    for index, cell in enumerate(cells):
        by_noise.setdefault(cell.noise, {}).setdefault(cell.scale, {})[index] = cell
    users = measurer.users
    for noise, scales in by_noise.items():
        settings = {scale: NoiseSetting(users, members, measurer) for scale, members in scales.items()}
        for rounds, rerankers in _blocks(users, noise, settings):
            for index, picks in settings[rounds.scale].lists(rounds, rerankers):
                settings[rounds.scale].add(index, picks)
        for setting in settings.values():
            setting.write()


def count_given(measurer: Measurer, cell: int) -> None:
    """The shard's own lists, as one more cell."""
    counters = {cutoff: ListCounter(tally.users) for cutoff, tally in measurer.tallies.items()}
    for lists in given_lists(measurer.users):
        measurer.add(cell, lists)
        for counter in counters.values():
            counter.add(lists)
    for cutoff, counter in counters.items():
        measurer.tallies[cutoff].write(cell, counter)


def cell_picks(users: Users, cell: Cell) -> Iterator[tuple[Rounds, Tensor]]:
    """One cell's picks [users, rounds, ≥ length], by the code that counts them. One round may stand for all."""
    setting = NoiseSetting(users, {0: cell}, None)
    for rounds, rerankers in _blocks(users, cell.noise, {cell.scale: setting}):
        for _, picks in setting.lists(rounds, rerankers):
            yield rounds, picks


def _blocks(users: Users, noise: str, settings: dict[Any, "NoiseSetting"]) -> Iterator[tuple[Rounds, set[str]]]:
    """Each block of rounds, and the re-rankers that it is for."""
    first = next(iter(settings.values()))
    names = {"none", *(name for setting in settings.values() for name in setting.rerankers)}
    if noise == "none":  # The rounds are all equal, so only a re-ranker that remembers needs more than one.
        remembering = {name for name, part in first.rerankers.items() if components.declared(part, "REMEMBERS")}
        yield users.noiseless, names - remembering
        names = remembering
    if names:
        for rounds in draw_rounds(users, noise, list(settings)):
            yield rounds, names


class NoiseSetting:
    """The cells that share a noise and its scale, and so share their rounds."""

    def __init__(self, users: Users, cells: dict[int, Cell], measurer: Measurer | None) -> None:
        """Without a measurer it only makes lists."""
        self.users, self.cells, self.measurer = users, cells, measurer
        self.rerankers = {
            name: users.plan.part("rerankers", name) for name in {cell.reranker for cell in cells.values()} - {"none"}
        }
        self.plain = next((index for index, cell in cells.items() if cell.reranker == "none"), None)
        bonuses = sorted(name for name, part in self.rerankers.items() if hasattr(part, "bonus"))
        self.with_bonus = [index for name in bonuses for index, cell in cells.items() if cell.reranker == name]
        self.others = sorted(cells.keys() - {self.plain, *self.with_bonus})
        views = {cutoff: tally.users for cutoff, tally in measurer.tallies.items()} if measurer else {users.k: users}

        # Lists with empty places are counted one by one. Otherwise a bonus's cells count only how they differ from
        # the plain ranking, and their lists are kept only if something reads them.
        self.keeps_lists = not measurer or users.gaps or bool(measurer.of_lists)
        tallied = views if not users.gaps else {users.k: users}
        self.bonus = {cutoff: self._bonus_sweep(view) for cutoff, view in tallied.items() if self.with_bonus}
        counted = [self.plain, *self.others] if self.plain is not None or self.with_bonus else self.others
        self.counters = {index: {cutoff: Counter(view) for cutoff, view in tallied.items()} for index in counted}
        self.list_counters = {
            index: {cutoff: ListCounter(view) for cutoff, view in views.items()} for index in cells if users.gaps
        }
        self.ranks = RankCounter(users) if measurer and measurer.needs_ranks and self.plain is not None else None

    def _bonus_sweep(self, users: Users) -> BonusSweep:
        by_name: dict[str, list[float]] = {}
        for index in self.with_bonus:
            by_name.setdefault(self.cells[index].reranker, []).append(self.cells[index].strength or 0.0)
        factors = [
            self.rerankers[name].bonus(self.users, tensor(np.array(lambdas), users.device))
            for name, lambdas in by_name.items()
        ]
        return BonusSweep(users, self.with_bonus, torch.cat(factors, 1).double())

    def lists(self, rounds: Rounds, rerankers: set[str]) -> Iterator[tuple[int, Tensor]]:
        """Counts these re-rankers' lists, and yields the picks of each cell whose lists are kept."""
        if "none" in rerankers:
            self._count(self.plain, rounds.order)
            if self.ranks:
                self.ranks.add(rounds)
            if self.plain is not None and self.keeps_lists:
                yield self.plain, rounds.order
            yield from self._bonus_lists(rounds)
        for index in self.others:
            if self.cells[index].reranker in rerankers:
                picks = self._rerank(index, rounds)
                self._count(index, picks)
                if self.keeps_lists:
                    yield index, picks

    def _bonus_lists(self, rounds: Rounds) -> Iterator[tuple[int, Tensor]]:
        users = self.users
        for cutoff, sweep in self.bonus.items():
            if self.keeps_lists and cutoff == users.k:
                picks = users.items.new_zeros(len(users), len(self.with_bonus), len(rounds), users.k)
                sweep.add(rounds, picks)
                yield from zip(self.with_bonus, picks.unbind(1), strict=True)
            else:
                sweep.add(rounds)

    def _rerank(self, index: int, rounds: Rounds) -> Tensor:
        cell, received = self.cells[index], self.counters[index][self.users.k].sums[:, 2]
        part = self.rerankers[cell.reranker]
        picks = part.lists(self.users, rounds, cell.strength or 0.0, received)
        if is_plugin(part):
            check_picks(cell.reranker, picks, self.users, rounds)
        return picks.int().contiguous()

    def _count(self, index: int | None, picks: Tensor) -> None:
        for counter in self.counters.get(index, {}).values():
            counter.add(picks)

    def add(self, index: int, picks: Tensor) -> None:
        """Measures what needs whole lists."""
        assert self.measurer
        lists = from_picks(picks, self.users)
        self.measurer.add(index, lists)
        for counter in self.list_counters.get(index, {}).values():
            counter.add(lists)

    def write(self) -> None:
        assert self.measurer
        for cutoff, tally in self.measurer.tallies.items():
            for index, counters in (self.list_counters or self.counters).items():
                if index is not None:
                    tally.write(index, counters[cutoff])
            if self.bonus and not self.list_counters:
                self.bonus[cutoff].write(tally, self.counters[self.plain][cutoff])
            if self.ranks and self.plain is not None:
                tally.write(self.plain, self.ranks)


def check_picks(name: str, picks: Any, users: Users, rounds: Rounds) -> None:
    """Compiled loops trust their indices, so an outside re-ranker's are checked first."""
    width, shape = min(users.k, users.items.shape[1]), tuple(getattr(picks, "shape", ()))
    if not isinstance(picks, Tensor) or len(shape) != 3 or shape[:2] != (len(users), len(rounds)) or shape[2] < width:
        raise InputError(f"{name}: lists() returned shape {shape}; return a tensor [users, rounds, k].")
    unused = -1 - torch.arange(width, device=users.device)
    counted = -unused <= users.length[:, None, None]
    picks = picks[..., :width].long()
    outside = counted & ((picks < 0) | (picks >= users.count[:, None, None]))
    if outside.any() or (picks.where(counted, unused).sort().values.diff() == 0).any():
        raise InputError(f"{name}: lists() repeated a candidate or named one that is not there; pick distinct ones.")

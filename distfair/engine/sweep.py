"""Make and count the lists of some cells for one batch of users: noise, rounds, lists, tally."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair import components
from distfair.cells import Cell
from distfair.compute.devices import tensor
from distfair.engine.bonus import BonusSweep
from distfair.engine.cell_groups import NoiseSetting, noise_settings
from distfair.engine.counters import Counter, ListCounter, RankCounter
from distfair.engine.lists import from_picks, given_lists
from distfair.engine.measuring import Measurer
from distfair.engine.noisy_rounds import draw_rounds
from distfair.engine.plugins import is_plugin
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users
from distfair.errors import InputError


def count_cells(measurer: Measurer, by_noise: dict[str, list[NoiseSetting]]) -> None:
    for noise, settings in by_noise.items():
        counters = {setting.scale: _SettingCounter(measurer.users, setting, measurer) for setting in settings}
        for rounds, rerankers in _blocks(measurer.users, noise, settings):
            counter = counters[rounds.scale]
            for cell, picks in counter.count(rounds, rerankers):
                counter.count_whole_lists(cell, picks, measurer)
        for counter in counters.values():
            counter.write(measurer)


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
    settings = noise_settings(users.plan, [cell])[cell.noise]
    counter = _SettingCounter(users, settings[0], None)
    for rounds, rerankers in _blocks(users, cell.noise, settings):
        for _, picks in counter.count(rounds, rerankers):
            yield rounds, picks


def _blocks(users: Users, noise: str, settings: list[NoiseSetting]) -> Iterator[tuple[Rounds, set[str]]]:
    """Each block of rounds, and the re-rankers that it is for."""
    parts = settings[0].rerankers
    names = {"none", *parts}
    if noise == "none":  # The rounds are all equal, so only a re-ranker that remembers needs more than one.
        remembering = {name for name in settings[0].with_lists if components.declared(parts[name], "REMEMBERS")}
        yield users.noiseless, names - remembering
        names = remembering
    if names:
        for rounds in draw_rounds(users, noise, [setting.scale for setting in settings]):
            yield rounds, names


class _SettingCounter:
    """Makes and counts the lists of one noise setting, at each cut-off. Without a measurer it only makes them."""

    def __init__(self, users: Users, setting: NoiseSetting, measurer: Measurer | None) -> None:
        self.users, self.setting = users, setting
        self.bonus_cells = [cell for cells in setting.with_bonus.values() for cell in cells]
        own_cells = [cell for cells in setting.with_lists.values() for cell in cells]
        at_cutoff = (
            {cutoff: tally.users for cutoff, tally in measurer.tallies.items()} if measurer else {users.k: users}
        )
        self.keeps_lists = not measurer or users.gaps or bool(measurer.of_lists)
        self.ranks = RankCounter(users) if measurer and measurer.needs_ranks and setting.plain is not None else None

        # Lists with empty places are counted one by one. The other counters then only tell `received`.
        self.list_counters: dict[int | None, dict[int, ListCounter]] = {}
        if users.gaps:
            for cell in {setting.plain, *self.bonus_cells, *own_cells} - {None}:
                self.list_counters[cell] = {cutoff: ListCounter(each) for cutoff, each in at_cutoff.items()}
            at_cutoff = {users.k: users}
        # The cells of a bonus count only how they differ from the plain ranking, so that is counted with them.
        counted = [setting.plain, *own_cells] if setting.plain is not None or self.bonus_cells else own_cells
        self.counters = {cell: {cutoff: Counter(each) for cutoff, each in at_cutoff.items()} for cell in counted}
        self.bonus: dict[int, BonusSweep] = {}
        if self.bonus_cells:
            factors = self._bonus_factors()
            self.bonus = {cutoff: BonusSweep(each, self.bonus_cells, factors) for cutoff, each in at_cutoff.items()}

    def _bonus_factors(self) -> Tensor:
        factors = []
        for name, cells in self.setting.with_bonus.items():
            lambdas = tensor(np.array(list(cells.values()), np.float64), self.users.device)
            factors.append(self.setting.rerankers[name].bonus(self.users, lambdas))
            if getattr(factors[-1], "shape", None) != (len(self.users), len(cells)):
                raise InputError(f"{name}: bonus() returned the wrong shape; return a tensor [users, lambdas].")
            if is_plugin(self.setting.rerankers[name]) and not ((factors[-1] >= 0) & factors[-1].isfinite()).all():
                raise InputError(f"{name}: bonus() returned a negative or undefined factor; return 0 or more.")
        return torch.cat(factors, 1).double()

    def count(self, rounds: Rounds, rerankers: set[str]) -> Iterator[tuple[int, Tensor]]:
        """Counts these re-rankers' lists. Where something reads whole lists, it yields each cell's picks."""
        plain = self.setting.plain
        if "none" in rerankers:
            self._count_picks(plain, rounds.order)
            if self.ranks:
                self.ranks.add(rounds)
            if plain is not None and self.keeps_lists:
                yield plain, rounds.order
            yield from self._count_bonus(rounds)
        for name, cells in self.setting.with_lists.items():
            for cell, strength in cells.items() if name in rerankers else ():
                picks = self._rerank(name, rounds, strength, self.counters[cell][self.users.k].sums[:, 2])
                self._count_picks(cell, picks)
                if self.keeps_lists:
                    yield cell, picks

    def _count_bonus(self, rounds: Rounds) -> Iterator[tuple[int, Tensor]]:
        users = self.users
        for cutoff, sweep in self.bonus.items():
            if self.keeps_lists and cutoff == users.k:
                picks = users.items.new_zeros(len(users), len(self.bonus_cells), len(rounds), users.k)
                sweep.add(rounds, picks)
                yield from zip(self.bonus_cells, picks.unbind(1), strict=True)
            else:
                sweep.add(rounds)

    def _rerank(self, name: str, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
        part = self.setting.rerankers[name]
        picks = part.lists(self.users, rounds, strength, received)
        if is_plugin(part):
            check_picks(name, picks, self.users, rounds)
        return picks.int().contiguous()

    def _count_picks(self, cell: int | None, picks: Tensor) -> None:
        for counter in self.counters.get(cell, {}).values():
            counter.add(picks)

    def count_whole_lists(self, cell: int, picks: Tensor, measurer: Measurer) -> None:
        lists = from_picks(picks, self.users)
        measurer.add(cell, lists)
        for counter in self.list_counters.get(cell, {}).values():
            counter.add(lists)

    def write(self, measurer: Measurer) -> None:
        plain = self.setting.plain
        for cutoff, tally in measurer.tallies.items():
            for cell, counters in (self.list_counters or self.counters).items():
                if cell is not None:
                    tally.write(cell, counters[cutoff])
            if self.bonus and not self.list_counters:
                self.bonus[cutoff].write(tally, self.counters[plain][cutoff])
            if self.ranks and plain is not None:
                tally.write(plain, self.ranks)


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

"""Evaluate a shard of users on one device. Ray actors and the in-process path both call this."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from distfair import components
from distfair.cells import Cell
from distfair.compute.arrays import tensor, to_host
from distfair.engine.autoencoder import Autoencoder, Decoder, Network
from distfair.engine.candidates import best_given, best_unseen
from distfair.engine.exposure import Exposure, ExposureCounter
from distfair.engine.inputs import Catalogue, Plan, Scorer, Shard
from distfair.engine.providers import Providers
from distfair.engine.sweep import Layout, Sweep, block_length
from distfair.engine.tally import Tally
from distfair.engine.users import Users, position_weights
from distfair.errors import InputError

# On the CPU, many users share one pass over the model's weights, and then a few at a time fit the cache.
CPU_SCORING_USERS, CPU_SCORING_BYTES, CPU_BATCH_BYTES = 256, 2**27, 2**26


class Measured(NamedTuple):
    values: np.ndarray  # float32 [metrics, users, cells], NaN where undefined
    exposure: Exposure | None


class Lists(NamedTuple):
    """One entry for each place in a list. Users count from the shard's first; rounds and ranks from 0."""

    user: np.ndarray
    round: np.ndarray
    rank: np.ndarray
    item: np.ndarray
    score: np.ndarray


class Evaluator:
    def __init__(
        self,
        plan: Plan,
        model: Autoencoder | Scorer | None,
        catalogue: Catalogue,
        device: str = "cpu",
        gpu_share: float = 1.0,
    ) -> None:
        """Without a model, shards bring their own scores. A call to `measure` may use `gpu_share` of the GPU."""
        self.plan, self.device, self.items = plan, torch.device(device), len(catalogue)
        self.layout = Layout(plan.cells)
        self.metrics = [components.load("metrics", name) for name in plan.metrics]
        self.providers, self.item_keys = Providers(catalogue, self.device), tensor(catalogue.keys, self.device)
        self.worths = tensor(position_weights(plan.k, plan.patience), self.device)

        scoring_bytes, batch_bytes = 8 * self.items, bytes_per_user(plan, model, self.items)
        self.model = Network(model, self.device) if isinstance(model, Autoencoder) else model
        if self.device.type == "cuda":
            torch.cuda.synchronize()  # Other streams will read what was just sent.
            free, total = torch.cuda.mem_get_info(self.device)
            room = 0.7 * min(free, total * gpu_share) / (scoring_bytes + batch_bytes)
            self.scoring_users = self.batch_users = _power_of_two(int(room))
        else:
            self.scoring_users = _power_of_two(min(CPU_SCORING_USERS, CPU_SCORING_BYTES // scoring_bytes))
            self.batch_users = _power_of_two(min(self.scoring_users, CPU_BATCH_BYTES // batch_bytes))

    def measure(self, shard: Shard) -> Measured:
        while True:
            batch_users = self.batch_users
            try:
                return self._measure(shard)
            except torch.OutOfMemoryError:
                if batch_users == 1:
                    raise
            self.scoring_users = self.batch_users = batch_users // 2
            torch.cuda.empty_cache()

    def _measure(self, shard: Shard) -> Measured:
        values = torch.empty(len(self.metrics), len(shard), len(self.plan.cells), device=self.device)
        exposure = ExposureCounter(self.plan, len(shard), self.items, self.device) if self.plan.exposure else None
        for first, sweep in self.batches(shard):
            tally = sweep.tally()
            self.apply_metrics(tally, values[:, first : first + len(sweep.users)])
            if exposure:
                exposure.add(tally)
        return Measured(to_host(values), exposure.result() if exposure else None)

    def apply_metrics(self, tally: Tally, values: Tensor) -> None:
        for name, metric, slot in zip(self.plan.metrics, self.metrics, values, strict=True):
            value = metric.measure(tally, tally.users)
            if value.shape != slot.shape:
                raise InputError(f"{name}: measure() returned shape {tuple(value.shape)}; return [users, cells].")
            slot.copy_(value)
        values.nan_to_num_(torch.nan, torch.nan, torch.nan)

    def lists(self, shard: Shard, cell: Cell) -> Iterator[Lists]:
        for first, sweep in self.batches(shard):
            users = sweep.users
            for rounds, picks in sweep.lists(cell):
                real = torch.arange(picks.shape[2], device=self.device) < users.length[:, None, None]
                user, turn, rank = real.expand_as(picks).nonzero().unbind(1)
                candidate = picks[user, turn, rank]
                columns = first + user, rounds.first + turn, rank, users.items[user, candidate]
                yield Lists(*(part.cpu().numpy() for part in (*columns, rounds.scores[user, turn, candidate])))

    def batches(self, shard: Shard) -> Iterator[tuple[int, Sweep]]:
        """Each batch, and the index of its first user."""
        scoring_users, batch_users, wanted = self.scoring_users, self.batch_users, self.plan.candidates
        for start in range(0, len(shard), scoring_users):
            group = shard[start : start + scoring_users]
            if isinstance(self.model, Network):
                mu, sigma = self.model.encode(group.history)
                if not bool((sigma < 1e15).all()):
                    raise InputError("model: gives a NaN or vast variance. Train it again, or check its weights.")
                candidates = best_unseen(self.model.scores(mu), group.history, wanted)
            elif self.model is not None:
                candidates = best_unseen(tensor(self.model.scores(group.history), self.device), group.history, wanted)
            else:
                assert group.scores is not None
                candidates = best_given(group.scores, wanted, self.device)
            for first in range(0, len(group), batch_users):
                span = slice(first, first + batch_users)
                users = Users(group[span], candidates.of(span), self.plan, self.providers, self.worths)
                decoder = None
                if isinstance(self.model, Network):
                    decoder = partial(Decoder, self.model, mu[span], sigma[span], users.items, users.valid)
                yield start + first, Sweep(users, self.layout, self.item_keys, decoder)


def bytes_per_user(plan: Plan, model: object, items: int) -> int:
    """Roughly the most that one user of a batch holds at once."""
    noises = [cell.noise for cell in plan.cells]
    tallies = plan.candidates * (16 * len(noises) + 24 * max(map(noises.count, set(noises))))
    rounds = block_length(plan) * plan.candidates * 64
    if not isinstance(model, Autoencoder):
        return tallies + rounds
    decoding = min(4 * plan.candidates * model.width, 4 * block_length(plan) * items)
    return tallies + rounds + decoding + block_length(plan) * model.width * 10


def _power_of_two(at_most: int) -> int:
    return 1 << max(at_most, 1).bit_length() - 1

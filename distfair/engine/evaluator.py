"""Evaluate a shard of users on one device. Every command, on Ray or in process, comes here."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distfair import components
from distfair.cells import Cell
from distfair.compute.devices import tensor, to_host
from distfair.engine import plugins
from distfair.engine.batches import Batch, bytes_per_user, size_groups
from distfair.engine.cell_groups import CellGroup, cell_groups
from distfair.engine.exposure import Exposure, ExposureCounter
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.items import Items
from distfair.engine.lists import BLOCK_PLACES, from_picks
from distfair.engine.measuring import Measurer, columns_of
from distfair.engine.protocols import ReachingReranker, TallyCounter
from distfair.engine.rounds import Rounds
from distfair.engine.sources import CandidateSource
from distfair.engine.sweep import cell_picks, count_cells, count_given
from distfair.engine.tally import Tally
from distfair.engine.users import Users
from distfair.errors import InputError

# On the CPU, many users share one pass over the model's weights, and then a few at a time fit the cache.
CPU_SCORING_USERS, CPU_SCORING_BYTES = 256, 2**27
CPU_BATCH_USERS, CPU_BATCH_BYTES = 2048, 2**26
# Shards on a GPU at once: one computes while another is copied.
GPU_STREAMS = 2


class ShardResult(NamedTuple):
    values: np.ndarray  # float32 [metrics, users, cells], NaN where undefined
    exposure: Exposure | None


class ListRows(NamedTuple):
    """One entry for each filled place in a list. Users count from the shard's first; rounds and ranks from 0."""

    user: np.ndarray
    round: np.ndarray
    rank: np.ndarray
    item: np.ndarray
    score: np.ndarray  # with its noise; float64 where the shard has offsets or units


class Evaluator:
    """Several threads may call it at once."""

    def __init__(
        self, plan: Plan, source: CandidateSource, catalogue: Catalogue, device: str = "cpu", gpu_share: float = 1.0
    ) -> None:
        """It may use `gpu_share` of a GPU's memory."""
        _check_versions(plan)
        self.plan, self.device, self.traits = plan, torch.device(device), source.traits
        self.columns, self.items = columns_of(plan), Items(catalogue, self.device)
        self.scorer = source.on(self.device)
        rerankers = plan.policies("rerankers") if self.traits.whole_catalogue else {}
        self.reaching: dict[Any, ReachingReranker] = {
            name: part for name, part in rerankers.items() if components.reaches(part)
        }
        self.groups = cell_groups(plan, list(self.reaching))
        self.most_users = CPU_BATCH_USERS  # in a batch
        if self.device.type == "cuda":
            torch.cuda.synchronize()  # Other streams will read what was just sent.
            free, total = torch.cuda.mem_get_info(self.device)
            self.gpu_bytes, self.most_users = 0.7 * min(free, total * gpu_share) / GPU_STREAMS, 2**20
            self.streams = [torch.cuda.Stream() for _ in range(GPU_STREAMS)]
            self.stream_free = threading.Semaphore(GPU_STREAMS)

    def measure(self, shard: Shard, counters: Sequence[TallyCounter] = ()) -> ShardResult:
        """Each user's metrics in each cell, and what each item received. The counters also get every tally."""
        plan = self.plan
        with self._stream(), torch.no_grad():
            values = torch.empty(len(plan.metrics), len(shard), len(plan.cells), device=self.device)
            exposure = ExposureCounter(plan, len(shard), len(self.items.keys), self.device) if plan.exposure else None
            counters, left = [*counters, exposure] if exposure else counters, np.ones(len(shard), bool)
            while not self._measure_batches(shard, left, values, counters):
                torch.cuda.empty_cache()
            return ShardResult(to_host(values), exposure.result() if exposure else None)

    def _measure_batches(self, shard: Shard, left: np.ndarray, values: Tensor, counters: Sequence) -> bool:
        """Of the users that are left. If the GPU runs out of memory, it returns False and halves the batches."""
        places = np.flatnonzero(left)
        batches = self.batches(shard if left.all() else shard[places])
        while True:
            try:
                if (batch := next(batches, None)) is None:
                    return True
                results = [self._measure_group(group, batch) for group in self.groups]
            except torch.OutOfMemoryError:
                if (size := self._batch_sizes(self.plan.candidates)[1]) == 1:
                    raise
                self.most_users = size // 2
                return False
            rows = tensor(places[batch.rows], self.device)
            for tally, found in results:
                if len(tally.plan_cells) == len(self.plan.cells):
                    values.index_copy_(1, rows, found)
                else:
                    values[:, rows[:, None], tally.cells] = found
                for counter in counters:
                    counter.add(tally)
            left[places[batch.rows]] = False

    def _measure_group(self, group: CellGroup, batch: Batch) -> tuple[Tally, Tensor]:
        measurer = Measurer(self._users_for(group.reaching, batch), self.columns, group.cells)
        count_cells(measurer, group.settings)
        if self.plan.given_lists:
            count_given(measurer, 1)
        values = measurer.values()
        return (measurer.tally.without_first(), values[..., 1:]) if group.borrows_baseline else (measurer.tally, values)

    def _users_for(self, reranker: str | None, batch: Batch) -> Users:
        if reranker not in self.reaching:
            return batch.users
        return batch.widened(self.reaching[reranker].reach(batch.users, batch.catalogue_scores())).users

    def lists(self, shard: Shard, cell: Cell) -> Iterator[ListRows]:
        """The very lists that `measure` counts for the cell, a batch of users and a block of rounds at a time."""
        for batch in self.batches(shard):
            users = self._users_for(cell.reranker, batch)
            for rounds, picks in cell_picks(users, cell):
                found = _list_rows(batch.rows, users, rounds, picks)
                yield from _repeated(found, self.plan.rounds) if rounds is users.noiseless else [found]

    def batches(self, shard: Shard) -> Iterator[Batch]:
        """Users with about as many candidates come together, so they need not be consecutive."""
        for rows, width, gaps in size_groups(shard, self.plan):
            scoring_users, batch_users = self._batch_sizes(width)
            for start in range(0, len(rows), scoring_users):
                chosen = rows[start : start + scoring_users]
                consecutive = chosen[-1] - chosen[0] == len(chosen) - 1
                group = shard[slice(chosen[0], chosen[-1] + 1) if consecutive else chosen]
                candidates, scores = self.scorer.candidates(group, width), cache(partial(self.scorer.scores, group))
                for first in range(0, len(group), batch_users):
                    span = slice(first, first + batch_users)
                    own, best = (group, candidates) if len(group) <= batch_users else (group[span], candidates.of(span))
                    users = Users(own, best, self.plan, self.items, gaps)
                    yield Batch(chosen[span], users, partial(_rows_of, scores, span))

    def _batch_sizes(self, candidates: int) -> tuple[int, int]:
        """How many users are scored at once, and how many are evaluated at once."""
        items = len(self.items.keys)
        scoring_bytes = max(self.traits.bytes_per_user, 8 * items) if self.traits.whole_catalogue else 0
        batch_bytes = bytes_per_user(self.plan, self.traits, items, candidates)
        if self.device.type == "cuda":
            users = _power_of_two(min(self.most_users, int(self.gpu_bytes / (scoring_bytes + batch_bytes))))
            return users, users
        batch_users = _power_of_two(min(self.most_users, CPU_BATCH_BYTES // batch_bytes))
        if not scoring_bytes:
            return batch_users, batch_users
        # A fused source never holds the catalogue's scores, unless a re-ranker asks for them.
        held = 8 * candidates if self.traits.fused and not self.reaching else scoring_bytes
        scoring_users = _power_of_two(min(CPU_SCORING_USERS, CPU_SCORING_BYTES // held))
        return scoring_users, min(scoring_users, batch_users)

    @contextmanager
    def _stream(self) -> Iterator[None]:
        if self.device.type != "cuda":
            yield
            return
        with self.stream_free:
            stream = self.streams.pop()
            stream.wait_stream(torch.cuda.current_stream())  # The caller's counters were made there.
            try:
                with torch.cuda.stream(stream):
                    yield
            finally:
                stream.synchronize()
                self.streams.append(stream)


def _rows_of(scores: Callable[[], Tensor], span: slice) -> Tensor:
    return scores()[span]


def _list_rows(rows: np.ndarray, users: Users, rounds: Rounds, picks: Tensor) -> ListRows:
    lists = from_picks(picks, users).candidates.view(len(users), len(rounds), -1)
    scores = rounds.scores.gather(2, lists.clamp(min=0).long())
    if users.unit is not None or users.offset is not None:
        scores = users.in_true_units(scores)
    user, turn, rank = (lists >= 0).nonzero().unbind(1)
    columns = user, rounds.first + turn, rank, users.items[user, lists[user, turn, rank]], scores[user, turn, rank]
    found = ListRows(*(column.cpu().numpy() for column in columns))
    return found._replace(user=rows[found.user])


def _repeated(found: ListRows, rounds: int) -> Iterator[ListRows]:
    """One round's lists, as those of every round."""
    step = max(1, BLOCK_PLACES // max(len(found.user), 1))
    for first in range(0, rounds, step):
        turns = np.arange(first, min(first + step, rounds))
        copies = ListRows(*(np.tile(column, len(turns)) for column in found))
        yield copies._replace(round=turns.repeat(len(found.user)))


def _check_versions(plan: Plan) -> None:
    for key, version in plan.versions.items():
        if plugins.code_version(plan.parts[key]) != version:
            raise InputError(
                f"{key[1]}: its code on a worker is not the code that the run started with."
                " If you edited it, import it afresh and run again; else install the same version on every worker."
            )


def _power_of_two(at_most: int) -> int:
    return 1 << max(at_most, 1).bit_length() - 1

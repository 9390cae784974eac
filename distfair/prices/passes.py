"""Passes over the users: what each holder would get at given prices.

Workers keep their users' offers from pass to pass, and return integer sums. So the result is the same for any workers.
"""

import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from distfair.compute.devices import tensor, to_host
from distfair.engine.inputs import Shard
from distfair.engine.users import position_weights
from distfair.execution.session import Session
from distfair.execution.stage import Stage, WorkerContext
from distfair.prices.holders import Holders
from distfair.prices.offers import BLOCK, Offers
from distfair.prices.reranker import PricedReranker
from distfair.prices.search import Outcome
from distfair.prices.stages import Scoring, Shards, UserStage, cut

CACHE_BYTES = 2**30  # for each worker. Users beyond it are scored again in each pass.
TASK_OFFERS = 2**21
SECONDS_PER_OFFER = 1e-9
_caching = threading.Lock()


class Sums(NamedTuple):
    totals: np.ndarray | int  # int64 [settings, bundles + 1]: attention, and last the lists' worth
    uncached: list[range]  # the tasks whose offers the worker does not hold

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(self.totals + other.totals, self.uncached + other.uncached)


@dataclass(frozen=True)
class Question:
    fit: str  # names the offers in the workers' caches
    prices: np.ndarray  # float32 [settings, bundles]
    jitters: np.ndarray
    attention: np.ndarray

    def answer(self, offers: list[Offers], device: torch.device) -> np.ndarray:
        prices, jitters, attention = (tensor(part, device) for part in (self.prices, self.jitters, self.attention))
        totals = torch.zeros(len(self.prices), self.prices.shape[1] + 1, dtype=torch.int64, device=device)
        for part in offers:
            part.add_totals(prices, jitters, attention, totals)
        return to_host(totals)


def _cache(worker: WorkerContext, fit: str) -> dict[range, list[Offers]]:
    """A worker holds the offers of one fit at a time."""
    with _caching:
        if worker.cache.get(__name__, ("",))[0] != fit:
            worker.cache[__name__] = fit, {}
        return worker.cache[__name__][1]


class _FromCache(Stage[range, Sums]):
    """Light to send. Without a question, it frees the cache."""

    uses_gpu = True
    combine = staticmethod(Sums.__add__)

    def __init__(self, question: Question | None) -> None:
        self.question = question

    def start(self, worker: WorkerContext) -> Callable[[range], Sums]:
        question, cache = self.question, _cache(worker, self.question.fit if self.question else "")

        def compute(task: range) -> Sums:
            if question and task in cache:
                return Sums(question.answer(cache[task], torch.device(worker.device)), [])
            return Sums(0, [task])

        return compute


class _FromUsers(UserStage[Sums]):
    combine = staticmethod(Sums.__add__)

    def __init__(self, scoring: Scoring, shards: Shards, reranker: PricedReranker, question: Question) -> None:
        super().__init__(scoring, shards)
        self.reranker, self.question = reranker, question

    def start(self, worker: WorkerContext) -> Callable[[tuple[range, Shard]], Sums]:
        evaluator, cache = self.scoring.evaluator(worker), _cache(worker, self.question.fit)
        noise, scale = self.scoring.plan.cells[-1][:2]

        def compute(loaded: tuple[range, Shard]) -> Sums:
            task, shard = loaded
            by_width: dict[int, list] = {}
            for batch in self.scoring.batches(evaluator, shard):
                for rounds in batch.rounds(noise, scale):
                    valued = self.reranker.valued(batch.users, rounds)
                    by_width.setdefault(valued.worth.shape[1], []).append(valued[1:])
            offers = [Offers.of(*map(torch.cat, zip(*parts, strict=True))) for parts in by_width.values()]
            with _caching:
                fits = sum(part.bytes for held in (offers, *cache.values()) for part in held) <= CACHE_BYTES
                if fits:
                    cache[task] = offers
            return Sums(self.question.answer(offers, evaluator.device), [] if fits else [task])

        return compute


class Passes:
    """For one re-ranker under the noise of the plan's last cell. A range of users starts and ends at 0 or a size."""

    def __init__(
        self,
        scoring: Scoring,
        reranker: PricedReranker,
        holders: Holders,
        shards: Shards,
        session: Session,
        sizes: list[int],
    ) -> None:
        self.scoring, self.reranker, self.holders = scoring, reranker, holders
        self.shards, self.session = shards, session
        self.fit, self.cached = uuid.uuid4().hex, set[range]()
        self.attention = position_weights(scoring.plan.k, scoring.plan.patience)[2, :-1].copy()
        self.tasks = [task for span in pairwise([0, *sizes]) for task in cut(range(*span), self._task_users(*span))]

    def _task_users(self, first: int, last: int) -> int:
        """Several tasks keep several cores busy, but each returns a number for every bundle."""
        rounds = self.scoring.plan.rounds
        lists = max((last - first) * rounds // 4, 2 * BLOCK, self.holders.bundles // 4)
        lists = min(lists, TASK_OFFERS // self.scoring.width)
        return max(1, (-(-lists // BLOCK) * BLOCK) // rounds)

    def measure(self, settings: Sequence[tuple[np.ndarray, float]], users: range) -> list[Outcome]:
        prices = np.stack([self.holders.bundle_prices(prices) for prices, _ in settings])
        question = Question(self.fit, prices, np.array([jitter for _, jitter in settings]), self.attention)
        tasks = [task for task in self.tasks if task.start in users]
        sums = self._map(_FromCache(question), [task for task in tasks if task in self.cached])
        self.cached.difference_update(sums.uncached)
        if missing := [task for task in tasks if task not in self.cached]:
            built = self._map(_FromUsers(self.scoring, self.shards, self.reranker, question), missing)
            self.cached.update(set(missing).difference(built.uncached))
            sums += built
        outcomes = []
        for totals in np.asarray(sums.totals):
            shares = totals / max(totals[:-1].sum(), 1)
            outcomes.append(Outcome(self.holders.exposure(shares[:-1]), float(shares[-1])))
        return outcomes

    def free_caches(self) -> None:
        self._map(_FromCache(None), sorted(self.cached, key=lambda task: task.start))

    def _map(self, stage: Stage[range, Sums], tasks: list[range]) -> Sums:
        # The same estimate for every pass, so that all go to the workers that hold the offers.
        offers = self.shards.users * self.scoring.plan.rounds * self.scoring.width
        seconds = self.scoring.core_seconds(self.shards.users) + 100 * offers * SECONDS_PER_OFFER
        return sum((sums for _, sums in self.session.map(stage, tasks, core_seconds=seconds)), Sums(0, []))

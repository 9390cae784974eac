"""A model's accuracy by the measures of the Mult-VAE paper, computed by the same code as a sweep's."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from distfair.cells import BASELINE
from distfair.compute import hardware
from distfair.compute.hashing import keys_of
from distfair.compute.selection import GROUP_USERS
from distfair.compute.sparse import CSR
from distfair.data.training import HeldOut
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.sources import CandidateSource, GivenScores

MEASURES = (("ndcg", 100), ("recall", 20), ("recall", 50))
MOST_USERS, LONGEST_LIST, SCORING_BYTES = 20_000, 100, 2**26
# Decides which users are sampled, and so which epoch is kept. It must never change.
SAMPLE_SALT = "judge"


class HeldOutUsers:
    """A stable sample of those who have both history and truth."""

    def __init__(self, held_out: HeldOut, device: str) -> None:
        history, truth = held_out.history, held_out.truth
        keys, usable = keys_of(held_out.users, 0, SAMPLE_SALT), np.flatnonzero(history.sizes * truth.sizes)
        users = usable[np.argsort(keys[usable])[:MOST_USERS]]
        self.shard = Shard(keys[users], history[users], truth[users], np.zeros(len(users)))
        self.catalogue = Catalogue(np.zeros(history.width, np.uint64), CSR.empty(history.width, 0))
        self.device = torch.device(device if hardware.can_compile_for_gpu() else "cpu")

    def __len__(self) -> int:
        return len(self.shard)

    def accuracy(self, source: CandidateSource) -> dict[str, float]:
        """The catalogue is scored once. Each measure then reads the best hundred."""
        wanted, found = min(LONGEST_LIST, len(self.catalogue)), {}
        scored = replace(self.shard, scores=self._best(source, wanted))
        for metric, k in MEASURES:
            plan = Plan((BASELINE,), (metric,), k, 1, wanted, 1, "softmax", exposure=False)
            values, _ = Evaluator(plan, GivenScores(), self.catalogue).measure(scored)
            found[f"{metric}_{k}"] = float(values.mean(dtype=float))
        return found

    def _best(self, source: CandidateSource, wanted: int) -> CSR:
        scorer, size = source.on(self.device), max(1, min(GROUP_USERS, SCORING_BYTES // source.traits.bytes_per_user))
        shards = (self.shard[first : first + size] for first in range(0, len(self), size))
        with ThreadPoolExecutor(hardware.cores()) as pool:
            parts = list(pool.map(partial(scorer.candidates, wanted=wanted), shards))
        items = torch.cat([part.items for part in parts]).cpu().numpy()
        scores = torch.cat([part.scores for part in parts]).cpu().numpy()
        padded = CSR(np.arange(len(self) + 1) * wanted, items.ravel(), scores.ravel(), len(self.catalogue))
        return padded.keep(padded.values > -np.inf)

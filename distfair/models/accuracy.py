"""A model's accuracy by the measures of the Mult-VAE paper, computed by the same code as a sweep's."""

from dataclasses import replace

import numpy as np
import polars as pl

from distfair.cells import BASELINE
from distfair.compute import hardware
from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.data.population import in_columns
from distfair.data.split import HeldOut
from distfair.engine.autoencoder import Autoencoder
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Plan, Scorer, Shard

MEASURES = (("ndcg", 100), ("recall", 20), ("recall", 50))
MOST_USERS = 20_000


class Judge:
    def __init__(self, held_out: HeldOut, items: pl.Series, device: str) -> None:
        history, truth, _ = in_columns(held_out, items)
        keys, usable = keys_of(held_out.history.users, 0, "judge"), np.flatnonzero(history.sizes * truth.sizes)
        users = usable[np.argsort(keys[usable])[:MOST_USERS]]
        self.shard = Shard(keys[users], history[users], truth[users], np.zeros(len(users)))
        self.catalogue = Catalogue(np.zeros(len(items), np.uint64), CSR.empty(len(items), 0))
        self.device = device if hardware.can_compile_for_gpu() else "cpu"

    def accuracy(self, model: Autoencoder | Scorer) -> dict[str, float]:
        if not len(self.shard):
            return {}
        plan = Plan((BASELINE,), (), 100, 1, min(100, len(self.catalogue)), 1, "softmax", exposure=False)
        # The catalogue is scored once. Each measure then reads the best hundred.
        lists = Evaluator(plan, model, self.catalogue, self.device).lists(self.shard, BASELINE)
        user, _, _, item, score = map(np.concatenate, zip(*lists, strict=True))
        scored = replace(self.shard, scores=CSR.from_pairs(user, item, score, (len(self.shard), len(self.catalogue))))
        found = {}
        for metric, k in MEASURES:
            evaluator = Evaluator(replace(plan, metrics=(metric,), k=k), None, self.catalogue)
            found[f"{metric}_{k}"] = float(evaluator.measure(scored).values.mean(dtype=float))
        return found

"""Generated work with the shape of MovieLens-20M. The weights are random: it measures speed, never accuracy."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.engine.autoencoder import Autoencoder
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.providers import tolerance
from tests.support.worlds import plan_of

NOISES = [("gaussian", 0.5), ("gaussian", 1.0), ("gaussian", 2.0), ("uniform", 1.0)]
RERANKERS = [(kind, step / 200) for kind in ("far", "pfar") for step in range(41)]
JOBS = {
    "noise": {"noises": NOISES, "k": 100},
    "sweep": {"noises": NOISES, "rerankers": RERANKERS, "k": 10},
}


class Setup(NamedTuple):
    """An Evaluator's first arguments."""

    plan: Plan
    model: Autoencoder
    catalogue: Catalogue


@dataclass
class Workload:
    weights: dict
    catalogue: Catalogue
    shard: Shard

    def setup(self, job, **changes):
        layers = [(self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]) for name in LAYERS]
        model = Autoencoder([(layers[0][0].T.copy(), layers[0][1]), layers[1]], layers[2:])
        return Setup(plan_of(**{"rounds": 100, "candidates": 100} | JOBS[job] | changes), model, self.catalogue)

    def write(self, folder):
        """As files, with `noise.yaml` and `sweep.yaml`."""
        (folder / "model").mkdir(parents=True)
        save_file(self.weights, folder / "model/weights.safetensors")
        (folder / "model/model.json").write_text('{"format": 1, "kind": "mult-vae"}')
        pq.write_table(pa.table({"item": np.arange(len(self.catalogue))}), folder / "model/items.parquet")
        tables = {"history": self.shard.history, "truth": self.shard.truth, "providers": self.catalogue.owners}
        for name, rows in tables.items():
            names = ["item", "provider"] if name == "providers" else ["user", "item"]
            pq.write_table(pa.table([rows.row_of_entry, rows.columns], names=names), folder / f"{name}.parquet")
        for name, job in JOBS.items():
            sweep = {
                "noise": ["none", *({"kind": kind, "scale": scale} for kind, scale in job["noises"])],
                "rerank": ["none", *({"kind": kind, "lambda": value} for kind, value in job.get("rerankers", []))],
            }
            data = {table: f"{table}.parquet" for table in tables}
            content = {"data": data, "model": {"path": "model"}, "evaluate": {"k": job["k"]}, "sweep": sweep}
            (folder / f"{name}.yaml").write_text(json.dumps(content))


# Each layer's spread of weights. They give noise about the effect that it has in a trained model.
LAYERS = {"encoder.0": 0.5, "encoder.1": 0.03, "decoder.0": 0.05, "decoder.1": 0.08}


def generate(users, items=20_108, providers=10, providers_per_item=1, skew=1.5, seed=0):
    rng = np.random.default_rng(seed)
    popularity = _normalised(1 / (30 + rng.permutation(items)))
    biases = [np.zeros(600), np.repeat([0, -2], 200), np.zeros(600), np.log(items * popularity)]
    weights = {}
    for (name, spread), bias, inputs in zip(LAYERS.items(), biases, [items, 600, 200, 600], strict=True):
        weights[f"{name}.weight"] = spread * rng.standard_normal((len(bias), inputs), np.float32)
        weights[f"{name}.bias"] = bias.astype(np.float32)

    user, item = _distinct_draws(rng, 10 + rng.lognormal(3.6, 1, users).astype(int), popularity)
    held_out = np.arange(len(user)) % 5 == 0
    history, truth = (CSR.from_pairs(user[part], item[part], None, (users, items)) for part in (~held_out, held_out))
    sizes = _normalised(np.arange(1.0, providers + 1) ** -skew)
    owned = _distinct_draws(rng, rng.integers(1, 2 * providers_per_item, items), sizes)
    present, owner = np.unique(owned[1], return_inverse=True)
    owners = CSR.from_pairs(owned[0], owner, None, (items, len(present)))
    shard = Shard(keys_of(map(str, range(users)), seed, "draws"), history, truth, tolerance(history, owners))
    shares = np.bincount(history.columns, minlength=items) / users
    return Workload(weights, Catalogue(keys_of(map(str, range(items)), seed, "item"), owners, popularity=shares), shard)


def _normalised(amounts):
    return amounts / amounts.sum()


def _distinct_draws(rng, counts, chances):
    rows = np.repeat(np.arange(len(counts)), counts)
    pairs = np.sort(rows * len(chances) + rng.choice(len(chances), len(rows), p=chances))
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(chances))

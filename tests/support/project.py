"""A small job on generated data, and ways to check what comes of it."""

import json
from pathlib import Path

import polars as pl

from distfair.data.dataset import Dataset
from distfair.data.generated import generate
from distfair.job.load import load_job
from distfair.models import obtain
from distfair.storage.folder import Folder

REPOSITORY = Path(__file__).parents[2]
SMALL_VAE = {"kind": "mult-vae", "epochs": 12, "hidden": 48, "latent": 16, "learning_rate": 0.01}
SWEEP = {
    "noise": ["none", {"kind": "gaussian", "scale": [0.5, 2]}],
    "rerank": [
        "none",
        {"kind": "far", "lambda": [0.1, 1, 10]},
        {"kind": "pfar", "lambda": 0.3},
        {"kind": "equity", "lambda": 0.4},
    ],
}


class Project:
    def __init__(self, folder):
        self.folder, self.frames = folder, generate(users=900, items=200)
        for name, frame in self.frames.items():
            frame.write_csv(folder / f"{name}.csv")
        self.data = {name: str(folder / f"{name}.csv") for name in self.frames} | {"heldout_users": 0.25}
        self.dataset = Dataset(load_job({"data": self.data, "model": SMALL_VAE}))
        self.model = obtain.train(self.dataset, Folder(folder / "model"))
        self.history, self.truth = map(pairs, vars(self.dataset.test).values())

    def job(self, **changes):
        """Mappings are merged into the job's sections, but for `model` and `sweep`, which are replaced."""
        job = {
            "name": "small",
            "data": self.data,
            "model": {"path": str(self.folder / "model")},
            "evaluate": {"rounds": 12, "candidates": 40, "k": 5, "optimum_users": 0},
            "sweep": SWEEP,
            "cluster": {"workers": 0, "shard_users": 32, "device": "cpu"},
            "tracking": {"enabled": False},
        }
        merged = ("data", "evaluate", "cluster", "tracking")
        return job | {key: job[key] | value if key in merged else value for key, value in changes.items()}

    def job_file(self, path="job.yaml", **changes):
        Path(path).write_text(json.dumps(self.job(**changes)))
        return str(Path(path).absolute())


def pairs(interactions):
    rows = interactions.rows
    return pl.DataFrame(
        {"user": interactions.users.gather(rows.row_of_entry), "item": interactions.items.gather(rows.columns)}
    )


def assert_same_results(one, other):
    """Bit for bit."""
    one, other = (Folder(each) for each in (one, other))
    records = [json.loads(folder.read("run.json")) for folder in (one, other)]
    assert [record["status"] for record in records] == ["finished", "finished"]
    assert records[0]["files"].keys() == records[1]["files"].keys()
    for name in records[0]["files"]:
        assert one.read(name) == other.read(name), name


def assert_refused(result, *words):
    assert result.returncode == 2, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr

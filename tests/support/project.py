"""A small job on generated data, and ways to check what comes of it."""

import json
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from distfair.data.datasets import dataset_for
from distfair.data.gathering import TrainingSet
from distfair.data.generated import generate
from distfair.data.inputs import Call, ModelInputs, read_inputs
from distfair.execution.session import Session
from distfair.job.load import load_job
from distfair.pipeline.training import train_alone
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
        job = load_job({"data": self.data, "model": SMALL_VAE, "cluster": {"workers": 0}})
        _, self.model = train_alone(job, Folder(folder / "model"))
        self.history, self.truth = split_of(self.data)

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


@contextmanager
def inputs_of(data, **model):
    with closing(Session(workers=0)) as session:
        checked = load_job({"data": data}).data
        with read_inputs(checked, 0, {"": ModelInputs(**model)}, session, None, Call()) as inputs:
            yield inputs


def split_of(data):
    """The evaluated users' history and truth, whatever items a model knows."""
    with inputs_of(data) as inputs:
        dataset = dataset_for(inputs, "")
        shard = dataset.shards.load(slice(None))
    users = pl.Series(shard.ids)
    return [
        pl.DataFrame({"user": users.gather(rows.row_of_entry), "item": dataset.items.gather(rows.columns)}).sort(
            pl.all()
        )
        for rows in (shard.history, shard.truth)
    ]


def training_of(data):
    with inputs_of(data, trained=True) as inputs:
        return TrainingSet.of(inputs).gather()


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

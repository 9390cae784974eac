"""For the old pipeline, until it goes."""

import tempfile
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from distfair.compute import hardware
from distfair.data import training
from distfair.data.dataset import Dataset
from distfair.data.population import in_columns
from distfair.job.schema import Job
from distfair.models.facts import ModelFacts
from distfair.models.model import load_model, train_model
from distfair.storage.folder import Folder


@dataclass(frozen=True)
class ReadyModel:
    facts: ModelFacts
    items: pl.Series
    scorer: Any
    digest: str
    label: str


def _ready(model: Any) -> ReadyModel:
    return ReadyModel(model.facts, model.items, model.source, model.digest, model.label)


def load(job: Job) -> ReadyModel:
    with tempfile.TemporaryDirectory(prefix="distfair-model-") as downloads:
        if job.model.in_mlflow:
            from distfair.tracking.store import download

            return _ready(load_model(job.model, download(job, job.model.path, downloads)))
        return _ready(load_model(job.model))


def of_scores(dataset: Dataset) -> ReadyModel:
    return replace(_ready(load_model(dataset.job.model)), items=dataset.scored_items, scorer=None)


def training_data(dataset: Dataset) -> training.TrainingData:
    old = dataset.training
    held = [
        training.HeldOut(each.history.users, *in_columns(each, old.users.items)[:2])
        for each in (old.validation, old.test)
    ]
    return training.TrainingData(old.users.account.source, old.users.items, old.users.rows, None, *held)


def train(dataset: Dataset, out: Folder | None = None) -> ReadyModel:
    job = dataset.job
    device = "cuda" if job.cluster.device != "cpu" and hardware.gpus() else "cpu"
    return _ready(
        train_model(training_data(dataset), job.model, job.seed, device, Folder(job.runs_folder) / "models", out)
    )

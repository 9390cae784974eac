"""The model that a job asks for: loaded, reused, trained, or standing for an outside system's scores."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from distfair.compute import hardware
from distfair.data.dataset import Dataset
from distfair.engine.autoencoder import Autoencoder
from distfair.engine.inputs import Scorer
from distfair.errors import InputError
from distfair.job.schema import Job
from distfair.models import saved
from distfair.models.accuracy import Judge
from distfair.models.facts import ModelFacts
from distfair.models.kinds import module_of, popularity
from distfair.storage.digests import digest
from distfair.storage.folder import Folder

# Raise it when training changes, so that older models are not reused.
TRAINING_VERSION = 1
MLFLOW_SCHEMES = ("runs:/", "models:/", "mlflow-artifacts:/")


@dataclass(frozen=True)
class ReadyModel:
    facts: ModelFacts
    items: pl.Series
    scorer: Autoencoder | Scorer | None
    digest: str
    label: str  # for messages


def load(job: Job) -> ReadyModel:
    assert job.model.path
    label = str(job.model.path if job.model.path.startswith(MLFLOW_SCHEMES) else Folder(job.model.path))
    with tempfile.TemporaryDirectory(prefix="distfair-model-") as downloads:
        location = job.model.path
        if location.startswith(MLFLOW_SCHEMES):
            from distfair.tracking.store import download

            location = download(job, location, downloads)
        model = saved.load(Folder(location))
    facts = ModelFacts(kind=model.description["kind"], origin="loaded", location=label)
    if "kind" in job.model.model_fields_set and facts.kind != job.model.kind:
        raise InputError(f"{label}: holds a {facts.kind} model, but model.kind is {job.model.kind}. Remove model.kind.")
    return ReadyModel(facts, model.items, model.scorer, model.digest, f"the model {label}")


def of_scores(dataset: Dataset) -> ReadyModel:
    """Its digest is empty: the scores are part of the data's."""
    assert dataset.scores
    label = dataset.scores.account.source
    return ReadyModel(ModelFacts(kind="scores", origin="scores", location=label), dataset.scored_items, None, "", label)


def train(dataset: Dataset, out: Folder | None = None) -> ReadyModel:
    """Trains only if the folder does not already hold this very model."""
    job, training = dataset.job, dataset.training
    options, items = job.model.model_dump(), training.users.items
    validation = [(part.items, part.rows) for part in vars(training.validation).values()]
    recipe = digest(TRAINING_VERSION, job.seed, options, items, training.users.rows, validation)
    folder = out or Folder(job.runs_folder) / f"models/{job.model.kind}-{recipe[:12]}"
    device = "cuda" if job.cluster.device != "cpu" and hardware.gpus() else "cpu"

    model = None
    with suppress(InputError):
        model = saved.load(folder)
    reused = model is not None and model.description.get("recipe") == recipe
    if not model or not reused:
        if out and out.names():
            raise InputError(f"{out}: holds other files or another model. Choose a new folder, or empty this one.")
        fit = module_of(job.model.kind).train(training, job.model, job.seed, device)
        details = {"recipe": recipe, "options": options, "best_epoch": fit.best_epoch, "curve": fit.curve}
        saved.save(folder, job.model.kind, items, fit.arrays, **details)
        model = saved.load(folder)

    judge, plain = Judge(training.test, items, "cpu"), popularity.train(training, job.model, job.seed, device)
    scorers = {job.model.kind: model.scorer, "popularity": popularity.scorer(plain.arrays, len(items))}
    facts = ModelFacts(
        kind=job.model.kind,
        origin="reused" if reused else "trained",
        location=str(folder),
        curve=model.description["curve"],
        best_epoch=model.description["best_epoch"],
        accuracy={name: judge.accuracy(scorer) for name, scorer in scorers.items() if len(judge.shard)},
    )
    return ReadyModel(facts, items, model.scorer, model.digest, "the training users' items")

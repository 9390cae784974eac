"""The model that a job asks for: loaded, reused, trained, or standing for an outside system."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import torch
from rich import filesize

from distfair.compute import hardware
from distfair.data.training import TrainingData
from distfair.engine.inputs import Shard
from distfair.engine.sources import CandidateSource, GivenScores, Traits
from distfair.errors import InputError
from distfair.job.model import Model as ModelConfig
from distfair.job.model import kind_named
from distfair.models import callables, embeddings, saved
from distfair.models.accuracy import HeldOutUsers
from distfair.models.facts import ModelFacts
from distfair.models.kinds import Arrays, Kind, popularity
from distfair.models.object_digest import object_digest
from distfair.models.saved import SavedModel
from distfair.models.sizes import DataSize
from distfair.reading.table import Table
from distfair.storage.digests import digest
from distfair.storage.folder import Folder
from distfair.storage.redaction import redact_uri

# Raise it when training changes, so that older models are not reused.
TRAINING_VERSION = 2
SAMPLE_USERS = 64


@dataclass(frozen=True)
class Model:
    facts: ModelFacts
    items: pl.Series | None  # None if it takes the catalogue as it is
    source: CandidateSource
    digest: str  # leaves out what shards bring: given scores, and users' vectors
    label: str  # for messages
    user_vectors: Table | None = None

    def digest_on(self, sample: Shard) -> str:
        """A callable can read anything, such as a file of weights, so its digest takes in its scores of some users."""
        if not isinstance(self.source, callables.CallableSource):
            return self.digest
        scorer = self.source.on(torch.device("cpu"))
        return digest(self.digest, scorer.scores(sample[:SAMPLE_USERS]).numpy())


def load_model(config: ModelConfig, folder: str | None = None) -> Model | None:
    """None if it is to be trained. `folder` is a copy of a model that `config.path` names in MLflow."""
    if config.path:
        return _saved_model(config, folder or config.path)
    if config.scores:
        label = redact_uri(config.scores.path) if isinstance(config.scores.path, str) else "the scores frame"
        return Model(ModelFacts(kind="scores", origin="scores", location=label), None, GivenScores(), "", label)
    if config.item_embeddings and config.user_embeddings:
        found = embeddings.load(config.user_embeddings, config.item_embeddings)
        facts = ModelFacts(kind="embeddings", origin="loaded", location=found.label)
        content = digest("embeddings", found.items, found.source.factors, found.source.bias)
        return Model(facts, found.items, found.source, content, found.label, found.users)
    if config.callable:
        source, items = callables.load(config.callable, config.items)
        facts = ModelFacts(kind="callable", origin="loaded", location=source.name)
        return Model(
            facts, items, source, digest(object_digest(source.recommender), items), f"the callable {source.name}"
        )
    return None


def _saved_model(config: ModelConfig, location: str) -> Model:
    model, label = saved.load(Folder(location)), str(config.path if config.in_mlflow else Folder(location))
    facts = ModelFacts(kind=model.description["kind"], origin="loaded", location=label)
    if "kind" in config.model_fields_set and facts.kind != config.kind:
        raise InputError(f"{label}: holds a {facts.kind} model, but model.kind is {config.kind}. Remove model.kind.")
    return Model(facts, model.items, model.source, model.digest, f"the model {label}")


def traits(config: ModelConfig, items: int = 0, users: int = 0, rows: int = 0) -> Traits:
    """Of a model that is still to be trained, on so many items, users and rows. Any other has `source.traits`."""
    size = DataSize(items, users, rows, pairs=rows**2 / max(users, 1))
    return kind_named(config.kind).traits(config.options, size)


def check_memory(config: ModelConfig, estimate: Traits) -> None:
    """Refuses training that this machine cannot hold."""
    needed, there = estimate.training_bytes, hardware.memory_bytes()
    if needed > there:
        raise InputError(
            f"model: training {config.kind} on these data needs about {filesize.decimal(needed)} of memory, "
            f"and this machine has {filesize.decimal(there)}. {kind_named(config.kind).SMALLER}."
        )


@dataclass(frozen=True)
class Found:
    """Where a trained model belongs, and the model if it is there already."""

    folder: Folder
    recipe: str  # a hash of all that training depends on
    saved: SavedModel | None


@dataclass(frozen=True)
class Trained:
    model: Model
    found: Found
    unsaved: Arrays | None


def train_model(
    data: TrainingData, config: ModelConfig, seed: int, device: str, models_folder: Folder, out: Folder | None = None
) -> Model:
    """Trains only if the folder does not already hold this very model, undamaged."""
    return keep_model(fit_model(data, config, seed, device, find_model(data, config, seed, models_folder, out)))


def find_model(
    data: TrainingData, config: ModelConfig, seed: int, models_folder: Folder, out: Folder | None = None
) -> Found:
    learnt_from = data.items, data.interactions, data.tuning, data.validation.history, data.validation.truth
    recipe = digest(TRAINING_VERSION, seed, config.model_dump(), learnt_from)
    folder = out or models_folder / f"{config.kind}-{recipe[:12]}"
    if saved.recipe_in(folder) == recipe:
        with suppress(InputError):
            return Found(folder, recipe, saved.load(folder))
    elif out and out.names():
        raise InputError(f"{out}: holds other files or another model. Choose a new folder, or empty this one.")
    return Found(folder, recipe, None)


def fit_model(data: TrainingData, config: ModelConfig, seed: int, device: str, found: Found) -> Trained:
    """Trains unless the model was found, and measures its accuracy. It touches no storage."""
    model, arrays = (found.saved, None) if found.saved else _train(data, config, seed, device, found.recipe)
    test = HeldOutUsers(data.test, "cpu")
    sources = {config.kind: model.source, "popularity": popularity.Popularity(popularity.counts(data.interactions))}
    facts = ModelFacts(
        kind=config.kind,
        origin="reused" if found.saved else "trained",
        location=str(found.folder),
        accuracy={name: test.accuracy(source) for name, source in sources.items() if len(test)},
        **{key: model.description[key] for key in ("curve", "best_epoch", "holds_users")},
    )
    ready = Model(facts, data.items, model.source, model.digest, "the training users' items")
    return Trained(ready, replace(found, saved=model), arrays)


def _train(data: TrainingData, config: ModelConfig, seed: int, device: str, recipe: str) -> tuple[SavedModel, Arrays]:
    kind: Kind = kind_named(config.kind)
    check_memory(config, kind.traits(config.options, DataSize.of(data.interactions)))
    details = kind.train(data, config.options, seed, device)._asdict()
    arrays = {name: np.ascontiguousarray(array) for name, array in details.pop("arrays").items()}
    return saved.assemble(
        config.kind, data.items, arrays, recipe=recipe, options=config.model_dump(), **details
    ), arrays


def keep_model(trained: Trained) -> Model:
    if trained.found.saved and trained.unsaved is not None:
        saved.save(trained.found.folder, trained.found.saved, trained.unsaved)
    return trained.model

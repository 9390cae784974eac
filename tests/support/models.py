"""Train and score models without a run."""

import numpy as np
import torch

from distfair.engine.inputs import Shard
from distfair.job.model import Model
from distfair.models.matrices import binary
from distfair.models.model import train_model
from distfair.storage.folder import Folder

SMALL = {
    "mult-vae": {"epochs": 6, "hidden": 40, "latent": 12, "learning_rate": 0.01},
    "wrmf": {"factors": 8},
    "rank-als": {"factors": 8},
}


def trained(data, folder="models", **options):
    return train_model(data, Model(**options), 0, "cpu", Folder(folder))


def dense(rows):
    return binary(rows).toarray().astype(float)


def shard_of(history):
    return Shard(np.zeros(len(history), np.uint64), history, history, np.zeros(len(history)))


def scores_of(model, history):
    return model.source.on(torch.device("cpu")).scores(shard_of(history)).numpy()

"""Training epochs beside plain dense PyTorch, on the interactions that DISTFAIR_TRAINING_DATA names."""

import os

import numpy as np
import torch
from torch import nn

from distfair.models.accuracy import HeldOutUsers
from distfair.models.kinds import mult_vae
from distfair.models.matrices import binary
from tests.benchmarks.engine import timed
from tests.support.project import training_of

EPOCHS = 4


class Dense:
    """Mult-VAE as it is usually written, with the same batches and schedule."""

    def __init__(self, like, device):
        self.like, self.device, self.matrix, self.steps = like, device, binary(like.rows), 0
        items = like.rows.width
        halves = {"encoder": [(items, 600), (600, 400)], "decoder": [(200, 600), (600, items)]}
        self.model = nn.ModuleDict(
            {half: nn.ModuleList(nn.Linear(*size) for size in sizes) for half, sizes in halves.items()}
        ).to(device)
        for name, parameter in self.model.named_parameters():
            (nn.init.xavier_uniform_ if name.endswith("weight") else nn.init.zeros_)(parameter)
        self.optimiser = torch.optim.Adam(self.model.parameters(), 0.001)

    def epoch(self):
        encoder, decoder, order = (
            self.model.encoder,
            self.model.decoder,
            np.random.default_rng(self.steps).permutation(self.matrix.shape[0]),
        )
        for first in range(0, len(order), self.like.batch):
            chosen = torch.as_tensor(self.matrix[order[first : first + self.like.batch]].toarray(), device=self.device)
            inputs = nn.functional.dropout(nn.functional.normalize(chosen), 0.5)
            mu, log_variance = encoder[1](encoder[0](inputs).tanh()).chunk(2, 1)
            logits = decoder[1](decoder[0](mu + torch.randn_like(mu) * (log_variance / 2).exp()).tanh())
            divergence = (mu**2 + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
            loss = (
                -(logits.log_softmax(1) * chosen).sum(1).mean()
                + 0.2 * min(1, self.steps / self.like.kl_steps) * divergence
            )
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            self.steps += 1
        return loss.item()

    def arrays(self):
        return {name: value.cpu().numpy() for name, value in self.model.state_dict().items()}


def main(device):
    if not os.environ.get("DISTFAIR_TRAINING_DATA"):
        raise SystemExit("Set DISTFAIR_TRAINING_DATA to a table of interactions.")
    torch.manual_seed(0)
    data = training_of({"interactions": os.environ["DISTFAIR_TRAINING_DATA"]})
    test, ours = HeldOutUsers(data.test, device), mult_vae.Trainer(data.interactions, mult_vae.Options(), 0, device)
    for name, trainer in [("distfair", ours), ("dense", Dense(ours, device))]:
        seconds, _ = timed(trainer.epoch, repeats=EPOCHS)
        ndcg = test.accuracy(mult_vae.source(trainer.arrays(), len(data.items)))["ndcg_100"]
        print(f"{name}: {seconds:.2f} s an epoch; test NDCG@100 {ndcg:.4f} after {EPOCHS}", flush=True)

"""How much more popular a list's items are than those that the user chose before.

the list's popularity ÷ that of the history, − 1 (Abdollahpouri et al. 2019)
"""

import numpy as np
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.engine.tally import Tally
from distfair.engine.users import Users
from distfair.metrics import popularity

BETTER = "lower"
NEEDS = ("history",)
ON_REQUEST = True


def measure(tally: Tally, users: Users) -> Tensor:
    history, shares = users.shard.history, users.catalogue.catalogue.popularity
    chosen = np.zeros(len(history.columns)) if shares is None else shares[history.columns]
    usual = np.bincount(history.row_of_entry, chosen, len(users)) / history.sizes.clip(1)
    return tally.value(popularity.measure) / tensor(usual, users.device)[:, None] - 1

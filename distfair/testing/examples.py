"""The small, awkward users that the contracts are checked on."""

import numpy as np
import pyarrow as pa

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.engine.autoencoder import Autoencoder
from distfair.engine.inputs import Catalogue, Shard
from distfair.engine.providers import tolerance

USERS, ITEMS, PROVIDERS, LATENT = 11, 40, 6, 4


def example(items: int = ITEMS) -> tuple[Catalogue, Shard]:
    """User 0 has seen every item, 1 all but two, and 2 none. User 3 has equal scores, and user 4 no truth."""
    random = np.random.default_rng(0)
    seen = random.random((USERS, items)) < 0.25
    seen[0], seen[1], seen[2] = True, np.arange(items) >= 2, False
    wanted = ~seen & (random.random((USERS, items)) < 0.2)
    wanted[4] = False
    scores, ratings = random.normal(size=(USERS, items)), random.integers(1, 6, (USERS, items))
    scores[3] = 1

    owners = _rows(random.random((items, PROVIDERS)) < 0.25, np.ones((items, PROVIDERS)))
    catalogue = Catalogue(keys_of(list(map(str, range(items))), 0, "item"), owners, popularity=seen.mean(0))
    ids, history = list(map(str, range(USERS))), _rows(seen, ratings)
    tau, keys = tolerance(history, owners), keys_of(ids, 0, "user")
    return catalogue, Shard(keys, history, _rows(wanted, ratings), tau, _rows(~seen, scores), pa.array(ids))


def example_autoencoder() -> Autoencoder:
    """With random weights, for parts that need a latent space or the whole catalogue's scores."""
    random = np.random.default_rng(0)

    def layer(rows: int, columns: int, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        return random.normal(0, 0.5, (rows, columns)).astype(np.float32), np.zeros(outputs, np.float32)

    return Autoencoder([layer(ITEMS, 2 * LATENT, 2 * LATENT)], [layer(8, LATENT, 8), layer(ITEMS, 8, ITEMS)])


def _rows(present: np.ndarray, values: np.ndarray) -> CSR:
    rows, columns = present.nonzero()
    return CSR.from_pairs(rows, columns, values[present], (present.shape[0], present.shape[1]))

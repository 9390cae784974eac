"""Any function, object or torch module as a model."""

import copy
import pkgutil
import threading
import traceback
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl
import torch
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix, issparse
from torch import Tensor, nn

from distfair.components import signature_of
from distfair.compute.devices import tensor
from distfair.compute.sparse import CSR
from distfair.engine.inputs import Shard
from distfair.engine.sources import CatalogueScorer, Scorer, Traits, catalogue_traits
from distfair.errors import InputError
from distfair.job.model import InMemory
from distfair.models.given_arrays import read_ids
from distfair.models.matrices import binary

# Nothing is known of a callable's cost, so it is taken for a factor model of this width.
ASSUMED_WIDTH, ASSUMED_ITEMS = 256, 20_000

_calling = threading.RLock()  # Users' code need not be safe for threads.


class Recommender(Protocol):
    """What `model.callable` takes. It may have `items`, the ids of its columns, in place of `model.items`."""

    def __call__(self, users: list[str], history: Any, /) -> ArrayLike | Tensor:
        """Scores [users, items] for a batch of users. Higher is better, and −inf leaves an item out.

        `history` has a 1 for each item of a user's history. It is a SciPy CSR matrix [users, items], or for a torch
        module a sparse tensor on the module's device.
        """


def load(given: str | InMemory, items: str | InMemory | None) -> tuple["CallableSource", pl.Series | None]:
    recommender = given.value if isinstance(given, InMemory) else _imported(given)
    own = getattr(recommender, "items", None)
    items = items or (InMemory(own) if own is not None and not callable(own) else None)
    _require_two_arguments(recommender, str(given))
    if not items:
        return CallableSource(recommender, str(given), None), None
    # In the order of their ids, which breaks ties as it does for every other model.
    ids = read_ids(items, "model.items")
    columns = ids.arg_sort().to_numpy().astype(np.int64)
    return CallableSource(recommender, str(given), columns), ids.gather(columns)


def _require_two_arguments(recommender: Recommender, name: str) -> None:
    try:
        signature_of(recommender.forward if isinstance(recommender, nn.Module) else recommender).bind(0, 0)
    except ValueError:  # Compiled code need not tell its signature.
        return
    except TypeError:
        raise InputError(f"model.callable: {name} must take two arguments. Write it as f(users, history).") from None


def _imported(name: str) -> Recommender:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        remedy = "Install its package or put it on PYTHONPATH, on every worker too"
        raise InputError(f"model.callable: {name} cannot be imported ({error}). {remedy}.") from None
    if not callable(found) or isinstance(found, type):
        raise InputError(f"model.callable: {name} is no function or callable object. Name one, and not its class.")
    return found


@dataclass(frozen=True)
class CallableSource:
    recommender: Recommender
    name: str
    columns: np.ndarray | None  # its own column for each of its items; None if it takes the catalogue's

    @property
    def traits(self) -> Traits:
        tensors = self.recommender.parameters() if isinstance(self.recommender, nn.Module) else []
        items = ASSUMED_ITEMS if self.columns is None else len(self.columns)
        return catalogue_traits(items, ASSUMED_WIDTH * items, sum(each.nbytes for each in tensors))

    def on(self, device: torch.device) -> Scorer:
        recommender = self.recommender
        if isinstance(recommender, nn.Module):
            # The caller's module keeps its own device and mode.
            return _CallableScorer(self, copy.deepcopy(recommender).to(device).eval(), device)
        return _CallableScorer(self, recommender, device)


@dataclass(frozen=True)
class _CallableScorer(CatalogueScorer):
    source: CallableSource
    recommender: Recommender
    device: torch.device

    def item_scores(self, shard: Shard) -> Tensor:
        assert shard.ids is not None
        history, columns = shard.history, self.source.columns
        if columns is not None:
            history = history.first_columns(len(columns))
            history = CSR.from_pairs(history.row_of_entry, columns[history.columns], None, (len(history), len(columns)))
        # The scores are copied: the engine overwrites them, and the callable may keep its array or fill it again.
        with _calling, torch.no_grad():
            scores = self._checked(self._call(shard.ids.to_pylist(), self._matrix(history)), history)
            return scores.clone() if columns is None else scores.index_select(1, tensor(columns, self.device))

    def _call(self, users: list[str], history: csr_matrix | Tensor) -> Any:
        try:
            return self.recommender(users, history)
        except (MemoryError, torch.OutOfMemoryError):  # A smaller batch may do.
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"{self.source.name} raised {error!r:.300} at {frame.filename}:{frame.lineno}"
            raise InputError(f"model.callable: {problem}. It gets ids as text, and a sparse history.") from error

    def _checked(self, returned: Any, history: CSR) -> Tensor:
        scores = self._as_tensor(returned)
        if scores.shape != (len(history), history.width):
            raise InputError(
                f"model.callable: {self.source.name} returned shape {list(scores.shape)} for {len(history):,} users "
                f"and {history.width:,} items. Return a score for each, and name its columns in model.items."
            )
        if not bool(scores.amax() < torch.inf):
            raise InputError(f"model.callable: {self.source.name} returned NaN or +inf. Give -inf for no score.")
        return scores

    def _matrix(self, history: CSR) -> csr_matrix | Tensor:
        if not isinstance(self.recommender, nn.Module):
            return binary(history).copy()
        entries = tensor(np.stack([history.row_of_entry, history.columns]).astype(np.int64), self.device)
        ones, shape = torch.ones(entries.shape[1], device=self.device), (len(history), history.width)
        return torch.sparse_coo_tensor(entries, ones, shape, is_coalesced=True, check_invariants=False)

    def _as_tensor(self, scores: Any) -> Tensor:
        if isinstance(scores, Tensor):
            return scores.detach().to_dense().to(self.device, torch.float32).contiguous()
        try:
            array = np.asarray(scores.toarray() if issparse(scores) else scores, np.float32)
        except (ValueError, TypeError):
            found = type(scores).__name__
            raise InputError(f"model.callable: {self.source.name} returned a {found}. Return an array.") from None
        return tensor(array, self.device)

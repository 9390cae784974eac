"""Which candidates are in the truth, and what each is worth there."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.kernels import helper, kernel, tasks
from distfair.compute.sparse import CSR
from distfair.engine.candidates import Candidates
from distfair.engine.inputs import Gain


def gains(truth: CSR, gain: Gain) -> np.ndarray:
    """For each entry, as a share of its row's largest. NDCG is a ratio, and so 2^rating cannot overflow."""
    if gain == "binary":
        return np.ones_like(truth.values)
    ratings, highest = np.nan_to_num(truth.values.astype(np.float64), nan=1), np.zeros(len(truth))
    np.maximum.at(highest, truth.row_of_entry, ratings)
    highest = highest[truth.row_of_entry]
    if gain == "rating":
        return (ratings / highest).astype(np.float32)
    return (np.exp2(ratings - highest) * np.expm1(-np.log(2) * ratings) / np.expm1(-np.log(2) * highest)).astype("f")


def of_candidates(candidates: Candidates, truth: CSR, values: np.ndarray) -> Tensor:
    """[users, candidates]: the value of each one's entry in the truth, or 0."""
    found = torch.zeros_like(candidates.scores)
    entries = tuple(tensor(part, found.device) for part in (truth.starts, truth.columns, values))
    _find(candidates.items, candidates.count, entries, found)
    return found


@helper
def first_at_least(ascending: Any, value: int) -> int:
    """A binary search whose steps need no branch."""
    first, size = 0, len(ascending)
    while size > 1:
        half = size >> 1
        first += half * (ascending[np.uint64(first + half - 1)] < value)
        size -= half
    return first + (size == 1 and ascending[first] < value)


@kernel
def _find(items: Any, count: Any, entries: Any, found: Any) -> None:
    starts, columns, values = entries
    for user in tasks(len(items)):
        own, ascending = items[user, : count[user]], True
        for candidate in range(len(own) - 1):
            ascending &= own[candidate] < own[candidate + 1]
        wanted = columns[starts[user] : starts[user + 1]]
        if ascending and len(wanted) < len(own):
            for entry in range(len(wanted)):
                candidate = first_at_least(own, wanted[entry])
                if candidate < len(own) and own[candidate] == wanted[entry]:
                    found[user, candidate] = values[starts[user] + entry]
        else:
            for candidate in range(len(own)):
                entry = first_at_least(wanted, own[candidate])
                if entry < len(wanted) and wanted[entry] == own[candidate]:
                    found[user, candidate] = values[starts[user] + entry]

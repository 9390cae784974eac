"""Who owns each item, as bit sets, and how many providers a list covers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor, worker_count
from distfair.compute.kernels import add, bit_count, cpu_kernel, cpu_loop, helper, kernel, split, tasks
from distfair.compute.sparse import CSR
from distfair.engine.inputs import Catalogue


class Providers:
    """`bits` is (starts, words, masks): an item's entries say which bits of which 64-bit words are its providers."""

    def __init__(self, catalogue: Catalogue, device: torch.device) -> None:
        owners = catalogue.owners
        self.count, self.words = owners.width, owners.width // 64 + 1
        self.one_each = bool(owners.sizes.max(initial=0) <= 1)
        self.weights = tensor(np.zeros(0) if catalogue.weights is None else catalogue.weights, device)

        self.bits = tuple(tensor(part, device) for part in _as_bits(owners.starts, owners.columns))

    def empty_sets(self, workers: int) -> Tensor:
        return self.weights.new_zeros(workers, self.words, dtype=torch.int64)

    def count_in(self, lists: Tensor, items: Tensor, length: Tensor, totals: Tensor) -> None:
        """Add the distinct providers of each list [users, rounds, ≥ length] to its user's total."""
        if self.count:
            workers = worker_count(lists, lists.shape[0] * lists.shape[1], 8 * self.words)
            _count_distinct(lists, items, length, self.bits, self.empty_sets(workers), totals)

    def local_masks(self, items: Tensor) -> Tensor | None:
        """[users, candidates, 2]: each candidate's provider as one of 128 bits, numbered afresh for each user.

        Many lists are then quicker to count, however many providers there are. None where that does not fit.
        """
        if not self.count or not self.one_each or items.shape[1] > 128:
            return None
        masks = items.new_zeros(*items.shape, 2, dtype=torch.int64)
        _number_providers(items, self.bits, torch.empty_like(items), masks)
        return masks

    def count_in_lists(self, lists: Tensor, user: Tensor, items: Tensor, totals: Tensor) -> None:
        """The same for lists [lists, positions] of any users, with −1 in empty places."""
        if self.count:
            sets = self.empty_sets(worker_count(lists, len(lists), 8 * self.words))
            _count_distinct_in_lists(lists, user, items, self.bits, sets, totals)


@cpu_loop
def _as_bits(owner_starts: Any, owners: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every item gets an entry, even an empty one, so that the loops over entries are predictable."""
    starts, most = np.zeros(len(owner_starts), np.uint32), len(owners) + len(owner_starts)
    words, masks, entry = np.zeros(most, np.uint32), np.zeros(most, np.int64), 0
    for item in range(len(owner_starts) - 1):
        for place in range(owner_starts[item], owner_starts[item + 1]):
            word = owners[place] >> 6
            entry += place > owner_starts[item] and word != words[entry]
            words[entry] = word
            masks[entry] |= np.int64(1) << (owners[place] & 63)
        entry += 1
        starts[item + 1] = entry
    return starts, words[:entry], masks[:entry]


@helper
def cover(bits: Any, item: int, covered: Any) -> int:
    """Add the item's providers to the set; return how many were new."""
    starts, words, masks = bits
    if len(covered) == 1:
        mask, before = masks[np.uint32(item)], covered[0]
        covered[0] = before | mask
        return bit_count(mask & ~before)
    new, entry = 0, starts[item]
    while entry < starts[item + 1]:
        new += bit_count(masks[entry] & ~covered[words[entry]])
        covered[words[entry]] |= masks[entry]
        entry += np.uint32(1)
    return new


@helper
def forget(bits: Any, item: int, covered: Any) -> None:
    """Clear the words that the item touches. Doing so for all that were added empties the set."""
    starts, words, _ = bits
    for entry in range(starts[item], starts[item + 1]):
        covered[words[entry]] = 0


@helper
def _distinct(listed: Any, items: Any, bits: Any, covered: Any) -> float:
    distinct, word = 0, 0
    if len(covered) == 1:  # An item's one entry is its own number, and the set fits a register.
        for position in range(len(listed)):
            if listed[position] >= 0:
                word |= bits[2][np.uint32(items[np.uint32(listed[position])])]
        return np.float64(bit_count(word))
    starts, words, masks = bits
    if len(masks) == len(starts) - 1:  # Each item still has one entry, its own number.
        for position in range(len(listed)):
            if listed[position] >= 0:
                item = np.uint32(items[np.uint32(listed[position])])
                distinct += bit_count(masks[item] & ~covered[words[item]])
                covered[words[item]] |= masks[item]
        for position in range(len(listed)):
            covered[words[np.uint32(items[np.uint32(max(listed[position], 0))])]] = 0
        return np.float64(distinct)
    for position in range(len(listed)):
        if listed[position] >= 0:
            distinct += cover(bits, items[listed[position]], covered)
    for position in range(len(listed)):
        if listed[position] >= 0:
            forget(bits, items[listed[position]], covered)
    return np.float64(distinct)


@kernel
def _count_distinct(lists: Any, items: Any, length: Any, bits: Any, sets: Any, totals: Any) -> None:
    for worker in tasks(len(sets)):
        for task in range(worker, lists.shape[0] * lists.shape[1], len(sets)):
            user, turn = split(task, lists.shape[1])
            add(totals, user, _distinct(lists[user, turn, : length[user]], items[user], bits, sets[worker]))


@kernel
def _count_distinct_in_lists(lists: Any, user_of: Any, items: Any, bits: Any, sets: Any, totals: Any) -> None:
    for worker in tasks(len(sets)):
        for index in range(worker, len(lists), len(sets)):
            add(totals, user_of[index], _distinct(lists[index], items[user_of[index]], bits, sets[worker]))


@kernel
def _number_providers(items: Any, bits: Any, owners: Any, masks: Any) -> None:
    for user in tasks(len(items)):
        owner = owners[user]
        for candidate in range(len(owner)):
            item = items[user, candidate]
            owner[candidate] = 64 * bits[1][item] + bit_count(bits[2][item] - 1)
            if bits[2][item]:
                first = 0
                while owner[first] != owner[candidate]:
                    first += 1
                masks[user, candidate, first >> 6] = np.int64(1) << (first & 63)
            else:
                owner[candidate] = -1


@kernel
def count_by_masks(lists: Any, masks: Any, length: Any, totals: Any) -> None:
    """As `Providers.count_in`, from `local_masks`."""
    for task in tasks(lists.shape[0] * lists.shape[1]):
        user, turn = split(task, lists.shape[1])
        low, high = np.int64(0), np.int64(0)
        for position in range(length[user]):
            candidate = np.uint32(lists[user, turn, position])
            low, high = low | masks[user, candidate, 0], high | masks[user, candidate, 1]
        add(totals, user, np.float64(bit_count(low) + bit_count(high)))


def tolerance(history: CSR, owners: CSR) -> np.ndarray:
    """Liu and Burke's tau: the entropy, in nats, of the providers' shares of each user's ratings."""
    tau = torch.zeros(len(history), dtype=torch.float64)
    parts = history.starts, history.columns, history.values, owners.starts, owners.columns
    _entropy(tau, *(tensor(part, tau.device) for part in parts), tau.new_zeros(owners.width))
    return tau.numpy()


@cpu_kernel
def _entropy(tau: Any, starts: Any, items: Any, ratings: Any, owner_starts: Any, owners: Any, mass: Any) -> None:
    for user in range(len(tau)):
        total = 0.0
        for entry in range(starts[user], starts[user + 1]):
            rating = max(ratings[entry], 0)  # A share cannot be negative.
            for owner in owners[owner_starts[items[entry]] : owner_starts[items[entry] + 1]]:
                mass[owner] += rating
                total += rating
        for item in items[starts[user] : starts[user + 1]]:
            for owner in owners[owner_starts[item] : owner_starts[item + 1]]:
                if mass[owner] > 0:
                    tau[user] -= mass[owner] / total * np.log(mass[owner] / total)
                    mass[owner] = 0

"""The rule of `far` and `pfar` for one request: a bonus for providers that the list does not hold yet.

Lambda's meaning depends on the number of providers and of candidates. The export fixes both at the run's.
"""

import heapq
import math
from typing import Any

import numpy as np

from distfair.errors import InputError

DENSE_PROVIDERS = 64  # Up to this many, a table of items × providers is kept whole.


class BonusRule:
    def __init__(self, settings: dict[str, Any], items: dict[str, list]) -> None:
        self.k, self.candidates, self.strength = settings["k"], settings["candidates"], settings["lambda"]
        self.softmax, self.personal = settings["relevance"] == "softmax", settings["kind"] == "pfar"
        self.owners: list[list[int]] = [*items["providers"], []]
        count = len(settings["providers"])
        self.divisor = 1 if settings["weights"] else count
        self.weights = np.array([*(settings["weights"] or [1.0] * count), 0.0])  # The last is nobody's.
        if max(map(len, self.owners)) <= 1:
            self._pick = self._by_one_sort
            self.owner = np.array([owners[0] if owners else count for owners in self.owners])
        elif count <= DENSE_PROVIDERS:
            self._pick = self._by_table
            self.table = np.zeros((len(self.owners), count + 1), bool)
            for row, owners in zip(self.table, self.owners, strict=True):
                row[owners] = True
        else:
            self._pick = self._by_heap
            self.weight_list: list[float] = self.weights.tolist()
            self.full_bonus = np.array([self._bonus(owners, set()) for owners in self.owners])

    def choose(self, items: np.ndarray, scores: np.ndarray, history: Any) -> np.ndarray:
        """`items` are places in the catalogue, by falling score. Returns places among them."""
        items, relevance = items[: self.candidates], self._relevance(scores[: self.candidates])
        strength = (self.strength * self._tolerance(history) if self.personal else self.strength) / self.divisor
        return self._pick(items, relevance, strength)

    def _by_one_sort(self, items: np.ndarray, relevance: np.ndarray, strength: float) -> np.ndarray:
        """With one provider to an item, only each provider's best candidate can collect the bonus."""
        owner, rank, leader = self.owner[items], np.arange(len(items)), np.empty(len(self.weights), np.intp)
        leader[owner] = len(items)
        np.minimum.at(leader, owner, rank)
        values = relevance + strength * (self.weights[owner] * (leader[owner] == rank))
        return (-values).argsort(kind="stable")[: self.k]

    def _relevance(self, scores: np.ndarray) -> np.ndarray:
        """In float32, as the evaluator has it."""
        if self.softmax:
            mass = np.exp((scores - scores[0]).astype(np.float32))
        elif scores[0] > scores[-1]:
            mass = (scores - scores[-1]).astype(np.float32)
            mass /= mass[0]
        else:
            mass = np.ones(len(scores), np.float32)
        return (mass / np.add.reduce(mass)).astype(np.float64)

    def _by_heap(self, items: np.ndarray, relevance: np.ndarray, strength: float) -> np.ndarray:
        """Among many providers a pick lowers few other bonuses, so each is looked at again only when it leads."""
        losses = -(self.full_bonus[items] * strength + relevance)
        heap, picks = list(zip(losses.tolist(), range(len(items)), strict=True)), list[int]()
        heapq.heapify(heap)
        covered: set[int] = set()
        while heap and len(picks) < self.k:
            loss, rank = heapq.heappop(heap)
            owners = self.owners[items[rank]]
            now = (
                loss
                if covered.isdisjoint(owners)
                else -(self._bonus(owners, covered) * strength + relevance.item(rank))
            )
            if now > loss:
                heapq.heappush(heap, (now, rank))
            else:
                picks.append(rank)
                covered.update(owners)
        return np.array(picks)

    def _bonus(self, owners: list[int], covered: set[int]) -> float:
        total = 0.0
        for owner in owners:
            if owner not in covered:
                total += self.weight_list[owner]
        return total

    def _by_table(self, items: np.ndarray, relevance: np.ndarray, strength: float) -> np.ndarray:
        holds, uncovered = self.table[items], self.weights.copy()
        shares, lacks, picks, values = holds.astype(np.float64), ~holds, [], None
        for _ in range(min(self.k, len(items))):
            if values is None:
                bonus = shares.dot(uncovered)
                values = bonus * strength + relevance
            picks.append(pick := values.argmax())
            relevance[pick] = values[pick] = -np.inf
            if bonus[pick]:
                uncovered *= lacks[pick]
                values = None
        return np.array(picks)

    def _tolerance(self, history: tuple[np.ndarray, np.ndarray | None] | None) -> float:
        """The entropy of the providers' shares of the user's ratings."""
        if history is None:
            raise InputError(
                "rerank: pfar weighs its bonus by the user's history. Give `history`, even if it is empty."
            )
        items, ratings = history
        mass: dict[int, float] = {}
        for item, rating in zip(
            items.tolist(), [1.0] * len(items) if ratings is None else ratings.tolist(), strict=True
        ):
            for owner in self.owners[item] if rating > 0 else ():
                mass[owner] = mass.get(owner, 0.0) + rating
        total = sum(mass.values())
        return -sum(amount / total * math.log(amount / total) for amount in mass.values())

"""What an evaluation is given: the plan, the catalogue, and a shard of users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.components import Family
from distfair.compute.sparse import CSR, entries_of
from distfair.engine.plugins import NamedPart

Gain = Literal["binary", "rating", "exponential"]


@dataclass(frozen=True)
class Plan:
    cells: tuple[Cell, ...]
    metrics: tuple[str, ...]  # each with its cut-off, if it has one: `ndcg`, `ndcg@5`, `my_lab.novelty`
    k: int
    rounds: int
    candidates: int
    patience: float
    relevance: Literal["softmax", "minmax"]
    exposure: bool = True
    gain: Gain = "binary"
    given_lists: bool = False  # whether the one cell measures each shard's own lists
    automatic: tuple[str, ...] = ()  # the policies whose grid was `auto`
    # What each name stands for: a NamedPart, or an object. A name that is not here is loaded as it is.
    parts: Mapping[tuple[Family, str], Any] = field(default_factory=dict)
    # The version of each plug-in's code when the plan was made.
    versions: Mapping[tuple[Family, str], str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        assert self.cells[0] == BASELINE, "metrics compare with the first cell"

    def part(self, family: Family, name: str) -> Any:
        kind = self.parts.get((family, name))
        if kind is None:
            return components.load(family, name)
        return kind.load() if isinstance(kind, NamedPart) else kind

    def policies(self, family: Family) -> dict[str, Any]:
        """The noises or the re-rankers of its cells, by name."""
        names = dict.fromkeys(cell.noise if family == "noise" else cell.reranker for cell in self.cells)
        return {name: self.part(family, name) for name in names if name != "none"}

    @cached_property
    def metric_names(self) -> list[str]:
        """The columns."""
        return [components.short_name(name) for name in self.metrics]

    @cached_property
    def cutoffs(self) -> tuple[int, ...]:
        """Ascending, so the last is k."""
        return tuple(sorted({self.k, *(components.split_cutoff(name)[1] or self.k for name in self.metrics)}))

    def metric_facts(self) -> dict[str, tuple[str, str]]:
        """For each column, whether higher or lower is better, and what it means."""
        facts = {}
        for column, (name, cutoff) in zip(self.metric_names, map(components.split_cutoff, self.metrics), strict=True):
            metric = self.part("metrics", name)
            scope = f" Only the first {cutoff} places count." if cutoff else ""
            facts[column] = metric.BETTER, components.description(metric) + scope
        return facts

    def policy_facts(self) -> dict[str, dict[str, Any]]:
        policies = self.policies("noise") | self.policies("rerankers")
        return {name: components.facts_of_policy(part, self.rounds) for name, part in policies.items()}

    def unfitted(self) -> dict[str, Any]:
        """The re-rankers whose prices must be fitted on all users before they can make a list."""
        rerankers = self.policies("rerankers")
        return {name: part for name, part in rerankers.items() if components.declared(part, "PRICED")}

    def strengths(self, reranker: str) -> list[float]:
        return sorted({cell.strength or 0.0 for cell in self.cells if cell.reranker == reranker})

    def with_reranker(self, name: str, reranker: Any) -> "Plan":
        versions = {key: version for key, version in self.versions.items() if key != ("rerankers", name)}
        return replace(self, parts={**self.parts, ("rerankers", name): reranker}, versions=versions)

    def with_cells(self, cells: Sequence[Cell], **changes: Any) -> "Plan":
        """With the baseline and these alone."""
        return replace(self, cells=tuple(dict.fromkeys([BASELINE, *cells])), **changes)


@dataclass(frozen=True)
class Catalogue:
    keys: np.ndarray  # uint64 for each item, from its id
    owners: CSR  # items × providers
    weights: np.ndarray | None = None  # P(d), if not all equal
    popularity: np.ndarray | None = None  # each item's share of users, if there is any history

    def __len__(self) -> int:
        return len(self.keys)


@dataclass(frozen=True)
class GivenLists:
    """Lists that another system made. A user has any number of them, of any lengths, perhaps with empty places."""

    starts: np.ndarray  # int64 [users + 1], into the lists
    entry_starts: np.ndarray  # int64 [lists + 1], into the entries
    items: np.ndarray  # int32 [entries]
    positions: np.ndarray  # int32 [entries], from 0

    def __getitem__(self, users: slice | np.ndarray) -> "GivenLists":
        starts, lists = entries_of(self.starts, users)
        entry_starts, entries = entries_of(self.entry_starts, lists)
        return GivenLists(starts, entry_starts, self.items[entries], self.positions[entries])


@dataclass(frozen=True)
class Shard:
    keys: np.ndarray  # uint64 for each user, from the seed and their id
    history: CSR
    truth: CSR  # its values are ratings
    tau: np.ndarray
    scores: CSR | None = None  # where an outside model made them
    ids: Any = None  # an Arrow array of strings
    vectors: np.ndarray | None = None  # float32 [users, d]: embeddings, with NaN for a user who has none
    # float64 [users], where float32 cannot hold the scores: a true score is offset + unit · the stored one.
    offset: np.ndarray | None = None
    unit: np.ndarray | None = None
    ranked: bool = False  # whether each score is −rank, from 1. A gap in the ranks is then an empty place.
    lists: GivenLists | None = None  # every listed item is in `scores` too

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, users: slice | np.ndarray) -> "Shard":
        parts = {name: part for name, part in vars(self).items() if part is not None and name != "ranked"}
        if not isinstance(users, slice) and self.ids is not None:
            return replace(replace(self, ids=None)[users], ids=self.ids.take(users))
        return replace(self, **{name: part[users] for name, part in parts.items()})

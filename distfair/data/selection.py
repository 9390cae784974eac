"""Choose the users to evaluate from each bucket, and put their rows in the catalogue's columns."""

import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow.compute as pc

from distfair.compute.sparse import CSR
from distfair.data import pairs
from distfair.data.buckets import Bucket, BucketStage
from distfair.data.candidate_scores import Offender, ScoreReader
from distfair.data.prepared import PreparedTable
from distfair.data.served import ListReader, require_scored
from distfair.data.splitting import Dropped, Splitter
from distfair.data.store import Arrays, Block
from distfair.data.user_attributes import AttributeReader
from distfair.data.user_rows import UserRows
from distfair.data.vocabulary import KeyIndex
from distfair.data.workspace import Workspace
from distfair.engine.providers import tolerance
from distfair.errors import InputError
from distfair.splits.by_users import DROPPED, TEST, TRAINING

# The name under which users, and not rows, are counted.
PEOPLE = "held-out users"
UNKNOWN, LEFT_OUT = "of items unknown to the model (held out)", "of users who are not evaluated"
EXAMPLES = 5


@dataclass(frozen=True)
class Rules:
    """All that decides who is evaluated, and with what. Tables are named as in the bucket."""

    splitter: Splitter
    items: pl.Series  # the catalogue
    index: KeyIndex
    columns: np.ndarray | None  # in the catalogue, of the splitter's items; None if they are the same
    owners: CSR
    naming: tuple[str, ...]  # a user in any of these tables belongs to the population
    listing: tuple[str, ...]  # a user who is not in all of these has no list
    skips_unlisted: bool
    scores: ScoreReader | None = None
    lists: ListReader | None = None
    vectors: str | None = None
    attributes: AttributeReader | None = None

    @property
    def read_for_each_user(self) -> list[str]:
        """The tables, beyond history and truth, that the evaluated users' rows are taken from."""
        names = self.scores and self.scores.name, self.lists and "lists", self.vectors, self.attributes and "users"
        return [name for name in names if name]


@dataclass
class Selected:
    """Sums over buckets."""

    blocks: dict[int, Block] = field(default_factory=dict)
    users: dict[int, int] = field(default_factory=dict)  # of each bucket
    dropped: Dropped = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    shared: Counter[tuple[str, str]] = field(default_factory=Counter)  # users that two tables have in common
    by_history_size: Counter[int] = field(default_factory=Counter)
    by_value: Counter[tuple[str, str]] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)  # of any one user: scores, and places in a list
    padded: list[str] = field(default_factory=list)  # a few ids with leading zeros that another table lacks
    item_users: np.ndarray | int = 0  # in the training data, or else the history
    demand: np.ndarray | int = 0  # in the truth

    def add(self, other: "Selected") -> "Selected":
        for name in ("blocks", "users", "dropped", "totals", "shared", "by_history_size", "by_value"):
            getattr(self, name).update(getattr(other, name))
        self.most |= other.most
        self.padded = sorted({*self.padded, *other.padded})[:EXAMPLES]
        self.item_users, self.demand = self.item_users + other.item_users, self.demand + other.demand
        return self


class SelectUsers(BucketStage[Selected]):
    label = "Preparing users"
    combine = staticmethod(Selected.add)

    def __init__(self, tables: Mapping[str, PreparedTable], workspace: Workspace, rules: Rules) -> None:
        super().__init__(tables, workspace)
        self.rules, self.folder = rules, workspace.scratch and workspace.scratch / uuid.uuid4().hex
        self.labels = {name: table.label for name, table in tables.items()}
        self.most_users: dict[int, int] | None = None  # of each bucket, for a sample
        self.only_counts = False

    def writes(self) -> list[str] | None:
        return [self.folder.absolute] if self.folder else None

    def save(self, task: int, output: tuple[Arrays | None, Selected]) -> Selected:
        arrays, selected = output
        if arrays and len(arrays["key"]):
            selected.blocks[task] = Block.save(arrays, self.folder, f"{task:07}.arrays")
        return selected

    def compute(self, bucket: Bucket) -> tuple[Arrays | None, Selected]:
        found = Selected()
        history, truth, test = self._split(bucket, found)
        kept = self._choose(bucket, history, truth, test, found)
        found.users[bucket.number] = len(kept)
        if self.only_counts:
            return None, found
        if len(kept) < len(bucket):
            self._count_left_out(bucket, truth, test, kept, found)
            tables = {name: rows[kept] for name, rows in bucket.tables.items() if name in self.rules.read_for_each_user}
            bucket = Bucket(bucket.number, bucket.keys[kept], bucket.id_bytes[kept], tables)
            history, truth = history[kept], truth[kept]
        try:
            return self._arrays(bucket, history, truth, found), found
        except Offender as bad:
            user, item = bucket.ids[bad.user].as_py(), self.rules.items[bad.item]
            raise InputError(bad.problem.replace("{user}", repr(user)).replace("{item}", repr(item))) from None

    def _source_of(self, role: str) -> str:
        """The table that the history or the truth came from."""
        return role if self.rules.splitter.way == "given" else "interactions"

    def _split(self, bucket: Bucket, found: Selected) -> tuple[CSR, CSR, np.ndarray]:
        """History and truth in the catalogue's columns, and a mark on the users who may be evaluated."""
        rules = self.rules
        *parts, group = rules.splitter(bucket, found.dropped)
        named = np.any([bucket.tables[name].sizes > 0 for name in rules.naming], 0)
        if rules.splitter.way in ("time", "last"):  # A user may have scores and no interactions.
            group = np.where((group == DROPPED) & (bucket.tables["interactions"].sizes == 0), TEST, group)
        test = named & (group == TEST)
        for at, role in enumerate(("history", "truth")):
            if rules.columns is not None:
                before, parts[at] = parts[at], pairs.renumbered(parts[at], rules.columns, len(rules.items))
                lost = (before.sizes - parts[at].sizes)[test].sum()
                found.dropped[self._source_of(role), UNKNOWN] += int(lost)
        history, truth = parts
        repeats = pairs.also_in(UserRows.of_matrix(truth), history)
        found.dropped[self._source_of("truth"), "repeating the history"] += int(repeats.sum())

        learnt = (group == (TRAINING if rules.splitter.way == "users" else TEST)) & (history.sizes > 0)
        found.totals["training users"] = int(learnt.sum())
        found.item_users = np.bincount(history.columns[np.repeat(learnt, history.sizes)], minlength=history.width)
        return history, truth.keep(~repeats) if repeats.any() else truth, test

    def _choose(self, bucket: Bucket, history: CSR, truth: CSR, test: np.ndarray, found: Selected) -> np.ndarray:
        rules, kept = self.rules, test.copy()
        present = {name: rows.sizes > 0 for name, rows in bucket.tables.items()}
        self._count_shared(bucket, present | ({"interactions": test} if rules.splitter.way == "users" else {}), found)

        def drop(marks: np.ndarray, reason: str) -> None:
            found.dropped[PEOPLE, reason] += int((kept & marks).sum())
            kept[marks] = False

        found.totals[PEOPLE] = int(test.sum())
        if rules.splitter.way == "users":
            drop(history.sizes == 0, "with no history")
        if rules.listing:
            listed, has_truth = [present[name] for name in rules.listing], truth.sizes > 0
            drop(~np.any(listed, 0) & ~has_truth, f"with neither {'a list' if rules.lists else 'scores'} nor truth")
            unlisted = has_truth & ~np.all(listed, 0)
            found.totals.update({"with truth": int((kept & has_truth).sum()), "unlisted": int((kept & unlisted).sum())})
            if rules.skips_unlisted:
                drop(unlisted, "with truth but no list")
        if self.most_users is not None:
            drop(np.cumsum(kept) > self.most_users[bucket.number], "outside the sample")
        return np.flatnonzero(kept)

    def _count_shared(self, bucket: Bucket, present: dict[str, np.ndarray], found: Selected) -> None:
        found.shared.update({(a, b): int((present[a] & present[b]).sum()) for a in present for b in present})
        if not (everywhere := np.all(list(present.values()), 0)).all():
            ids = bucket.ids.filter(~everywhere)
            found.padded = ids.filter(pc.match_substring_regex(ids, r"^0+\d+$"))[:EXAMPLES].to_pylist()

    def _count_left_out(self, bucket: Bucket, truth: CSR, test: np.ndarray, kept: np.ndarray, found: Selected) -> None:
        others = np.ones(len(bucket), bool)
        others[kept] = False
        found.dropped[self._source_of("truth"), LEFT_OUT] += int(truth.sizes[others & test].sum())
        for name in self.rules.read_for_each_user:
            found.dropped[name, LEFT_OUT] += int(bucket.tables[name].sizes[others].sum())

    def _arrays(self, bucket: Bucket, history: CSR, truth: CSR, found: Selected) -> Arrays:
        rules = self.rules
        arrays: Arrays = {
            "key": bucket.keys,
            "id": bucket.id_bytes,
            "tau": tolerance(history, rules.owners) if rules.owners.width else np.zeros(len(bucket)),
            "sizes": np.stack([history.sizes, truth.sizes], 1),
            "attributes": np.zeros((len(bucket), 0), np.int16),
            "history": UserRows.of_matrix(history),
            "truth": UserRows.of_matrix(truth),
        }
        if rules.attributes:
            arrays["attributes"] = rules.attributes(bucket.tables["users"], found.dropped)
            found.by_value.update(rules.attributes.counts(arrays["attributes"]))
        has_list = self._add_model_rows(arrays, bucket, history, found)
        found.totals.update(history=len(history.columns), truth=len(truth.columns), listed=int(has_list.sum()))
        sizes, users = np.unique(history.sizes, return_counts=True)
        found.by_history_size.update(dict(zip(sizes.tolist(), users.tolist(), strict=True)))
        found.demand = np.bincount(truth.columns, minlength=truth.width)
        return arrays

    def _add_model_rows(self, arrays: Arrays, bucket: Bucket, history: CSR, found: Selected) -> np.ndarray:
        """Scores, lists or vectors. Returns a mark on the users whom the model has something for."""
        rules, has_list = self.rules, history.sizes > 0
        if rules.scores:
            scores = rules.scores(bucket.tables[rules.scores.name], rules.index, history, found.dropped)
            arrays["scores"], has_list = UserRows.of_matrix(scores.matrix), scores.matrix.sizes > 0
            if scores.offset is not None:
                arrays |= {"offset": scores.offset, "unit": scores.unit}
                found.totals["rescaled"] += int(((scores.offset != 0) | (scores.unit != 1)).sum())
            found.totals["against ranks"] += scores.against_ranks
        if rules.lists:
            served = rules.lists(bucket.tables["lists"], rules.index, found.dropped)
            arrays["lists"], has_list = served.rows, served.rows.sizes > 0
            if rules.scores:
                require_scored(served, scores.matrix, rules.scores.label)
            else:
                arrays["scores"] = served.items.with_columns(value=np.zeros(served.items.starts[-1], np.float32))
            found.totals.update({"lists": int(served.rows.columns["opens"].sum()), "gaps": served.lists_with_gaps})
            found.most["places"] = int(served.rows.columns["position"].max(initial=-1)) + 1
        if rules.vectors:
            rows = bucket.tables[rules.vectors]
            if (twice := np.repeat(rows.sizes > 1, rows.sizes)).any():
                raise Offender(f"{self.labels[rules.vectors]}: user {{user}} has several rows. Keep one.", rows, twice)
            has_list, vectors = rows.sizes > 0, rows.columns["vector"]
            arrays["vectors"] = np.full((len(bucket), vectors.shape[1]), np.nan, np.float32)
            arrays["vectors"][has_list] = vectors
        if "scores" in arrays:
            found.most["scores"] = int(arrays["scores"].sizes.max(initial=0))
        return has_list

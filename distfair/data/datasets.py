"""A dataset: the users, truth and catalogue that one model is evaluated on."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from distfair.data import overlap
from distfair.data.candidate_scores import ScoreReader
from distfair.data.describing import describe
from distfair.data.facts import DataFacts
from distfair.data.inputs import Inputs, scores_of, vectors_of
from distfair.data.ownership import Ownership
from distfair.data.prepared import PreparedTable
from distfair.data.selection import Rules, Selected, SelectUsers
from distfair.data.served import ListReader
from distfair.data.shards import Shards
from distfair.data.splitting import Splitter
from distfair.data.user_attributes import AttributeReader
from distfair.data.vocabulary import KeyIndex, union
from distfair.engine.inputs import Catalogue
from distfair.errors import InputError
from distfair.reading.counts import RowCounts
from distfair.storage.digests import digest

# The keys of `data` that decide which rows are evaluated, given the tables.
SETTINGS = {"split", "min_rating", "min_user_items", "min_item_users", "heldout_users", "truth_share", "unlisted"}


@dataclass(frozen=True)
class Dataset:
    shards: Shards
    items: pl.Series
    catalogue: Catalogue
    ownership: Ownership
    demand: np.ndarray  # the truth's rows for each item
    users_by_history_size: np.ndarray
    users_by_value: dict[str, dict[str, int]]  # of each attribute
    most_candidates: int  # that any user can have
    longest_list: int  # of those given
    rescaled: bool  # whether some user's scores are beyond float32
    id_types: dict[str, pl.DataType]  # of user and item, in the caller's frames
    spellings: dict[str, dict[str, str]]  # of the user and item ids that the input has in another Unicode form
    facts: DataFacts
    settings: dict[str, Any]

    @cached_property
    def digest(self) -> str:
        """Of its content. No order of rows, and no way of saving them, changes it."""
        return digest(self.facts.digests, self.settings, self.shards.attributes, self.catalogue.keys, self.ownership)


def dataset_for(inputs: Inputs, name: str, sample: int | None = None, reserved: Collection[str] = ()) -> Dataset:
    """For the model of that name. Only a `sample` of users is evaluated, and no attribute takes a `reserved` name."""
    own_items = inputs.training_items if inputs.models[name].trained else inputs.models[name].items
    items, notes = _catalogue(inputs, own_items), list(overlap.check_items(inputs, name, own_items))
    index = KeyIndex.of_items(items, inputs.seed)
    ownership, provider_counts = _ownership(inputs, items, index)
    rules = _rules(inputs, name, items, index, ownership, reserved)
    found = _select(inputs, name, rules, sample)
    own_tables = [each for each in ("lists", scores_of(name), vectors_of(name)) if each in inputs.tables]
    notes += overlap.check_users(inputs, own_tables[:1], found)
    _require_users(inputs, rules, found)

    facts = describe(inputs, rules, found, provider_counts, notes)
    facts.catalogue, facts.providers = len(items), len(ownership.names)
    popularity = np.divide(found.item_users, max(found.totals["training users"], 1)).astype(np.float32)
    values = rules.attributes.values if rules.attributes else {}
    ranked = rules.scores is not None and "score" not in inputs.tables[rules.scores.name].table.columns
    leading, users = inputs.tables[[*own_tables, *inputs.tables][0]], inputs.data.users
    return Dataset(
        shards=Shards([block for _, block in sorted(found.blocks.items())], len(items), values, ranked),
        items=items,
        catalogue=Catalogue(index.keys, ownership.owners, ownership.weights, popularity),
        ownership=ownership,
        demand=np.asarray(found.demand),
        users_by_history_size=np.bincount([*found.by_history_size], [*found.by_history_size.values()]).astype(np.int64),
        users_by_value={each: {value: found.by_value[each, value] for value in values[each]} for each in values},
        most_candidates=found.most["scores"] or len(items),
        longest_list=found.most["places"],
        rescaled=found.totals["rescaled"] > 0,
        id_types=leading.table.id_types if leading.table.in_memory else {},
        spellings=_spellings(leading),
        facts=facts,
        settings=inputs.data.model_dump(include=SETTINGS) | {"sample": sample, "min_size": users and users.min_size},
    )


def _ownership(inputs: Inputs, items: pl.Series, index: KeyIndex) -> tuple[Ownership, RowCounts | None]:
    if inputs.providers:
        return inputs.providers.ownership(index, all_providers=inputs.call.lists_only)
    count = inputs.data.providers and inputs.data.providers.random
    return Ownership.at_random(items, count, inputs.seed) if count else Ownership.of_nobody(len(items)), None


def _spellings(table: PreparedTable) -> dict[str, dict[str, str]]:
    if table.contents.spellings is None:
        return {}
    by_field = table.contents.spellings.sort(pl.all()).partition_by("field", as_dict=True, include_key=False)
    return {field: dict(rows.rows()) for (field,), rows in by_field.items()}


def _catalogue(inputs: Inputs, own: pl.Series | None) -> pl.Series:
    """The model's own items come first, in its order."""
    if (given := inputs.call.catalogue) is not None:
        listed = union(table.contents.items for role, table in inputs.tables.items() if role in ("lists", "scores"))
        if len(outside := listed.filter(~listed.is_in(given.implode()))):
            raise InputError(f"items: lacks {outside[0]!r}, which the lists or scores name. Add it.")
        return given
    if own is None:
        return inputs.all_items
    if inputs.data.way == "users" and len(inputs.models) == 1:
        return own
    return pl.concat([own.alias("id"), inputs.all_items.filter(~inputs.all_items.is_in(own.implode()))])


def _rules(
    inputs: Inputs, name: str, items: pl.Series, index: KeyIndex, ownership: Ownership, reserved: Collection[str]
) -> Rules:
    tables, data, call = inputs.tables, inputs.data, inputs.call
    splitter, columns = inputs.splitter or Splitter("given", inputs.seed, index), None
    if inputs.splitter and not np.array_equal(splitter.items.keys, index.keys):
        columns = index.find(splitter.items.keys)
    scored = tuple(filter(tables.__contains__, map(scores_of, inputs.models)))
    naming = tuple(each for each in ("interactions", "history", "truth", "lists", *scored) if each in tables)
    own_scores, own_vectors = scores_of(name), vectors_of(name)
    return Rules(
        splitter,
        items,
        index,
        columns,
        ownership.owners,
        naming or tuple(map(vectors_of, inputs.models)),
        ("lists",) if "lists" in tables else scored,
        data.unlisted == "skip",
        ScoreReader.of(own_scores, tables[own_scores], call.drops_history) if own_scores in tables else None,
        ListReader.of(tables["lists"], call.lists_role == "served") if "lists" in tables else None,
        own_vectors if own_vectors in tables else None,
        AttributeReader.of(tables["users"], data.users.segments, reserved) if data.users else None,
    )


def _select(inputs: Inputs, name: str, rules: Rules, sample: int | None) -> Selected:
    others = {table(other) for other in inputs.models if other != name for table in (scores_of, vectors_of)}
    tables = {role: table.users_only() if role in others else table for role, table in inputs.tables.items()}
    stage = SelectUsers(tables, inputs.workspace, rules)
    if sample is not None:  # Buckets are in the users' random order, so the sample is the first so many.
        counting = SelectUsers(tables, inputs.workspace, rules)
        counting.only_counts, stage.most_users = True, {}
        for bucket, users in sorted(counting.total(inputs.workspace).users.items()):
            stage.most_users[bucket], sample = min(users, sample), max(sample - users, 0)
    return stage.total(inputs.workspace)


def _require_users(inputs: Inputs, rules: Rules, found: Selected) -> None:
    if not found.blocks:
        label = inputs.tables[rules.naming[0]].label
        raise InputError(f"{label}: no user is left to evaluate. Check the ids against the model's.")
    if rules.scores and not found.totals["listed"]:
        raise InputError(f"{rules.scores.label}: no row is left, but masks and users' own history. Score unseen items.")
    unlisted, with_truth = found.totals["unlisted"], found.totals["with truth"]
    if 2 * unlisted > with_truth and inputs.data.unlisted is None and inputs.data.way in ("given", "users"):
        setting = 'unlisted="{}"' if inputs.call.arguments else "data.unlisted to {}"
        label = inputs.tables[min(rules.listing, key=lambda name: found.shared[name, name])].label
        raise InputError(
            f"{label}: has nothing for {unlisted:,} of the {with_truth:,} users with truth. If it is a sample of users,"
            f" set {setting.format('skip')}. If they were really left without a list, set {setting.format('miss')}."
        )

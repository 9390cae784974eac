"""A dataset: the users, truth and catalogue that one model is evaluated on."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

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
from distfair.data.vocabulary import KeyIndex
from distfair.engine.inputs import Catalogue
from distfair.errors import InputError
from distfair.storage.digests import digest

# With fewer users, the items of their histories may rightly all lie outside their scores.
USERS_TO_EXPECT_OVERLAP = 50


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
    digest: str


def dataset_for(inputs: Inputs, name: str, sample: int | None = None, reserved: Collection[str] = ()) -> Dataset:
    """For the model of that name. Only a `sample` of users is evaluated, and no attribute takes a `reserved` name."""
    items = _catalogue(inputs, name)
    index, notes = KeyIndex.of_items(items, inputs.seed), list(_check_items(inputs, name))
    source, provider_counts = inputs.data.providers, None
    if inputs.providers:
        ownership, provider_counts = inputs.providers.ownership(index, inputs.seed)
    elif source and source.random:
        ownership = Ownership.at_random(items, source.random, inputs.seed)
    else:
        ownership = Ownership.of_nobody(len(items))

    rules = _rules(inputs, name, items, index, ownership, reserved)
    found = _select(inputs, name, rules, sample)
    _check_users(inputs, rules, found)
    notes += overlap.padded_users_note(found.padded, list(inputs.tables.values()), inputs.seed)
    facts = describe(inputs, rules, found, provider_counts, notes)
    facts.catalogue, facts.providers = len(items), len(ownership.names)

    popularity = (found.item_users / max(found.totals["training users"], 1)).astype(np.float32)  # type: ignore[union-attr]
    values = rules.attributes.values if rules.attributes else {}
    ranked = rules.scores is not None and "score" not in inputs.tables[rules.scores.name].table.columns
    settings = inputs.data.model_dump(
        exclude={"interactions", "history", "truth", "served", "providers", "users", "columns"}
    )
    leading = next(inputs.tables[role] for role in ("lists", scores_of(name), *inputs.tables) if role in inputs.tables)
    pooling = inputs.data.users and inputs.data.users.min_size
    return Dataset(
        Shards([block for _, block in sorted(found.blocks.items())], len(items), values, ranked),
        items,
        Catalogue(index.keys, ownership.owners, ownership.weights, popularity),
        ownership,
        np.asarray(found.demand),
        np.bincount(list(found.by_history_size), list(found.by_history_size.values())).astype(np.int64),
        {
            each: {value: count for (of, value), count in sorted(found.by_value.items()) if of == each}
            for each in values
        },
        found.most["scores"] or len(items),
        found.most["places"],
        found.totals["rescaled"] > 0,
        leading.table.id_types if leading.table.in_memory else {},
        _spellings(leading),
        facts,
        digest(facts.digests, settings, pooling, sample, list(values), index.keys, ownership),
    )


def _spellings(table: PreparedTable) -> dict[str, dict[str, str]]:
    if table.contents.spellings is None:
        return {}
    by_field = table.contents.spellings.sort(pl.all()).partition_by("field", as_dict=True, include_key=False)
    return {field: dict(rows.rows()) for (field,), rows in by_field.items()}


def _own_items(inputs: Inputs, name: str) -> pl.Series | None:
    model = inputs.models[name]
    return inputs.training_items if model.trained else model.items


def _catalogue(inputs: Inputs, name: str) -> pl.Series:
    """The model's own items come first, in its order."""
    own = _own_items(inputs, name)
    if inputs.call.catalogue is not None:
        return inputs.call.catalogue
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
        "of items unknown to the model (held out)",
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


def _check_items(inputs: Inputs, name: str) -> Iterator[str]:
    """Yields notes on ids that nearly match."""
    tables, model, providers = inputs.tables, inputs.models[name], inputs.providers
    listed = tables.get("lists") or tables.get(scores_of(name))
    offered, label = (listed.contents.items, listed.label) if listed else (_own_items(inputs, name), model.label)
    if offered is None:
        offered, label = _chosen_items(inputs)
    if inputs.call.catalogue is not None:
        for table in filter(None, (listed, tables.get(scores_of(name)))):
            if len(
                outside := table.contents.items.filter(~table.contents.items.is_in(inputs.call.catalogue.implode()))
            ):
                raise InputError(f"items: lacks {outside[0]!r}, which is recommended. Add it.")
    if providers:
        yield from overlap.require_shared_items(providers.items, providers.label, offered, label)
    # Top-N rows rightly leave the history out, so where there is truth, that alone must meet them.
    roles = ["interactions", "truth"] + (["history"] if not listed or "truth" not in tables else [])
    for table in (tables[role] for role in roles if role in tables):
        few = listed and sum(block.users for block in listed.blocks) < USERS_TO_EXPECT_OVERLAP
        # The providers' items have met the model's, so a table that meets those is on the same ids.
        bridged = providers and table.contents.items.is_in(providers.items.implode()).all()
        if not bridged and not (few and table is tables.get("history")):
            yield from overlap.require_shared_items(table.contents.items, table.label, offered, label)


def _chosen_items(inputs: Inputs) -> tuple[pl.Series, str]:
    table = next(inputs.tables[role] for role in ("interactions", "history", "truth") if role in inputs.tables)
    return table.contents.items, table.label


def _check_users(inputs: Inputs, rules: Rules, found: Selected) -> None:
    tables = inputs.tables
    chosen = [role for role in ("interactions", "history", "truth") if role in tables]
    own = [name for name in ("lists" if rules.lists else rules.scores and rules.scores.name, rules.vectors) if name]
    wanted = [("truth", "history"), *((role, name) for role in chosen for name in own), ("users", (own + chosen)[0])]
    for ours, theirs in (pair for pair in wanted if {*pair} <= tables.keys()):
        sizes = found.shared[ours, ours], found.shared[theirs, theirs]
        labels = tables[ours].label, tables[theirs].label
        examples = tables[ours].some_users, tables[theirs].some_users
        overlap.require_overlap(
            "user", found.shared[ours, theirs], sizes, labels, lambda: [each() for each in examples]
        )  # noqa: B023
    label = tables[(chosen + own)[0]].label
    if not found.blocks:
        raise InputError(f"{label}: no user is left to evaluate. Check the ids against the model's.")
    if rules.scores and not found.totals["listed"]:
        raise InputError(f"{rules.scores.label}: no row is left, but masks and users' own history. Score unseen items.")
    unlisted, with_truth = found.totals["unlisted"], found.totals["with truth"]
    if 2 * unlisted > with_truth and inputs.data.unlisted is None and inputs.data.way in ("given", "users"):
        miss, skip = (
            f'unlisted="{word}"' if inputs.call.arguments else f"data.unlisted to {word}" for word in ("miss", "skip")
        )
        raise InputError(
            f"{tables[own[0] if own else rules.listing[0]].label}: has nothing for {unlisted:,} of the {with_truth:,} users"
            f" with truth. If it is a sample of users, set {skip}. If they were really left without a list, set {miss}."
        )

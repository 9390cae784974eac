"""Tables that should name the same things, and do not. A mismatch would otherwise show as metrics of 0."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from distfair.compute.hashing import keys_of
from distfair.data.inputs import Inputs, scores_of
from distfair.data.pieces import CHOSEN
from distfair.data.prepared import PreparedTable
from distfair.data.selection import Selected
from distfair.data.vocabulary import KeyIndex
from distfair.errors import InputError

# Below this share of the smaller side, two sets of ids are taken to be of different things.
LEAST_OVERLAP = 0.05
# With fewer users, the items of their histories may rightly all lie outside their scores.
USERS_TO_EXPECT_OVERLAP = 50


class _Items(NamedTuple):
    label: str
    ids: pl.Series
    lookup: KeyIndex

    def among(self, other: "_Items") -> np.ndarray:
        return other.lookup.find(self.lookup.keys) >= 0


def _too_few(shared: int, ours: int, theirs: int) -> bool:
    return shared < max(1, LEAST_OVERLAP * min(ours, theirs))


def _mismatch(what: str, shared: int, size: int, labels: tuple[str, str], *ids: pl.Series) -> InputError:
    ours, theirs = (", ".join(map(repr, each.head(3))) for each in ids)
    return InputError(
        f"{labels[0]}: only {shared:,} of its {size:,} {what} ids are in {labels[1]}. It has {ours};"
        f" the other has {theirs}. Use the same ids in both, or name the right column."
    )


def check_items(inputs: Inputs, model: str, own_items: pl.Series | None) -> Iterator[str]:
    """Every table's items against those that the model offers. Yields notes on ids that nearly match."""
    tables, seed = inputs.tables, inputs.seed

    def items_of(table: PreparedTable) -> _Items:
        return _Items(table.label, table.contents.items, KeyIndex.of_items(table.contents.items, seed))

    listed = tables.get("lists") or tables.get(scores_of(model))
    if own_items is None:
        offered = items_of(listed or next(tables[role] for role in CHOSEN if role in tables))
    else:
        offered = _Items(inputs.models[model].label, own_items, KeyIndex.of_items(own_items, seed))
    owned = inputs.providers and _Items(inputs.providers.label, inputs.providers.items, inputs.providers.index)
    if owned:
        yield from _check_shared(owned, offered)
    # Top-N rows rightly leave the history out, so it need not meet them where the truth can.
    few_users = listed and sum(block.users for block in listed.blocks) < USERS_TO_EXPECT_OVERLAP
    catalogue = inputs.call.catalogue
    for role in ("interactions", "truth") if listed and ("truth" in tables or few_users) else CHOSEN:
        if role not in tables:
            continue
        chosen = items_of(tables[role])
        # The providers' items and the catalogue have met the model's, so a table within either is on the same ids.
        if owned and chosen.among(owned).all():
            continue
        if catalogue is not None and chosen.ids.is_in(catalogue.implode()).all():
            continue
        if few_users and "lists" in tables and _may_all_miss(chosen.ids, offered.ids):
            yield f"No item of {chosen.label} is in {offered.label}. If some should be, their ids differ."
        else:
            yield from _check_shared(chosen, offered)


def _may_all_miss(ours: pl.Series, theirs: pl.Series) -> bool:
    """Whether ids of one form share nothing, not even but for letter case or leading zeros."""

    def bare(ids: pl.Series) -> set[str]:
        return set(ids.str.to_lowercase().str.strip_chars_start("0"))

    def forms(ids: pl.Series) -> set[str]:
        return set(ids.str.replace(r"^\D*$", "").str.replace_all(r"\d+", "0"))

    return bare(ours).isdisjoint(bare(theirs)) and not forms(ours).isdisjoint(forms(theirs))


def _check_shared(ours: _Items, theirs: _Items) -> Iterator[str]:
    smaller, larger = sorted([ours, theirs], key=lambda side: len(side.ids))
    shared = int(smaller.among(larger).sum())
    if _too_few(shared, len(ours.ids), len(theirs.ids)):
        raise _mismatch("item", shared, len(ours.ids), (ours.label, theirs.label), ours.ids, theirs.ids)
    if shared == len(smaller.ids):
        return
    alike = _by_bare_number(ours, theirs).join(_by_bare_number(theirs, ours), on="bare").sort(pl.all())
    if len(alike):
        example, _, other = alike.row(0)
        yield (
            f"{alike['id'].n_unique():,} of the item ids in {ours.label} would match {theirs.label} but for leading"
            f" zeros, as {example!r} and {other!r}. They count as different items. If a spreadsheet removed the zeros,"
            " export that table again as text."
        )


def _by_bare_number(side: _Items, other: _Items) -> pl.DataFrame:
    """The ids of digits alone that the other side lacks."""
    ids = side.ids.alias("id").filter(~side.among(other))
    return ids.filter(ids.str.contains(r"^\d+$")).to_frame().with_columns(bare=pl.col("id").str.strip_chars_start("0"))


def check_users(inputs: Inputs, own: list[str], found: Selected) -> Iterator[str]:
    """`own` names the model's tables. Notes leave the run folder, so they name no user."""
    tables = inputs.tables
    chosen = [role for role in CHOSEN if role in tables]
    for pair in [
        ("truth", "history"),
        *((role, name) for role in chosen for name in own),
        ("users", (own + chosen)[0]),
    ]:
        sizes = [found.shared[name, name] for name in pair]
        if {*pair} <= tables.keys() and _too_few(found.shared[pair], *sizes):
            ours, theirs = (tables[name] for name in pair)
            examples = ours.some_users(), theirs.some_users()
            raise _mismatch("user", found.shared[pair], sizes[0], (ours.label, theirs.label), *examples)
    for padded in found.padded:
        key, bare = keys_of([padded, padded.lstrip("0") or "0"], inputs.seed, "draws").tolist()
        for table in (table for table in tables.values() if table.has_user(bare) and not table.has_user(key)):
            yield (
                f"Some user ids in {table.label} would match another table's but for leading zeros. They count as"
                " different users. If a spreadsheet removed the zeros, export that table again as text."
            )

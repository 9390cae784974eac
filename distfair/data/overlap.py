"""Tables that should name the same things, and do not. A mismatch would otherwise show as metrics of 0."""

from collections.abc import Callable

import polars as pl

from distfair.compute.hashing import keys_of
from distfair.data.prepared import PreparedTable
from distfair.errors import InputError

# Below this share of the smaller side, two sets of ids are taken to be of different things.
LEAST_OVERLAP = 0.05


def require_overlap(
    what: str, shared: int, sizes: tuple[int, int], labels: tuple[str, str], ids: Callable[[], tuple[pl.Series, ...]]
) -> None:
    if shared < max(1, LEAST_OVERLAP * min(sizes)):
        ours, theirs = (", ".join(map(repr, each.head(3))) for each in ids())
        raise InputError(
            f"{labels[0]}: only {shared:,} of its {sizes[0]:,} {what} ids are in {labels[1]}. It has {ours};"
            f" the other has {theirs}. Use the same ids in both, or name the right column."
        )


def require_shared_items(ours: pl.Series, our_label: str, theirs: pl.Series, their_label: str) -> list[str]:
    """Returns a note if ids fail to match only for their leading zeros."""
    known = ours.is_in(theirs.implode())
    require_overlap(
        "item", int(known.sum()), (len(ours), len(theirs)), (our_label, their_label), lambda: (ours, theirs)
    )
    if known.all():
        return []
    sides = [
        ids.filter(ids.str.contains(r"^\d+$"))
        .alias(name)
        .to_frame()
        .with_columns(bare=pl.col(name).str.strip_chars_start("0"))
        for name, ids in (("ours", ours.filter(~known)), ("theirs", theirs))
    ]
    alike = sides[0].join(sides[1], on="bare").sort("ours", "theirs")
    if alike.is_empty():
        return []
    count, example = alike["ours"].n_unique(), f"{alike['ours'][0]!r} and {alike['theirs'][0]!r}"
    return [
        f"{count:,} of the item ids in {our_label} would match {their_label} but for leading zeros, as {example}."
        " They count as different items. If a spreadsheet removed the zeros, export that table again as text."
    ]


def padded_users_note(padded: list[str], tables: list[PreparedTable], seed: int) -> list[str]:
    """`padded` are ids with leading zeros that some table lacks. Notes leave the run folder, so this one names none."""
    keys = keys_of([*padded, *(text.lstrip("0") or "0" for text in padded)], seed, "draws").tolist() if padded else []
    for key, bare in zip(keys[: len(padded)], keys[len(padded) :], strict=True):
        for table in tables:
            if table.has_user(bare) and not table.has_user(key):
                return [
                    f"Some user ids in {table.label} would match another table's but for leading zeros. They count as"
                    " different users. If a spreadsheet removed the zeros, export that table again as text."
                ]
    return []

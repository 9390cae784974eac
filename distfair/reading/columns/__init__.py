"""Which column holds what. Names decide, and the first rows settle what names leave open."""

import numpy as np

from distfair.errors import InputError
from distfair.reading import arrays, numbers, times
from distfair.reading.columns import attributes, pairs
from distfair.reading.columns.choice import Choice, Column, Columns
from distfair.reading.formats.content import Content
from distfair.reading.request import ORDERED_ROLES, Request

__all__ = ["Column", "Columns", "choose_columns"]


def choose_columns(content: Content, request: Request, label: str) -> Columns:
    choice, role = Choice(content, request, label), request.role
    for wanted in request.fields:
        _locate(choice, wanted)
    if request.has_pairs:
        pairs.find_several_items(choice)
    elif role == "providers":
        attributes.find_providers(choice)
    _require(choice)
    if role in ORDERED_ROLES:
        pairs.settle_order(choice)
    elif role in ("interactions", "truth"):
        pairs.settle_ratings(choice)
    elif role == "embeddings":
        attributes.find_embedding(choice)
    elif role in ("providers", "users"):
        attributes.find_others(choice)
    _check_numbers(choice)
    renamed = [f"{key} is {column.name[:60]!r}" for key, column in choice.fields.items() if column.name != key]
    if renamed and content.has_own_names:
        choice.notes.append(", ".join(renamed))
    return choice.chosen


def _locate(choice: Choice, wanted: str) -> None:
    request = choice.request
    if wanted == "time" and "request" in choice.fields:  # Either tells a log's lists apart.
        return
    found = choice.matches(wanted)
    is_doubtful = wanted == "label" or (request.role == "survey" and wanted in ("time", "rank"))
    if is_doubtful and not request.is_chosen(wanted):
        unfit = [column for column in found if not _could_be(choice, column, wanted)]
        choice.notes.extend(f"{column.name!r} holds no {wanted}s, and was ignored" for column in unfit)
        found = [column for column in found if column not in unfit]
    if len(found) == 1:
        choice.fields[wanted] = found[0]
    elif found and not (is_doubtful and request.role == "survey"):
        rivals = " and ".join(repr(column.name[:40]) for column in found[:4])
        choice.refuse(f"{rivals} could each be the {wanted} column", "Choose with", **{wanted: found[0].name})


def _could_be(choice: Choice, column: Column, wanted: str) -> bool:
    """A usual name may mean something else here, as `label` does in a table of records."""
    if wanted == "time":
        sample = choice.sample(column)
        return bool(np.isfinite(times.to_seconds(sample, choice.label, times.are_dates(sample))[0]).any())
    values = [str(value).lower() for value in choice.values(column, 100)]
    return not values or any(value in numbers.WORDS or not value.strip("0123456789.,+-e[] ") for value in values)


def _require(choice: Choice) -> None:
    request = choice.request
    for wanted in request.fields:
        asked = request.named.get(wanted)
        is_needed = wanted in request.required or (asked is not None and wanted != "time")
        if is_needed and wanted not in (*choice.fields, *choice.chosen.from_order):
            present = ", ".join(repr(name[:40]) for name in choice.header.names[:12] if name.strip())
            problem = f"has no {wanted} column{f' {asked!r}' if asked else ''} among {present}"
            remedy = request.setting(columns={"user" if wanted == "id" else wanted: "NAME"})
            raise InputError(f"{choice.label}: {problem}. Name it with {remedy}.{_other_remedy(choice)}")


def _other_remedy(choice: Choice) -> str:
    request, unused = choice.request, choice.unused()
    is_wide = request.has_pairs and "item" not in choice.fields and len(unused) > 5
    if is_wide and all(choice.numbers(column) or not choice.values(column) for column in unused[1:20]):
        return f" If it is a matrix of users by items, as it seems, say {request.setting(layout='matrix')}."
    if not choice.fields and choice.content.may_lack_header:
        return f" If those are a row and no header, say {request.setting(header=False)}."
    return ""


def _check_numbers(choice: Choice) -> None:
    for wanted, column in choice.fields.items():
        if wanted == "time":
            choice.chosen.dated = bool(choice.request.settings.time_format) or times.are_dates(choice.sample(column))
            choice.notes.extend([] if choice.chosen.dated else ["its times are plain numbers, not dates"])
        is_text = wanted in ("rating", "score", "weight") and arrays.is_text(choice.sample(column).type)
        if is_text and (cell := numbers.point_for_thousands(choice.values(column))):
            raise InputError(
                f"{choice.label}: {column.name[:60]}: the point in {cell!r} could mark decimals or thousands. Save"
                " numbers with no thousands separator, or else each with a decimal point."
            )

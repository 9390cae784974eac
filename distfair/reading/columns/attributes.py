"""The columns of tables that describe users or items: providers, embeddings and other attributes."""

import re

from distfair.errors import InputError
from distfair.reading import cells, datasets, limits
from distfair.reading.columns.choice import Choice, Column
from distfair.reading.names import plain, without_type

# These say when a row was written, and never who provides an item.
_CALENDAR = frozenset("dt ds date day year month hour".split())


def find_providers(choice: Choice) -> None:
    if "provider" not in choice.fields and "provider" not in choice.request.named:
        rest = [column for column in choice.unused() if plain(column.name) not in _CALENDAR]
        if len(rest) == 1 and rest[0] not in (*choice.matches("rating"), *choice.matches("score")):
            choice.fields["provider"] = rest[0]
    column = choice.fields.get("provider")
    if column is None or choice.is_list(column):
        return
    if separator := choice.request.settings.separator or datasets.separator_of("provider", column.name):
        choice.chosen.separators["provider"] = separator
    if not choice.request.settings.separator and cells.are_lists(choice.values(column, 50)):
        choice.chosen.separators["provider"] = cells.BRACKETS
        choice.notes.append(f"each cell of {column.name!r} was read as a list")


def find_others(choice: Choice) -> None:
    kept = [column for column in choice.unused() if not column.path]
    if choice.request.others is not None:
        by_key = {plain(column.name): column for column in choice.all}
        for name in choice.request.others:
            if plain(name) not in by_key:
                present = ", ".join(without_type(column.name)[:40] for column in kept[:20])
                raise InputError(f"{choice.label}: has no column {name!r}. Choose from {present or 'another table'}.")
        kept = [by_key[plain(name)] for name in choice.request.others]
    if len(kept) > limits.ATTRIBUTES:
        key = "groups" if choice.request.role == "providers" else "segments"
        problem = f"has {len(kept):,} attributes, above the limit of {limits.ATTRIBUTES:,}"
        raise InputError(
            f"{choice.label}: {problem}. Choose some with {choice.request.setting(**{key: [kept[0].name]})}."
        )
    named = {without_type(column.name): column for column in kept}
    choice.chosen.others = {name: column for name, column in named.items() if name not in choice.fields}


def find_embedding(choice: Choice) -> None:
    rest = choice.unused()
    if "vector" not in choice.fields:
        lists = [each for each in rest[:20] if choice.is_list(each) or cells.hold_vectors(choice.values(each, 5))]
        choice.fields.update({"vector": lists[0]} if len(lists) == 1 else {})
    if vector := choice.fields.get("vector"):
        if not choice.is_list(vector):
            texts = list(map(str, choice.values(vector, 5)))
            choice.chosen.separators["vector"] = cells.guess_separator(texts, is_plural=True) or " "
        return
    dimensions = _numbered(rest) or [column for column in rest if choice.numbers(column)]
    if not dimensions:
        remedy = "Give a column of numbers for each dimension, or name a list with"
        choice.refuse("has no embedding", remedy, vector="NAME")
    choice.chosen.dimensions = dimensions
    choice.notes.append(f"the {len(dimensions)} dimensions are {dimensions[0].name!r} to {dimensions[-1].name!r}")


def _numbered(columns: list[Column]) -> list[Column]:
    """The largest family of names such as `f0`, `f1`, ..., in the order of their numbers."""
    families: dict[str, dict[int, Column]] = {}
    for column in columns:
        if match := re.fullmatch(r"(\D*)(\d+)", column.name.strip()):
            families.setdefault(match[1], {})[int(match[2])] = column
    family = max(families.values(), key=len, default={})
    return [family[number] for number in sorted(family)] if len(family) > 1 else []

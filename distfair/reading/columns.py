"""Which column holds what. Names decide, and the first rows settle what names leave open."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import arrays, cells, datasets, numbers, times
from distfair.reading.formats.content import Content
from distfair.reading.names import (
    LIST_NAMES,
    RATING_AS_SCORE_NAMES,
    USUAL,
    WEAK_RANK_NAMES,
    Header,
    plain,
    without_type,
)
from distfair.reading.request import ORDERED_ROLES, Request

# Partitions by these say when a row was written, and never who provides an item.
_CALENDAR = frozenset("dt ds date day year month hour".split())


class Column(NamedTuple):
    name: str
    place: int
    path: tuple[str, ...] = ()  # to a field within it


@dataclass
class Columns:
    fields: dict[str, Column] = field(default_factory=dict)
    others: dict[str, Column] = field(default_factory=dict)  # attributes of users and items
    dimensions: list[Column] = field(default_factory=list)  # of an embedding that is no list
    separators: dict[str, str] = field(default_factory=dict)  # of fields whose cells hold several values
    from_order: list[str] = field(default_factory=list)  # fields that the order within a cell gives
    dated: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def places(self) -> list[int]:
        return sorted({column.place for column in (*self.fields.values(), *self.others.values(), *self.dimensions)})


def choose_columns(content: Content, request: Request, label: str) -> Columns:
    return _Chooser(content, request, label).choose()


class _Chooser:
    def __init__(self, content: Content, request: Request, label: str) -> None:
        self.content, self.request, self.label = content, request, label
        nested = content.nested_types()
        self.all = [
            Column(".".join([name, *path]), at, path)
            for at, name in enumerate(content.names)
            for path in (arrays.leaf_paths(nested[at]) if at in nested else [()])
        ]
        self.header = Header([self._name_to_match(column, nested) for column in self.all], request)
        self.chosen = Columns()
        self.fields, self.notes = self.chosen.fields, self.chosen.notes

    def _name_to_match(self, column: Column, nested: dict[int, pa.DataType]) -> str:
        """In a list of pairs or in a map, the fields have no names of their own."""
        if not column.path or pa.types.is_struct(nested[column.place]):
            return column.name
        value = "score" if self.request.role in ORDERED_ROLES else "rating"
        *outer, last = column.name.split(".")
        return ".".join(
            [*outer, {"id": "item", "key": "item", "_1": "item", "value": value, "_2": value}.get(last, last)]
        )

    def choose(self) -> Columns:
        role = self.request.role
        for wanted in self.request.fields:
            self._locate(wanted)
        if role not in ("providers", "users", "embeddings"):
            self._several_items()
            self._drop_unfit()
        self._require()
        if role in ORDERED_ROLES:
            self._order()
        elif role in ("interactions", "truth"):
            self._ratings()
        elif role == "embeddings":
            self._embedding()
        elif role in ("providers", "users"):
            self._others()
        if "time" in self.fields:
            self.chosen.dated = bool(self.request.settings.time_format) or times.are_dates(self._sample("time"))
            if not self.chosen.dated:
                self.notes.append("its times are plain numbers, not dates")
        for wanted in {"rating", "score", "weight"} & set(self.fields):
            self._check_points(wanted)
        names = {key: column.name for key, column in self.fields.items() if column.name != key}
        if names and self.content.has_own_names:
            self.notes.append(", ".join(f"{key} is {name[:60]!r}" for key, name in names.items()))
        return self.chosen

    def _check_points(self, wanted: str) -> None:
        if arrays.is_text(self._sample(wanted).type) and (cell := numbers.point_for_thousands(self._values(wanted))):
            problem = f"{self.fields[wanted].name[:60]}: the point in {cell!r} could mark decimals or thousands"
            remedy = "Save numbers with no thousands separator, or else each with a decimal point"
            raise InputError(f"{self.label}: {problem}. {remedy}.")

    def _free(self, places: list[int]) -> list[Column]:
        return [self.all[at] for at in places if self.all[at] not in self.fields.values()]

    def _unused(self) -> list[Column]:
        return [column for column in self.all if column.name.strip() and column not in self.fields.values()]

    def _sample(self, column: Column | str, flat: bool = True) -> pa.Array:
        column = self.fields[column] if isinstance(column, str) else column
        sample = arrays.leaf(self.content.sample(column.place), column.path)
        return arrays.decoded(arrays.simplified(sample.flatten()) if flat and arrays.is_list(sample.type) else sample)

    def _values(self, column: Column | str, most: int = 1000) -> list[Any]:
        """The first cells that are not empty."""
        sample = self._sample(column)[:most]
        values = (sample.cast(pa.string()) if pa.types.is_temporal(sample.type) else sample).to_pylist()
        return [cell.strip() if isinstance(cell, str) else cell for cell in values if not numbers.is_empty(cell)]

    def _refuse(self, problem: str, remedy: str, **columns: Any) -> NoReturn:
        raise InputError(f"{self.label}: {problem}. {remedy} {self.request.setting(columns=columns)}.")

    def _locate(self, wanted: str) -> None:
        if wanted == "time" and "request" in self.fields and wanted not in self.request.required:
            return
        found = self._free(self.header.matches(wanted))
        if len(found) > 1 and self.request.role == "survey" and wanted in ("time", "label"):
            return
        if len(found) > 1:
            rivals = " and ".join(repr(column.name[:40]) for column in found[:4])
            self._refuse(f"{rivals} could each be the {wanted} column", "Choose with", **{wanted: found[0].name})
        if found:
            self.fields[wanted] = found[0]
        elif wanted == "provider" and wanted not in self.request.named:
            rest = [column for column in self._unused() if plain(column.name) not in _CALENDAR]
            numeric = {self.all[at] for name in ("weight", "rating", "score") for at in self.header.matches(name)}
            if len(rest) == 1 and rest[0] not in numeric:
                self.fields[wanted] = rest[0]

    def _several_items(self) -> None:
        request, separators = self.request, self.chosen.separators
        if "user" in self.fields and (separator := datasets.separator_of("user", self.fields["user"].name)):
            separators["user"] = separator
        if "item" not in self.fields and "item" not in request.named:
            for at in self.header.among(LIST_NAMES):
                if self._is_list(self.all[at]) or self._separator(self.all[at], True):
                    for wanted in [key for key, column in self.fields.items() if column == self.all[at]]:
                        del self.fields[wanted]
                    self.fields["item"] = self.all[at]
                    break
        if "item" not in self.fields or "user" not in self.fields:
            return
        item = self.fields["item"]
        key = plain(item.name)
        if separator := self._separator(item, key in LIST_NAMES or key.endswith(("items", "ids", "list"))):
            separators["item"] = separator
            for wanted in set(self.fields) - {"user", "item", "request", "time"}:
                values = self._values(wanted)
                if values and not self._is_list(self.fields[wanted]) and not numbers.numbers_in(values):
                    separators[wanted] = cells.BRACKETS if cells.are_bracketed(values) else separator
            if not (request.settings.separator or self.content.item_separator):
                remedy = request.setting(layout="rows")
                self.notes.append(f"each cell of {item.name!r} was split into items (to keep it whole: {remedy})")
        if "time" in request.required and "time" not in self.fields and self._is_listed("item"):
            self.chosen.from_order.append("time")
            self.notes.append("each user's items were taken to be in order of time")

    def _is_list(self, column: Column) -> bool:
        return arrays.is_list(self._sample(column, flat=False).type)

    def _is_listed(self, wanted: str) -> bool:
        return wanted in self.chosen.separators or self._is_list(self.fields[wanted])

    def _separator(self, column: Column, named_as_several: bool) -> str | None:
        settings = self.request.settings
        if given := settings.separator or self.content.item_separator or datasets.separator_of("item", column.name):
            return given
        if settings.layout == "rows" or not arrays.is_text(self._sample(column, flat=False).type):
            return None
        separator = cells.guess_separator(self._values(column, 50), named_as_several)
        if separator and not named_as_several:
            users = self._values("user")
            return separator if len(set(map(str, users))) == len(users) else None
        return separator

    def _drop_unfit(self) -> None:
        """A usual name may mean something else here, as `label` does in a table of records."""
        for wanted in ("label", "time", "rank"):
            if wanted not in self.fields or wanted in (*self.request.required, *self.chosen.separators):
                continue
            if self.request.is_chosen(wanted) or (wanted != "label" and self.request.role != "survey"):
                continue
            values = self._values(wanted, 100)
            if wanted == "time":
                sample = self._sample(wanted)
                fits = np.isfinite(times.to_seconds(sample, self.label, times.are_dates(sample))[0]).any()
            else:
                fits = not values or any(
                    numbers.is_number(each) or str(each).lower() in numbers.WORDS for each in values
                )
            if not fits:
                self.notes.append(f"{self.fields.pop(wanted).name!r} holds no {wanted}s, and was ignored")

    def _require(self) -> None:
        for wanted in self.request.fields:
            asked = self.request.named.get(wanted)
            if wanted in (*self.fields, *self.chosen.from_order) or (
                asked is None and wanted not in self.request.required
            ):
                continue
            if wanted == "time" and wanted not in self.request.required:
                continue
            unused = self._unused()
            is_wide = asked is None and len(unused) > 5 and self.request.required[:2] == ("user", "item")
            if is_wide and "item" not in self.fields and all(map(self._holds_only_numbers, unused[1:20])):
                remedy = self.request.setting(layout="matrix")
                matrix = f" If it is a matrix of users by items, as it seems, say {remedy}."
            else:
                matrix = ""
            present = ", ".join(repr(name[:40]) for name in self.header.names[:12] if name.strip())
            problem = f"has no {wanted} column{f' {asked!r}' if asked else ''} among {present}"
            remedy = self.request.setting(columns={"user" if wanted == "id" else wanted: "NAME"})
            raise InputError(f"{self.label}: {problem}. Name it with {remedy}.{matrix}")

    def _holds_only_numbers(self, column: Column) -> bool:
        return all(map(numbers.is_number, self._values(column, 50)))

    def _order(self) -> None:
        fields, score = self.fields, self.fields.get("score")
        if score and self.request.role != "served":
            key = plain(score.name.rpartition(".")[2])
            if any(key in group for group in USUAL["rank"]):
                fields["rank"] = fields.pop("score")
            elif key in RATING_AS_SCORE_NAMES and not self.request.is_chosen("score"):
                self._rating_as_score(score)
        if "score" in fields and "rank" in fields and not self._is_position(fields["rank"]):
            del fields["rank"]
        if "rank" not in fields and self._is_listed("item") and not ("score" in fields and self._is_listed("score")):
            self.chosen.from_order.append("rank")
            self.notes.append("each user's items were taken to be in order, best first")
        elif "rank" not in fields and "score" not in fields:
            if self.request.role == "served":
                self._refuse("has no column of positions", "Name it with", rank="NAME")
            self._refuse(
                "has neither rank nor score, so its lists have no order", "Add one, or name it with", score="NAME"
            )

    def _is_position(self, column: Column) -> bool:
        return self.request.is_chosen("rank") or plain(column.name) not in WEAK_RANK_NAMES

    def _rating_as_score(self, rating: Column) -> None:
        """Some libraries call a prediction `rating`. Stars beside another order are the truth."""

        def has_fractions(column: Column) -> bool:
            return any(2 * value % 1 for value in numbers.numbers_in(self._values(column)) or [])

        if has_fractions(rating):
            return
        if "rank" in self.fields:
            self.notes.append(f"{self.fields.pop('score').name!r} looks like true ratings, so the ranks give the order")
        elif rivals := [column for column in self._unused()[:50] if has_fractions(column)]:
            problem = f"{rating.name!r} looks like true ratings, and {rivals[0].name[:40]!r} could be the scores"
            self._refuse(problem, "Choose with", score=rivals[0].name)

    def _ratings(self) -> None:
        request = self.request
        ranks = self._free(self.header.matches("rank")) if request.role == "interactions" else []
        if ranks and self._is_position(ranks[0]) and numbers.numbers_in(self._values(ranks[0])):
            problem = f"has positions in {ranks[0].name!r}, so its rows look like what was shown, not what was chosen"
            self._refuse(problem, "Measure such a log with `distfair audit`, or else ignore them with", rank=None)
        if "rating" in self.fields or "label" in self.fields or "rating" in request.named:
            return
        if scores := self._free(self.header.matches("score")):
            name, values = scores[0].name, numbers.numbers_in(self._values(scores[0]))
            if request.role == "interactions":
                remedy = "For scores, start from `distfair init`. For ratings, say"
                self._refuse(f"{name!r} could be a model's scores or users' ratings", remedy, rating=name)
            if plain(name) == "score" and values and not any(value % 1 for value in values):
                self.fields["rating"] = scores[0]
            else:
                self.notes.append(f"{name!r} was ignored (to use it: {request.setting(columns={'rating': name})})")

    def _embedding(self) -> None:
        rest = self._unused()
        if "vector" not in self.fields:
            lists = [each for each in rest[:20] if self._is_list(each) or cells.hold_vectors(self._values(each, 5))]
            if len(lists) == 1:
                self.fields["vector"] = lists[0]
        if "vector" in self.fields:
            if values := [] if self._is_list(self.fields["vector"]) else self._values("vector", 5):
                self.chosen.separators["vector"] = cells.guess_separator(list(map(str, values)), True) or " "
            return
        families: dict[str, dict[int, Column]] = {}
        for column in rest:
            if (match := re.fullmatch(r"(\D*)(\d+)", column.name.strip())) and plain(match[1]) != "unnamed":
                families.setdefault(match[1], {})[int(match[2])] = column
        numbered = max(families.values(), key=len, default={})
        dimensions = [numbered[number] for number in sorted(numbered)]
        if len(dimensions) < 2:
            dimensions = [column for column in rest if numbers.numbers_in(self._values(column, 20))]
        if not dimensions:
            self._refuse(
                "has no embedding", "Give a column of numbers for each dimension, or name a list with", vector="NAME"
            )
        self.chosen.dimensions = dimensions
        self.notes.append(f"the {len(dimensions)} dimensions are {dimensions[0].name!r} to {dimensions[-1].name!r}")

    def _others(self) -> None:
        if provider := self.fields.get("provider"):
            separator = self.request.settings.separator or datasets.separator_of("provider", provider.name)
            values = [] if separator or self._is_list(provider) else self._values(provider, 50)
            if cells.are_bracketed(values):
                separator = cells.BRACKETS
                self.notes.append(f"each cell of {provider.name!r} was read as a list")
            if separator:
                self.chosen.separators["provider"] = separator
        if self.request.others is None:
            kept = [column for column in self._unused() if not column.path]
        else:
            keys = set(map(plain, self.request.others))
            kept = [column for column in self.all if plain(column.name) in keys]
            for name in self.request.others:
                if all(plain(name) != plain(column.name) for column in kept):
                    present = ", ".join(without_type(column.name)[:40] for column in self._unused()[:20])
                    raise InputError(f"{self.label}: has no column {name!r}. Choose from {present or 'another table'}.")
        named = {without_type(column.name): column for column in kept}
        self.chosen.others = {name: column for name, column in named.items() if name not in self.fields}

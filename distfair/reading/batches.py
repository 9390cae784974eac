"""From the raw columns of some rows to clean ids and numbers, with a count of every row."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from distfair.compute.sparse import starts_of
from distfair.errors import InputError
from distfair.reading import arrays, cells, numbers, times
from distfair.reading.columns import Column, Columns
from distfair.reading.counts import RowCounts
from distfair.reading.ids import Ids, encode
from distfair.reading.request import INTERACTION_ROLES, Request

ID_FIELDS = ("user", "item", "request", "id")
MAY_BE_EMPTY = ("rating", "weight", "label", "time")
LARGEST = float(np.finfo(np.float32).max)  # of all numbers but scores, which keep float64


@dataclass
class Batch:
    """Its arrays may share memory with the caller's frame, so they are not to be written to."""

    ids: dict[str, Ids]  # user, item, request; for embeddings just one
    numbers: dict[str, np.ndarray]  # float64; but `vector` is float32 [rows, dimensions]
    others: pl.DataFrame | None = None  # text; for providers also `provider`, a list

    def __len__(self) -> int:
        return len(next(iter(self.ids.values())).codes)

    def of_rows(self, rows: np.ndarray) -> "Batch":
        return Batch(
            {key: ids.of_rows(rows) for key, ids in self.ids.items()},
            {key: values[rows] for key, values in self.numbers.items()},
            None if self.others is None else self.others.filter(rows),
        )

    def frame(self) -> pl.DataFrame:
        columns = {key: ids.text() for key, ids in self.ids.items()}
        columns |= {key: pl.Series(values, nan_to_null=True) for key, values in self.numbers.items()}
        return pl.DataFrame(columns | ({} if self.others is None else self.others.to_dict()))


@dataclass
class Cleaner:
    request: Request
    columns: Columns
    label: str
    counts: RowCounts

    def clean(self, stored: dict[int, pa.Array]) -> Batch:
        """`stored` has the columns by their place in the source."""

        def cells_of(column: Column) -> pa.Array:
            return arrays.leaf(stored[column.place], column.path)

        raw = {key: cells_of(column) for key, column in self.columns.fields.items()}
        for key, separator in self.columns.separators.items():
            raw[key] = cells.split(raw[key], separator, self._where(key))
        if self.request.has_pairs:
            raw = self._exploded(raw)
        batch = Batch({key: encode(raw.pop(key), self._where(key)) for key in ID_FIELDS if key in raw}, {})
        self.counts.read += len(batch)
        if self.request.role in ("providers", "users"):
            others = [self._attribute(cells_of(column), name) for name, column in self.columns.others.items()]
            others += [self._providers(raw.pop("provider"))] if "provider" in raw else []
            batch.others = pl.DataFrame(others) if others else None
        dimensions = [cells_of(column) for column in self.columns.dimensions]

        for key in batch.ids:
            if len(batch) and batch.ids[key].codes.min() < 0:
                kept = batch.ids[key].codes >= 0
                batch = self._keep(batch, kept, f"with no {key}")
                raw = {name: each.filter(kept) for name, each in raw.items()}
                dimensions = [each.filter(kept) for each in dimensions]
        if self.request.role == "embeddings":
            batch.numbers["vector"] = self._vectors(batch, raw.pop("vector", None), dimensions)
        batch.numbers |= {key: self._numbers(batch, key, each) for key, each in raw.items()}
        return self._chosen_rows(batch)

    def _where(self, key: str) -> str:
        return f"{self.label}: {self.columns.fields[key].name[:60] if key in self.columns.fields else key}"

    def _keep(self, batch: Batch, kept: np.ndarray, reason: str) -> Batch:
        self.counts.drop(reason, dropped := len(kept) - np.count_nonzero(kept))
        return batch.of_rows(kept) if dropped else batch

    def _exploded(self, raw: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """A row for each entry of a list of items, or of users. Other lists run beside it."""
        leading = next((key for key in ("item", "user") if arrays.is_list(raw[key].type)), None)
        if leading is None:
            return raw
        sizes = arrays.lengths(raw[leading])
        self.counts.skip(f"with no {leading}", int((sizes == 0).sum()))
        rows, flat = np.repeat(np.arange(len(sizes)), sizes), {}
        for key, each in raw.items():
            if not arrays.is_list(each.type):
                flat[key] = (each.dictionary_encode() if arrays.is_text(each.type) else each).take(rows)
            elif np.array_equal(arrays.lengths(each), sizes):
                flat[key] = arrays.simplified(each.flatten())
            else:
                problem = f"does not have one entry for each {leading} in its row"
                remedy = self.request.setting(columns={key: None})
                raise InputError(f"{self._where(key)} {problem}. Mend it, or ignore it with {remedy}.")
        for key in self.columns.from_order:
            flat[key] = pa.array(np.arange(1, len(rows) + 1) - (np.cumsum(sizes) - sizes)[rows])
        return flat

    def _attribute(self, values: pa.Array, name: str) -> pl.Series:
        if pa.types.is_nested(values.type):
            return pl.Series(name, [None] * len(values), pl.String)
        ids = encode(values, f"{self.label}: {name}", names=True)
        if self.request.role == "providers":  # Spreadsheets and Python each spell these in their own way.
            words = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}
            ids = ids._replace(values=ids.values.replace(words))
        return ids.text().alias(name)

    def _providers(self, values: pa.Array) -> pl.Series:
        is_list = arrays.is_list(values.type)
        ids = encode(arrays.simplified(values.flatten()) if is_list else values, self._where("provider"), names=True)
        names = ids.as_arrow()
        if pc.any(pc.match_substring(names, ".0")).as_py():
            names = pc.replace_substring_regex(names, r"^(\d+)\.0+$", r"\1")
        offsets = starts_of(arrays.lengths(values)) if is_list else np.arange(len(values) + 1)
        if names.null_count:
            offsets, names = starts_of(ids.codes >= 0)[offsets], names.drop_null()
        return pl.Series("provider", pa.LargeListArray.from_arrays(pa.array(offsets), names))

    def _vectors(self, batch: Batch, lists: pa.Array | None, dimensions: list[pa.Array]) -> np.ndarray:
        where = self._where("vector")
        if lists is None:
            vectors = np.empty((len(batch), len(dimensions)), np.float32)
            for at, each in enumerate(dimensions):
                vectors[:, at] = numbers.to_floats(each, where)[0]
        else:
            sizes = arrays.lengths(lists)
            if len(sizes) and (sizes.min() != sizes.max() or not sizes[0]):
                problem = f"has from {sizes.min()} to {sizes.max()} numbers in a row"
                raise InputError(f"{where} {problem}. Give all embeddings one length, or remove such rows.")
            flat = arrays.simplified(lists.flatten())
            values = flat.to_numpy(False) if pa.types.is_floating(flat.type) else numbers.to_floats(flat, where)[0]
            vectors = values.astype(np.float32, copy=False).reshape(len(sizes), sizes.max(initial=0))
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            owner = self._owner(batch, int(finite.argmin()))
            raise InputError(
                f"{where}: holds something that is not a finite number ({owner}). Mend or remove such rows."
            )
        return vectors

    def _numbers(self, batch: Batch, key: str, raw: pa.Array) -> np.ndarray:
        where, request = self._where(key), self.request
        if key == "time":
            values, empty = times.to_seconds(raw, where, self.columns.dated, request.settings.time_format)
        else:
            values, empty = numbers.to_floats(raw, where, words=key in ("label", "rating"))
        if not len(values):
            return values
        # A comparison with NaN is false, and both `max` and `min` pass NaN on.
        if values.max() < np.inf if key == "score" else values.max() < LARGEST and values.min() > -LARGEST:
            return values
        usable = values < np.inf if key == "score" else np.abs(values) < LARGEST
        if key in MAY_BE_EMPTY and empty is not None:
            usable |= empty
        if usable.all() or (key == "time" and request.role == "survey"):
            return values
        row = int(usable.argmin())
        owner, remedy = self._owner(batch, row), "Mend or remove such rows"
        if empty is not None and empty[row]:
            problem = "is empty"
        elif key == "time":
            problem = f"{raw[row].as_py()!r:.40} is not a time"
            remedy = (
                f"Write times as 2027-03-01 12:00, or give their form, as in {request.setting(time_format='%d/%m/%Y')}"
            )
        else:
            problem = f"{raw[row].as_py()!r:.40} is not a finite number"
        if key in ("rating", "label", "weight", "round") or {"rank", "score"} <= {key, *self.columns.fields}:
            remedy += f", or ignore the column with {request.setting(columns={key: None})}"
        raise InputError(f"{where}: {problem} ({owner}). {remedy}.")

    def _owner(self, batch: Batch, row: int) -> str:
        return ", ".join(f"{key} {each.values[int(each.codes[row])]!r:.60}" for key, each in batch.ids.items())

    def _chosen_rows(self, batch: Batch) -> Batch:
        """Without the rows that say that a user did not choose the item."""
        role, fields = self.request.role, self.columns.fields
        if "time" in batch.numbers and role != "survey":
            batch = self._keep(batch, ~np.isnan(batch.numbers["time"]), "with no time")
        if "label" in batch.numbers:
            batch.numbers["label"] = np.nan_to_num(batch.numbers["label"])
        if role in INTERACTION_ROLES and "label" in batch.numbers:
            batch = self._keep(batch, batch.numbers["label"] > 0, f"whose {fields['label'].name[:40]} is 0 or false")
            grades = batch.numbers.pop("label")
            if role == "truth":
                batch.numbers.setdefault("rating", grades)
        if role == "truth" and "rating" in batch.numbers:
            batch = self._keep(batch, ~(batch.numbers["rating"] <= 0), "rated 0 or less")
        return batch

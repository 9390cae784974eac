"""Clean batches of any table, with an account of every row."""

import csv
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from distfair.errors import InputError
from distfair.job.source import Source
from distfair.reading import files, formats
from distfair.reading.columns import Request, plain
from distfair.reading.counts import RowCounts
from distfair.runs.record import DataFacts
from distfair.storage.redaction import redact

NUMBERS = ("rating", "weight", "score", "round", "rank")


class Table:
    """Iterate for batches. Ids are text and numbers are floats; an empty cell is null."""

    def __init__(self, source: Source, request: Request, facts: DataFacts, separator: str | None = None) -> None:
        self.source, self.request, self.notes, self.separator = source, request, facts.notes, separator
        self.label = redact(source.path) if isinstance(source.path, str) else f"the {request.role} frame"
        self.account = RowCounts(role=request.role, source=self.label)
        self.columns: dict[str, str] = {}  # each field's name in the source
        facts.accounts.append(self.account)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        if isinstance(self.source.path, str):
            with _explained(self.label):
                found = files.find(self.source.path, self.request.role, self.notes)
            for file in found:
                with _explained(file.label):
                    if opened := formats.open_file(file, self.request, self.account, self.notes):
                        yield from self._clean(opened, file.label)
        else:
            with _explained(self.label):
                yield from self._clean(formats.open_frame(self.source.path, self.request, self.label), self.label)
        if not self.account.kept:
            cause = f"no row is left ({self.account})" if self.account.read else "has no rows"
            raise InputError(f"{self.label}: {cause}. Check the export, and any data.min_rating.")

    def whole(self) -> pl.DataFrame:
        return pl.concat(self, how="diagonal")

    def _clean(self, opened: formats.Opened, label: str) -> Iterator[pl.DataFrame]:
        columns = {field: opened.names[place] for field, place in opened.places.items()}
        if self.columns and set(columns) != set(self.columns):
            odd = ", ".join(sorted(set(columns) ^ set(self.columns)))
            raise InputError(f"{label}: differs from the files before it in having {odd}. Give all the same columns.")
        self.columns = columns
        for raw in opened.batches:
            batch = raw.select(pl.col(str(place)).alias(field) for field, place in opened.places.items())
            batch = batch.with_columns(self._text(batch[field], label) for field in columns if field not in NUMBERS)
            if batch.schema.get("user") == pl.List:
                batch = batch.explode("user")
            self.account.read += len(batch)
            for field in self.request.required:
                if field in ("user", "item") and batch[field].has_nulls():
                    self.account.drop(f"with no {field}", batch[field].null_count())
                    batch = batch.drop_nulls(field)
            if len(batch):
                numbers = (field for field in columns if field in NUMBERS)
                yield batch.with_columns(_number(batch, field, f"{label}: {columns[field]}") for field in numbers)

    def _text(self, cells: pl.Series, label: str) -> pl.Series:
        field, name = cells.name, self.columns[cells.name]
        if cells.dtype == pl.List and field in ("user", "provider"):
            return cells.cast(pl.List(pl.String)).list.eval(_trimmed(pl.element()))
        if cells.dtype.is_nested():
            if field in self.request.required:
                raise InputError(f"{label}: {name} holds lists or objects. Give each {field} a row of its own.")
            return pl.Series(field, [None] * len(cells), pl.String)
        if cells.dtype.is_float():
            # pandas turns a column of whole numbers into floats as soon as one is missing.
            cells = cells.fill_nan(None)
            if field in self.request.required and (cells.abs() > 2 ** (24 if cells.dtype == pl.Float32 else 53)).any():
                raise InputError(f"{label}: {name} holds ids as floats, which have lost digits. Save them as text.")
            cells = cells.cast(pl.Int64) if (cells % 1 == 0).all() else cells
        cells = pl.select(_trimmed(pl.lit(cells.cast(pl.String)))).to_series().alias(field)
        if field in self.request.required and (broken := cells.filter(cells.str.contains("\n", literal=True))).len():
            raise InputError(f"{label}: {name} {broken[0][:60]!r} runs over several lines. Close the quote before it.")
        if field not in ("user", "item"):
            # Names that look the same are the same, however a keyboard made their accents and spaces.
            cells = cells.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
        separator = (self.separator if field == "provider" else None) or _usual_separator(field, name)
        return cells.str.split(separator).list.eval(_trimmed(pl.element())) if separator else cells


def request_for(
    role: str, source: Source, shared: Mapping, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> Request:
    """`data.columns` must fit the table of interactions; other tables use what they can of it."""
    named = {**shared, **source.columns} if role in ("interactions", "history") else dict(source.columns)
    return Request(role, required, optional, named, shared, others=role == "users")


def _usual_separator(field: str, name: str) -> str | None:
    if field == "provider":
        return "|" if plain(name) == "genres" else " " if name.endswith(":token_seq") else None
    return "," if field == "user" and plain(name) == "lenders" else None


def _trimmed(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().replace("", None)


def _number(batch: pl.DataFrame, field: str, where: str) -> pl.Series:
    cells = batch[field]
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and numbers.null_count() > cells.null_count():
        cells = pl.select(_trimmed(pl.lit(cells))).to_series().alias(field)
        commas = cells.filter(cells.str.contains(r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"))
        if len(commas) and (commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all() or cells.str.contains(r"\.").any()):
            problem = f"the comma in {commas[0]!r} could mark decimals or thousands"
            raise InputError(f"{where}: {problem}. Save numbers with a decimal point and no thousands separator.")
        numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    usable = (numbers.abs() < 3e38).fill_null(False)  # Also false for NaN.
    wrong = ~usable & (cells.is_not_null() | (field in ("score", "round", "rank")))
    if wrong.any():
        row = batch.with_columns(cells).filter(wrong).row(0, named=True)
        owner = ", ".join(f"{key} {row[key]!r}" for key in ("user", "item") if key in row)
        found = "is empty" if row[field] is None else f"{row[field]!r:.40} is not a finite number"
        raise InputError(f"{where}: {found} ({owner}). Mend or remove such rows.")
    return numbers


@contextmanager
def _explained(label: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        UnicodeError,
        csv.Error,
        zlib.error,
        zipfile.BadZipFile,
        pa.ArrowException,
        pl.exceptions.PolarsError,
    ) as error:
        cause = str(error).splitlines()[0][:200]
        remedy = "Save it as UTF-8" if "utf" in cause.lower() else "Check that it is whole and that you may read it"
        if "parsing line" in cause:
            remedy = "Write one valid JSON object on each line; NaN and Infinity are not JSON"
        raise InputError(redact(f"{label}: cannot be read ({cause}). {remedy}.")) from None

"""Times as seconds since 1970, or as the plain numbers that they are."""

from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import arrays, numbers

# Smaller numbers count steps or days. This many seconds after 1970 is 1973.
LEAST_EPOCH = 1e8
_ISO = (
    r"^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)?$"
)


def parse_time(text: str) -> float:
    """One time, in any form that a column may have."""
    cells = pa.array([str(text)])
    (seconds,), _ = to_seconds(cells, "time", are_dates(cells))
    if not np.isfinite(seconds):
        raise InputError(f"{text!r} is not a time. Write it as 2027-03-01, as 2027-03-01T12:00:00 or as a number.")
    return float(seconds)


def are_dates(sample: pa.Array) -> bool:
    """Or else they are plain numbers, which only give an order."""
    values = [] if pa.types.is_temporal(sample.type) else numbers.numbers_in(sample.to_pylist())
    return not values or bool(np.median(_digits_as_dates(np.array(values))) >= LEAST_EPOCH)


def to_seconds(
    cells: pa.Array, where: str, dated: bool, form: str | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """NaN for what is empty or no time; and which cells are empty, if any may be. A time without a zone is UTC."""
    cells = arrays.decoded(cells)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _of_timestamps(cells)
    if form:
        text = pl.Series(cells.cast(pa.large_string())).str.strip_chars()
        found = text.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False)
        return _of_timestamps(found.to_arrow())[0], text.fill_null("").is_in(numbers.EMPTY).to_numpy()
    if dated and arrays.is_text(cells.type):
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return _of_timestamps(cells.cast(pa.timestamp("us", zone)))
    values, empty = numbers.to_floats(cells, where)
    if not dated:
        return values, empty
    values = _digits_as_dates(values)
    size = np.abs(values)
    values = values / np.select([size >= 1e17, size >= 1e14, size >= 1e11], [1e9, 1e6, 1e3], 1.0)
    if arrays.is_text(cells.type) and (rest := np.isnan(values)).any():
        values[rest] = _of_text(pl.Series(cells.filter(rest)))
    return values, empty


def _of_timestamps(cells: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks, empty = numbers.to_floats(cells, "")
    return ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit], empty


def _digits_as_dates(values: np.ndarray) -> np.ndarray:
    """20270301 and 20270301120000 are dates."""
    for form, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 1e6)):
        found = (values >= 19730101 * scale) & (values < 21000101 * scale)
        if found.any():
            digits = pl.Series(values[found]).cast(pl.Int64).cast(pl.String)
            seconds = digits.str.to_datetime(form, time_unit="us", strict=False).dt.epoch("s").to_numpy()
            values = values.copy()
            values[found] = np.where(np.isnan(seconds), values[found], seconds)
    return values


def _of_text(text: pl.Series) -> np.ndarray:
    """ISO dates and times as warehouses vary them, even within one column."""
    parts = text.str.strip_chars().str.extract_groups(_ISO).struct.unnest()
    day = pl.concat_str("1", "2", "3", separator="-").str.to_date("%Y-%m-%d", strict=False).dt.epoch("s")

    def number(group: int) -> pl.Expr:
        return pl.col(str(group)).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    offset = pl.when(pl.col("7") == "-").then(-1).otherwise(1) * (number(8) * 3600 + number(9) * 60)
    return parts.select(day + number(4) * 3600 + number(5) * 60 + number(6) - offset).to_series().to_numpy()

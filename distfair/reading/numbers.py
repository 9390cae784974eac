"""Numbers and labels, from cells of any type."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import arrays

EMPTY = ["", "\\N", "NULL", "null", "NA"]
WORDS = dict.fromkeys(["true", "t", "yes", "y", "positive", "pos", "clicked", "click", "relevant"], "1")
WORDS |= dict.fromkeys(["false", "f", "no", "n", "negative", "neg", "not clicked", "no click", "irrelevant"], "0")
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)


def is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) or (isinstance(cell, str) and _NUMBER.fullmatch(cell.strip()) is not None)


def is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip() in EMPTY)


def numbers_in(cells: list[Any]) -> list[float]:
    """The cells that are not empty, if all of them are numbers."""
    filled = [cell for cell in cells if not is_empty(cell)]
    if not all(map(is_number, filled)):
        return []
    return [float(cell.replace(",", ".") if isinstance(cell, str) else cell) for cell in filled]


def point_for_thousands(cells: list[str]) -> str | None:
    """A cell such as `2.314` among whole numbers of hundreds, where no cell has any other fraction."""
    pointed = [cell for cell in cells if "." in cell]
    if len(pointed) >= 5 and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) for cell in pointed):
        return pointed[0] if any(re.fullmatch(r"\d{3}", cell) for cell in cells) else None
    return None


def to_floats(cells: pa.Array, where: str, words: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
    """float64, with NaN for what is empty or no number; and which cells are empty, if any may be."""
    cells = arrays.decoded(cells)
    if pa.types.is_nested(cells.type):
        raise InputError(f"{where} holds lists or objects. Give each number a row of its own.")
    if pa.types.is_temporal(cells.type):
        cells = cells.view(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    if arrays.is_text(cells.type):
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.float64())
    if arrays.is_text(cells.type):
        return _from_text(pl.Series(cells), where, words)
    empty = cells.is_null().to_numpy(zero_copy_only=False) if cells.null_count else None
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), empty


def _from_text(text: pl.Series, where: str, words: bool) -> tuple[np.ndarray, np.ndarray]:
    text = text.fill_null("").str.strip_chars()
    if text.str.contains(r"[^!-~]").any():  # as a spreadsheet shows them: a true minus, and spaces between thousands
        text = text.str.replace("−", "-", literal=True).str.replace_all(r"[\xa0\u202f](\d{3})", "$1")
    empty = text.is_in(EMPTY).to_numpy()
    if words:
        text = text.str.to_lowercase().replace(WORDS)
    commas = text.filter(text.str.contains(r"^[-+]?\d*,\d+([eE][-+]?\d+)?$"))
    if len(commas) and (commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all() or text.str.contains(r"\.").any()):
        problem = f"the comma in {commas[0]!r} could mark decimals or thousands"
        raise InputError(f"{where}: {problem}. Save numbers with a decimal point and no thousands separator.")
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy(), empty

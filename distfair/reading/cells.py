"""Cells of text that hold several values: `kite drum`, `7|8` or `[7, 8]`."""

import re
from typing import Any

import polars as pl
import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import arrays
from distfair.reading.numbers import is_number

BRACKETS = "[]"
_ENTRY = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+"""


def are_bracketed(cells: list[Any]) -> bool:
    """As Python, NumPy, Spark and PostgreSQL print a list."""
    return bool(cells) and all(isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}") for cell in cells)


def are_lists(cells: list[Any]) -> bool:
    """Unlike `{GUID}`, which is one id."""
    return are_bracketed(cells) and any(re.search(r"""[,'" ]""", cell) for cell in cells)


def hold_vectors(cells: list[Any]) -> bool:
    entries = [re.split(r"[\s|;]+|,\s*", cell.strip("[]{} ")) for cell in cells if isinstance(cell, str)]
    is_decimal = all(map(is_number, cells))  # with a comma
    return bool(entries) and not is_decimal and all(all(map(is_number, each)) for each in entries)


def guess_separator(cells: list[str], is_plural: bool) -> str | None:
    """Ids may hold any character, so it takes a plural name, or three or more entries that all look like ids."""
    if are_bracketed(cells) if is_plural else are_lists(cells):
        return BRACKETS
    for separator in ("|", ";", ",", " ") if is_plural else (",", " "):
        entries = [[entry for entry in cell.split(separator, 50)[:50] if entry] for cell in cells]
        most = max(map(len, entries), default=0)
        if is_plural and most > 1:
            return separator
        if most > 2 and all(re.fullmatch(r"\s*[\w-]*\d[\w-]*\s*", entry) for cell in entries for entry in cell):
            return separator
    return None


def split(cells: pa.Array, separator: str, where: str) -> pa.Array:
    """Lists of text, without empty entries."""
    if arrays.is_list(cells.type):
        return cells
    text, entry = pl.Series(cells.cast(pa.large_string())).str.strip_chars(), pl.element()
    if separator == BRACKETS:
        text = text.str.replace_all(r"^[\[{]|[\]}]$", "").str.replace_all(r"np\.\w+\(([^()]*)\)", "$1")
        if len(odd := text.filter(text.str.contains(r"""^[\[({]|^["'][^"']*["']:|(^|\s)\.\.\.,?\s"""))):
            problem = f"{odd[0][:40]!r} is nested or cut short"
            raise InputError(f"{where}: {problem}. Save the table as Parquet, or give each entry a row of its own.")
        unquoted = entry.str.replace(r"""^["'](.*)["']$""", "$1").str.replace_all(r"""\\(["'\\])""", "$1")
        return text.str.extract_all(_ENTRY).list.eval(unquoted).to_arrow()
    lists = text.str.extract_all(r"\S+") if separator == " " else text.str.split(separator)
    return lists.list.eval(entry.filter(entry.str.strip_chars() != "")).to_arrow()

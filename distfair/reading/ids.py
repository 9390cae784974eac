"""Ids as codes into clean text. Each distinct value is cleaned once, however many rows hold it."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from distfair.errors import InputError
from distfair.reading import arrays

# From this many rows, whole numbers are coded by a compiled loop, which takes a moment to load.
MANY_ROWS = 200_000
_SPACE = r"[\s\x00\x{feff}\x{200b}]"
# Whatever cleaning could change: empty, padded, not plain ASCII, `\N`, or a number that went through floats.
_ODD = r"^$|^ | $|[^ -~]|^(\\N|NULL)$|^-?\d+\.0+$|^\d(\.\d+[eE]\+?|[eE]\+)\d+$"
_SCIENTIFIC = r"^\d(\.\d+[eE]\+?|[eE]\+)\d{1,2}$"


class Ids(NamedTuple):
    codes: np.ndarray  # int32: each row's place in `values`; −1 for an empty cell, which no batch holds
    values: pl.Series  # distinct
    spellings: pl.Series | None = None  # the source's own text for each value, if any is in another Unicode form

    def text(self) -> pl.Series:
        return pl.Series(self.as_arrow())

    def as_arrow(self) -> pa.Array:
        return self.values.to_arrow().take(pa.array(self.codes, mask=self.codes < 0))

    def of_rows(self, rows: np.ndarray) -> "Ids":
        """With only the values that these rows use."""
        return self._replace(codes=self.codes[rows]).compact()

    def compact(self) -> "Ids":
        used = np.zeros(len(self.values) + 1, bool)
        used[self.codes] = True
        used = used[:-1]
        if used.all():
            return self
        codes = np.append(np.cumsum(used, dtype=np.int32) - 1, np.int32(-1))[self.codes]
        return Ids(codes, self.values.filter(used), None if self.spellings is None else self.spellings.filter(used))


def clean_ids(ids: pl.Series) -> pl.Series:
    """Ids of any type as the text that tables give. An empty one is null."""
    return encode(arrays.from_series(ids), ids.name or "ids").text().alias(ids.name)


def encode(cells: pa.Array, where: str, names: bool = False) -> Ids:
    """`names` are shown and not matched, so they may hold any number and run over lines."""
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return _encode_integers(cells)
    if pa.types.is_nested(cells.type):
        raise InputError(f"{where} holds lists or objects. Give each id a row of its own.")
    was_encoded = pa.types.is_dictionary(cells.type)
    encoded = cells if was_encoded else cells.dictionary_encode()
    indices = encoded.indices.cast(pa.int32())
    codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    text = _as_text(encoded.dictionary, where, names)
    ids = Ids(codes, pl.Series(text))
    if was_encoded:  # A stored dictionary may hold values that no row uses, and some twice.
        ids = ids.compact()
        text = ids.values.to_arrow()
    may_repeat = pa.types.is_floating(cells.type) or (was_encoded and len(text.unique()) < len(text))
    if may_repeat or text.null_count or pc.any(pc.match_substring_regex(text, _ODD)).as_py():
        return _cleaned(ids, where, names)
    return ids


def _encode_integers(cells: pa.Array) -> Ids:
    if len(cells) >= MANY_ROWS:
        from distfair.reading.integers import encode_dense

        if found := encode_dense(cells.to_numpy()):
            return Ids(found[0], pl.Series(pa.array(found[1]).cast(pa.large_string())))
    encoded = cells.dictionary_encode()
    return Ids(encoded.indices.to_numpy(), pl.Series(encoded.dictionary.cast(pa.large_string())))


def _as_text(values: pa.Array, where: str, names: bool) -> pa.Array:
    if not pa.types.is_floating(values.type):
        return values.cast(pa.large_string())
    # pandas turns a column of whole numbers into floats as soon as one is missing.
    numbers = values.to_numpy(zero_copy_only=False)
    exact = np.abs(numbers) <= 2 ** (24 if values.type == pa.float32() else 53)
    if not names and not (exact | np.isnan(numbers)).all():
        raise InputError(f"{where} holds ids as floats, which have lost digits. Give them as text or integers.")
    whole = exact & (numbers == np.round(numbers))
    digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.large_string())
    rest = pa.array(numbers, from_pandas=True).cast(pa.large_string())
    return pc.if_else(pa.array(whole), digits, rest)


def _cleaned(ids: Ids, where: str, names: bool) -> Ids:
    text = ids.values.str.replace_all(f"^{_SPACE}+|{_SPACE}+$", "")
    text = text.set(text.is_in(["", "\\N", "NULL"]).fill_null(False), None)
    if names:
        text = text.str.replace_all("\xa0", " ", literal=True)
    else:
        text = _without_float_marks(text, where)
        if len(broken := text.filter(text.str.contains("[\r\n]"))):
            raise InputError(f"{where} {broken[0][:60]!r} runs over several lines. Close the quote before it.")
    composed = text.str.normalize("NFC")
    merged = composed.to_arrow().dictionary_encode()
    code_of = np.append(merged.indices.fill_null(-1).to_numpy(), np.int32(-1))
    spellings = None
    if not names and not composed.equals(text):
        spellings = text.filter(composed.is_first_distinct() & composed.is_not_null())
    return Ids(code_of[ids.codes], pl.Series(merged.dictionary), spellings)


def _without_float_marks(text: pl.Series, where: str) -> pl.Series:
    """`12.0` is 12, and R's `1e+05` is 100000."""
    text = text.str.replace(r"^(-?\d+)\.0+$", "$1")
    numbers = {each: Decimal(each) for each in text.filter(text.str.contains(_SCIENTIFIC))}
    for each, number in numbers.items():
        # Spreadsheets round numbers from twelve digits on.
        if (number >= 10**11 and len(number.as_tuple().digits) <= number.adjusted()) or number > 2**53:
            raise InputError(f"{where} {each!r} was saved as a number, and has lost digits. Export the ids as text.")
    whole = {each: str(int(number)) for each, number in numbers.items() if number == int(number)}
    return text.replace(whole) if whole else text

"""Between a function's arguments and a job: its errors speak of arguments, and frames go back as they came."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl

from distfair.errors import InputError

TABLES = {role: role for role in ("truth", "history", "providers", "users", "scores")}
# They evaluate in the calling process, unless an open Session says otherwise.
IN_PROCESS = {"workers": 0, "device": "cpu"}
_SECTION = re.compile(r"^job: |^sweep\.(?:noise|rerank): |, or --providers FILE|\b(?:data|evaluate|model)\.(?=(\w+))")


@contextmanager
def speaking_of_arguments(*arguments: str, **renamed: str) -> Iterator[None]:
    """Each key of the job has its argument's name, so `evaluate.k` is `k`."""
    try:
        yield
    except InputError as error:
        message = _SECTION.sub(lambda match: "" if match[1] in (None, *arguments, *renamed) else match[0], str(error))
        for key, argument in renamed.items():
            message = re.sub(rf"^{key}\b(?=[.:])", argument, message)
        raise InputError(message) from None


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def with_id_types(frame: pl.DataFrame, types: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """A column stays text if some id of another table cannot be of that type."""
    for name in types.keys() & set(frame.columns):
        kind = types[name]
        if kind.is_numeric() or kind in (pl.Categorical, pl.Enum):
            typed = frame[name].cast(kind, strict=False)
            same = not typed.has_nulls() and (not kind.is_integer() or typed.cast(pl.String).equals(frame[name]))
            frame = frame.clone().replace_column(frame.get_column_index(name), typed) if same else frame
    return frame

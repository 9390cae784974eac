"""The description of a table, wherever a job takes one."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_serializer, field_validator, model_validator

from distfair.job.fields import Count, Section, resolve

Column = Literal[
    "user",
    "item",
    "rating",
    "label",
    "time",
    "provider",
    "weight",
    "score",
    "round",
    "rank",
    "request",
    "vector",
    "bias",
]
Columns = dict[Column, Count | str | None]

# GroupLens's archives, by md5.
MOVIELENS = {
    "ml-100k": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m": "c4d9eecfca2ab87c1945afe126590906",
    "ml-10m": "ce571fd55effeba0271552578f2648bd",
    "ml-20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "ml-25m": "6b51fb2759a8657d3bfcbfc42b592ada",
    "ml-32m": "d472be332d4daa821edc399621853b57",
}


class Source(Section):
    """A table. Where nothing else needs saying, the path or the frame stands for the whole mapping."""

    path: Any = Field(description="A file, folder, glob, URI or MovieLens name; in Python also a data frame.")
    columns: Columns = Field({}, description="As `data.columns`, for this table alone.")

    layout: Literal["rows", "lines", "matrix"] | None = Field(
        None, description="A pair to a row, a user and their items to a line, or a column for each item."
    )
    separator: str | None = Field(None, min_length=1, description="Splits a cell into several items.")
    header: bool | None = Field(None, description="Whether text or a sheet has a header.")
    delimiter: str | None = Field(None, min_length=1, max_length=8, description="What stands between cells of text.")
    quotes: Literal["doubled", "backslash", "none"] | None = Field(
        None, description="How a quote is written within quotes; `none` if quotes are ordinary text."
    )
    encoding: str | None = Field(None, description="Of text that is not UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = Field(None, description="Of a workbook.")
    time_format: str | None = Field(None, description="Of times that are not ISO or numbers, as in `%d/%m/%Y`.")

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, Mapping):
            return value if isinstance(value, Source) else {"path": value}
        # In Python a dictionary may be the table itself. Its keys are ids, which may be any word.
        keys = [key for key in cls.model_fields if key in value]
        is_column = keys == ["provider"] and not isinstance(value["provider"], str | int)
        has_settings = keys and len(value) <= len(cls.model_fields) and not is_column
        return value if has_settings or (info.context or {}).get("from_file") else {"path": value}

    @field_validator("path")
    @classmethod
    def _locate(cls, path: Any, info: ValidationInfo) -> Any:
        if isinstance(path, str | os.PathLike):
            located = resolve(os.fspath(path), info)
            return path if path in MOVIELENS and not os.path.exists(located) else located  # noqa: PTH110
        is_frame = any(hasattr(path, name) for name in ("__arrow_c_stream__", "collect", "iloc"))
        is_rows = isinstance(path, list | tuple) and not any(isinstance(row, str | os.PathLike) for row in path[:1])
        if (info.context or {}).get("from_file") or not (is_frame or is_rows or isinstance(path, Mapping)):
            found = f"{path!r:.60}"
            if hasattr(path, "shape"):
                found = f"an array of shape {path.shape}. Make a table of user and item"
            raise ValueError(f"should be a path or a Polars, pandas or Arrow table; found {found}")
        return path

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            b"a".decode(encoding or "utf-8", "replace")
        except LookupError:
            raise ValueError("is not an encoding that Python knows; use a name such as cp1251 or shift_jis") from None
        return encoding

    @field_validator("delimiter")
    @classmethod
    def _within_a_line(cls, delimiter: str | None) -> str | None:
        if set(delimiter or "") & set('"\r\n'):
            raise ValueError("cannot hold a quote or a line's end")
        return "\t" if delimiter == "\\t" else delimiter

    @field_serializer("path", when_used="json")
    def _describe(self, path: Any) -> str | None:
        return path if path is None or isinstance(path, str) else f"<{type(path).__name__}>"

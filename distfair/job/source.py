"""The description of a table, wherever a job takes one."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_serializer, field_validator, model_validator

from distfair.job.fields import Count, Section, resolve

Column = Literal["user", "item", "rating", "provider", "weight", "score", "round", "rank"]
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

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | Source) else {"path": value}

    @field_validator("path")
    @classmethod
    def _locate(cls, path: Any, info: ValidationInfo) -> Any:
        if isinstance(path, str | os.PathLike):
            located = resolve(os.fspath(path), info)
            return path if path in MOVIELENS and not os.path.exists(located) else located  # noqa: PTH110
        if not hasattr(path, "__arrow_c_stream__") and not hasattr(path, "collect"):
            raise ValueError(f"should be a path or a Polars, pandas or Arrow table; found {path!r:.60}")
        return path

    @field_serializer("path", when_used="json")
    def _describe(self, path: Any) -> str | None:
        return path if path is None or isinstance(path, str) else f"<{type(path).__name__}>"

"""Field types that every section of a job shares."""

import datetime
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from distfair.errors import InputError

_DATE = re.compile(r"\{(date|yesterday)(?::([^}]*))?\}")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True, serialize_by_alias=True
    )


class DatedPath(str):
    """A path that was written with `{date}` or `{yesterday}`."""


def tonight() -> datetime.date:
    given = os.environ.get("DISTFAIR_DATE")
    try:
        return datetime.date.fromisoformat(given) if given else datetime.date.today()
    except ValueError:
        raise InputError(f"DISTFAIR_DATE: {given!r} is no date. Write it as 2027-03-01.") from None


def with_dates(text: str) -> str:
    """Fill in `{date}` and `{yesterday}`, each with an optional format, as in `{date:%Y/%m/%d}`."""

    def filled(match: re.Match[str]) -> str:
        return (tonight() - datetime.timedelta(days=match[1] == "yesterday")).strftime(match[2] or "%Y-%m-%d")

    return _DATE.sub(filled, text)


def resolve(text: str, info: ValidationInfo) -> str:
    """A URI as it is; a path made absolute, from the job file's folder."""
    if not text.strip():
        raise ValueError("is empty; give a path")
    path = with_dates(text)
    if not re.match(r"[a-zA-Z][\w+.-]+:/", path):
        path = os.path.normpath(Path((info.context or {}).get("base", "")).absolute() / Path(path).expanduser())
    return DatedPath(path) if isinstance(text, DatedPath) or _DATE.search(text) else path


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Location = Annotated[str, BeforeValidator(_path_as_text), AfterValidator(resolve)]
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_a_flag)]

"""The `model` section. Each kind of model declares its own options, in its file under models/kinds."""

import builtins
import difflib
import importlib
import os
import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from distfair.job.fields import Location, Section, resolve
from distfair.job.source import Source

MLFLOW_SCHEMES = ("runs:/", "models:/", "mlflow-artifacts:/")
# The key that chooses each way to get a model, and all the keys that go with it.
FORMS = {
    "scores": ("scores",),
    "path": ("path",),
    "item_embeddings": ("item_embeddings", "user_embeddings"),
    "callable": ("callable", "items"),
}


def kinds() -> list[str]:
    """Lists files without importing them, so that checking a job does not wait for torch."""
    folder = Path(__file__).parents[1] / "models/kinds"
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules([str(folder)])]


def kind_named(name: str) -> Any:
    """Its module: a `distfair.models.kinds.Kind`."""
    return importlib.import_module(f"distfair.models.kinds.{name.replace('-', '_')}")


def options_by_kind() -> dict[str, type[Section]]:
    return {name: kind_named(name).Options for name in kinds()}


class InMemory:
    """An object given in Python. It keeps pydantic from copying or taking apart the object when a job is dumped."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __str__(self) -> str:
        return f"<{getattr(self.value, '__name__', type(self.value).__name__)}>"


def _file_or_object(value: Any, info: ValidationInfo) -> str | InMemory | None:
    if isinstance(value, str | os.PathLike):
        return resolve(os.fspath(value), info)
    if value is None or isinstance(value, InMemory):
        return value
    if not hasattr(value, "__len__") or isinstance(value, Mapping | set):
        raise ValueError(f"should be a file or a list; found {value!r:.60}")
    return InMemory(value)


def _described(value: Any) -> Any:
    return str(value) if isinstance(value, InMemory) else value


class Embeddings(Source):
    """A table with an id and a vector in each row, or an array with a list of ids."""

    path: Any = Field(description="A table, an `.npy` file or implicit's `.npz`; in Python also a frame or an array.")
    ids: Any = Field(None, description="For an array: each row's id. A list, an `.npy`, or a file with one on a line.")
    bias: Any = Field(None, description="For an array of items: a number to add to each one's scores, given as `ids`.")

    _lists = field_validator("ids", "bias")(_file_or_object)

    @field_validator("path", mode="wrap")
    @classmethod
    def _or_array(cls, path: Any, as_table: Any) -> Any:
        is_array = hasattr(path, "__array__") and hasattr(path, "dtype") and hasattr(path, "ndim")
        return path if isinstance(path, InMemory) else InMemory(path) if is_array else as_table(path)

    @property
    def is_array(self) -> bool:
        path = self.path
        return isinstance(path, InMemory) or (isinstance(path, str) and path.lower().endswith((".npy", ".npz")))

    @model_validator(mode="after")
    def _ids_go_with_arrays(self) -> Self:
        if self.is_array and self.ids is None:
            raise ValueError("is an array, which names no ids; write {path: ARRAY, ids: IDS}, with an id for each row")
        if not self.is_array and (self.ids or self.bias):
            raise ValueError("is a table, which has its ids and bias as columns; remove `ids` and `bias`")
        return self

    @model_serializer(mode="wrap", when_used="json")
    def _as_text(self, _: Any) -> dict[str, Any]:
        path = self.path if isinstance(self.path, str | InMemory) else InMemory(self.path)
        given = {"path": path, "columns": self.columns, "ids": self.ids, "bias": self.bias}
        return {key: _described(value) for key, value in given.items() if value}


class Model(Section):
    """Keys beyond these are the options of its kind."""

    model_config = ConfigDict(extra="allow")

    kind: str = Field("mult-vae", description="What to train. It is reused while data and settings are unchanged.")
    path: Location | None = Field(None, description="Or a saved model: a folder, a URI, or MLflow's `runs:/ID/model`.")
    scores: Source | None = Field(None, description="Or any system's (user, item, score) rows.")
    user_embeddings: Embeddings | None = Field(None, description="Or a vector for each user, and:")
    item_embeddings: Embeddings | None = Field(None, description="A vector for each item. A score is their product.")
    callable: Any = Field(None, description="Or `package.module:name`; in Python, any callable or torch module.")
    items: Any = Field(None, description="The callable's columns: a list or file of ids. If omitted, its `items`.")

    _items = field_validator("items")(_file_or_object)

    @property
    def form(self) -> str:
        """The key that says where the model comes from: `kind` if it is to be trained."""
        return next((form for form, keys in FORMS.items() if getattr(self, keys[0]) is not None), "kind")

    @property
    def in_mlflow(self) -> bool:
        return bool(self.path and self.path.startswith(MLFLOW_SCHEMES))

    @property
    def options(self) -> Any:
        """Of its kind, with their defaults."""
        options = kind_named(self.kind).Options
        return options.model_validate({key: value for key, value in self._extra.items() if value is not None})

    @property
    def _extra(self) -> dict[str, Any]:
        return self.model_extra or {}

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        if kind not in kinds():
            raise ValueError(f"should be one of {', '.join(kinds())}; found {kind!r:.60}")
        return kind

    @field_validator("callable")
    @classmethod
    def _named_or_given(cls, value: Any) -> str | InMemory | None:
        if isinstance(value, InMemory | None) or (isinstance(value, str) and re.fullmatch(r"[\w.]+:[\w.]+", value)):
            return value
        if not builtins.callable(value):
            raise ValueError(f"should be `package.module:name`, or in Python a callable; found {value!r:.60}")
        return InMemory(value)

    @model_validator(mode="after")
    def _only_what_applies(self) -> Self:
        given = [key for key, value in self if value is not None and key in self.model_fields_set]
        if len(embeddings := [key for key in given if key in FORMS["item_embeddings"]]) == 1:
            raise ValueError(f"has only {embeddings[0]}; give both user_embeddings and item_embeddings")
        allowed = {*FORMS.get(self.form, ()), *(["kind"] if self.form in ("kind", "path") else [])}
        if self._extra and self.form == "kind":
            allowed |= set(kind_named(self.kind).Options.model_fields)
        for key in sorted({*given, *self._extra} - allowed):
            self._require_known(key)
            if key in given:
                chosen = f"kind {self.kind}" if self.form == "kind" else f"`{self.form}`"
                raise ValueError(f"{key} does not go with {chosen}; remove one of them")
        if self._extra and self.form == "kind":
            self.options  # noqa: B018 (checks their values)
        return self

    def _require_known(self, key: str) -> None:
        known = [*type(self).model_fields]
        if key not in known:
            known += [name for options in options_by_kind().values() for name in options.model_fields]
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            remedy = f"did you mean {close[0]}?" if close else f"use {', '.join(dict.fromkeys(known))}"
            _refuse_key(key, f"is not a known key; {remedy}")

    @model_serializer(mode="wrap")
    def _only_its_form(self, dump: Any, info: SerializationInfo) -> dict[str, Any]:
        if self.form == "kind":
            kept = {key: value for key, value in dump(self).items() if key == "kind" or key in self._extra}
            return kept if info.exclude_unset else {"kind": self.kind} | self.options.model_dump()
        values = {key: getattr(self, key) for key in FORMS[self.form]}
        if self.form == "callable":
            return {key: _described(value) if info.mode_is_json() else value for key, value in values.items() if value}
        return {key: value for key, value in dump(self).items() if key in values}


def _refuse_key(key: str, message: str) -> NoReturn:
    """As a ValueError would, but at the key and not at the section."""
    problem: Any = {"type": "value_error", "loc": (key,), "input": key, "ctx": {"error": ValueError(message)}}
    raise ValidationError.from_exception_data("model", [problem])

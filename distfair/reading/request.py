"""What is wanted from a table, and how to tell its owner what to change."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from distfair.job.source import Source

# The fields that each role must have, then those that it may have.
FIELDS = {
    "interactions": (("user", "item"), ("rating", "label")),
    "history": (("user", "item"), ("rating", "label")),
    "truth": (("user", "item"), ("rating", "label")),
    "scores": (("user", "item"), ("rank", "score")),
    "lists": (("user", "item"), ("round", "rank", "score")),
    "served": (("user", "item"), ("rank", "request", "time", "label", "rating")),
    "providers": (("item", "provider"), ("weight",)),
    "users": (("user",), ()),
    "embeddings": (("id",), ("vector", "bias")),
    "survey": (("user", "item"), ("rank", "rating", "score", "label", "time")),
}
ORDERED_ROLES = ("scores", "lists", "served")
INTERACTION_ROLES = ("interactions", "history", "truth", "survey")

Choices = Mapping[str, str | int | None]


@dataclass(frozen=True)
class Request:
    role: str
    settings: Source  # without its path, which may be a large frame
    required: tuple[str, ...]
    optional: tuple[str, ...]
    named: Choices = field(default_factory=dict)  # columns that the user named for this table
    hinted: Choices = field(default_factory=dict)  # the same, for whichever table has them
    argument: str | None = None
    others: tuple[str, ...] | None = None  # which other columns to keep; None for all

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)

    @property
    def name(self) -> str:
        """What the user calls this table."""
        return (self.argument or ("interactions" if self.role == "survey" else self.role)).rpartition(".")[2]

    @property
    def has_pairs(self) -> bool:
        """Whether a row pairs a user with items."""
        return self.required[:2] == ("user", "item")

    @property
    def value_field(self) -> str:
        """What a number without a name is, beside a user and an item."""
        return "score" if self.role in ORDERED_ROLES else "rating"

    def is_chosen(self, wanted: str) -> bool:
        """Whether the user said which column this is, or that there is none."""
        return wanted in self.named or wanted in self.hinted

    def setting(self, **values: Any) -> str:
        """How the user would give this table these settings."""
        if self.argument and self.argument.isidentifier():
            pairs = json.dumps(values, ensure_ascii=False)[1:].replace(": null", ": None").replace(": false", ": False")
            return f'`{self.argument}={{"path": ..., {pairs.replace(": true", ": True")}`'
        return f"`{self.name}: {{path: ..., {_as_yaml(values)[1:]}` in the job"


def _as_yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_yaml(each)}" for key, each in value.items()) + "}"
    is_word = isinstance(value, str) and value.isidentifier() and value.lower() not in ("y", "n", "yes", "no", "null")
    return value if is_word else json.dumps(value, ensure_ascii=False)

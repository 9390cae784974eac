"""Find noises, re-rankers and metrics, and read what they declare. engine/protocols.py says what each must define.

A part is a module or an object. Built-in ones are found by their file's name, and others as `package.module`.
"""

import difflib
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from distfair.errors import InputError

Family = Literal["noise", "rerankers", "metrics"]
REQUIRED = {
    "noise": ("epsilon", "LATENT"),
    "rerankers": ("lists or bonus or PRICED",),
    "metrics": ("measure or measure_lists", "BETTER"),
}
# What a part may declare, and what holds if it does not.
DECLARATIONS: dict[str, Any] = {
    "NEEDS": (),
    "ORDER": 1000,
    "CUTOFFS": False,
    "ON_REQUEST": False,
    "GOAL": None,
    "ASSUMES": None,
    "REMEMBERS": False,
    "STRONGEST": float("inf"),
    "GRID": None,
    "DEFAULT_STRENGTH": "auto",
    "DEFAULT_SWEEP": None,
    "EXPORTABLE": False,
    "PRICED": False,
}
NEEDS = ("providers", "history", "truth", "latent", "scores", "ranks")
# These metrics are no parts, since they have no value for each user. Which way is better, and what they mean:
ACROSS_LISTS = {
    "provider_gini": ("lower", "How unequally all users' attention is spread over providers: 0 is evenly."),
    "top_provider_share": ("lower", "The share of providers' exposure that goes to the best-served 1% of them."),
    "providers_shown": ("higher", "The share of providers that get any exposure."),
    "item_gini": ("lower", "How unequally all users' attention is spread over the catalogue: 0 is evenly."),
    "catalog_coverage": ("higher", "The share of the catalogue that any list holds."),
}
REPEATED_VISITS = "Each user comes back {rounds:,} times, and their scores do not change."


@cache
def built_in(family: Family) -> tuple[str, ...]:
    """Lists files without importing them, so that checking a job does not wait for torch."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / family)])]
    return tuple(names if family == "metrics" else ["none", *names])


def module_named(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{name}: cannot be imported ({error}). Install its package, on every worker too.") from None


def load(family: Family, kind: Any, options: Mapping[str, Any] | None = None) -> Any:
    """`kind` is a built-in name, `package.module`, or the part itself."""
    part = kind
    if isinstance(kind, str):
        part = module_named(kind if "." in kind else f"distfair.{family}.{kind}")
    if isinstance(part, type):
        part = _configured(name_of(kind), part, options or {})
    elif isinstance(part, ModuleType) and hasattr(part, "configure") and (options or not is_part(family, part)):
        part = _configured(name_of(kind), part.configure, options or {})
    elif options:
        raise InputError(f"{name_of(kind)}: takes no options, but {next(iter(options))} is given. Remove it.")
    for choices in REQUIRED[family]:
        if not any(hasattr(part, choice) for choice in choices.split(" or ")):
            raise InputError(
                f"{name_of(kind)}: does not define {choices.removesuffix(' or PRICED')}. See docs/extending.md."
            )
    return part


def is_part(family: Family, part: Any) -> bool:
    return any(hasattr(part, name) for name in REQUIRED[family][0].split(" or "))


def signature_of(function: Any) -> inspect.Signature:
    """Of a user's function, whose annotations may name what only a type checker imports."""
    if sys.version_info < (3, 14):  # A GPU image's own Python.
        return inspect.signature(function)
    from annotationlib import Format

    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def _configured(name: str, configure: Any, options: Mapping[str, Any]) -> Any:
    signature = signature_of(configure)
    try:
        signature.bind(**options)
    except TypeError as error:
        stray = [option for option in options if option not in signature.parameters]
        problem = f"has no option {stray[0]}; {advice(stray[0], list(signature.parameters))}" if stray else error
        raise InputError(f"{name}: {problem}") from None
    try:
        return configure(**options)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def advice(name: str, known: list[str] | tuple[str, ...]) -> str:
    """What to write in place of an unknown name."""
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"


def declared(part: Any, key: str) -> Any:
    return getattr(part, key, DECLARATIONS[key])


def check_declarations(name: str, part: Any) -> None:
    if getattr(part, "BETTER", "higher") not in ("higher", "lower"):
        raise InputError(f'{name}: BETTER must be "higher" or "lower".')
    wanted = declared(part, "NEEDS")
    if isinstance(wanted, str) or not set(wanted) <= set(NEEDS):
        raise InputError(f"{name}: NEEDS is {wanted!r}; make it a tuple of some of {', '.join(NEEDS)}.")


def needs(part: Any) -> set[str]:
    """What it declares, and what follows from its form."""
    implied = {"providers": hasattr(part, "bonus"), "latent": getattr(part, "LATENT", False)}
    return {*declared(part, "NEEDS"), *(need for need, holds in implied.items() if holds)}


def reaches(reranker: Any) -> bool:
    """Whether it lists items beyond the candidates. In a module, `reach` may be just a helper's name."""
    return callable(getattr(reranker, "reach", None)) and not isinstance(reranker, ModuleType)


def name_of(kind: Any) -> str:
    """As tables show it. An object gives its `NAME`, or else its class's name in lower case."""
    if isinstance(kind, str):
        return kind
    if isinstance(kind, ModuleType):
        return kind.__name__
    return getattr(kind, "NAME", None) or (kind if isinstance(kind, type) else type(kind)).__name__.lower()


def short_name(name: str) -> str:
    """A metric's column: `my_package.novelty` is `novelty`."""
    return name.rpartition(".")[2]


def split_cutoff(metric: str) -> tuple[str, int | None]:
    """`ndcg@5` is ndcg at the cut-off 5."""
    name, _, cutoff = metric.partition("@")
    return (name, int(cutoff)) if cutoff.isdecimal() else (metric, None)


def description(part: Any) -> str:
    """The first line of its docstring."""
    first = (inspect.getdoc(part) or "").split("\n")[0]
    return "" if first.startswith(f"{type(part).__name__}(") else first  # A dataclass makes one up.


def facts_of_policy(part: Any, rounds: int) -> dict[str, Any]:
    """What reports say of a noise or a re-ranker."""
    needs_rounds = hasattr(part, "epsilon") or bool(declared(part, "REMEMBERS"))
    assumes = declared(part, "ASSUMES") or (REPEATED_VISITS.format(rounds=rounds) if needs_rounds else "")
    return {
        "description": description(part),
        "goal": declared(part, "GOAL"),
        "assumes": assumes,
        "needs_rounds": needs_rounds,
        "exportable": bool(declared(part, "EXPORTABLE")),
    }


def policy_facts(name: str, rounds: int) -> dict[str, Any] | None:
    """Of a built-in policy, for a run whose record is too old to hold them."""
    for family in ("noise", "rerankers"):
        if name != "none" and name in built_in(family):
            return facts_of_policy(load(family, name), rounds)
    return None

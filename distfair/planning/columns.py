"""The metrics of a run: the usual ones, and those that the job or its gate asks for, at each cut-off."""

from collections.abc import Collection
from typing import Any

from distfair import components
from distfair.cells import CELL_COLUMNS
from distfair.components import declared, short_name, split_cutoff
from distfair.engine import plugins
from distfair.errors import InputError
from distfair.job.schema import Job

TAKEN = ("user", "class", *CELL_COLUMNS)


def metrics_of(job: Job, without: Collection[str] = ()) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The plan's metrics, and the part behind each name. Those that need anything in `without` are left out."""
    built_in = {name: components.load("metrics", name) for name in components.built_in("metrics")}
    usual = [name for name, part in built_in.items() if not declared(part, "ON_REQUEST")]
    parts = {name: built_in[name] for name in sorted(usual, key=lambda name: declared(built_in[name], "ORDER"))}
    asked = []
    for kind in job.evaluate.metrics:
        name, cutoff = split_cutoff(components.name_of(kind))
        kind = name if isinstance(kind, str) else kind
        if plugins.is_plugin(kind):
            parts = _with_plugin(parts, name, kind, built_in, [each for each, _ in asked])
        else:
            parts.setdefault(name, components.load("metrics", kind))
        asked.append((name, cutoff))
    for rule in job.gate.rules if job.gate else []:
        column, cutoff = split_cutoff(rule.metric)
        name = next((name for name in parts if short_name(name) == column), column)
        if name in parts or name in built_in:
            parts.setdefault(name, built_in.get(name))
            asked.append((name, cutoff))
    if len({short_name(name) for name in parts}) < len(parts):
        raise InputError("evaluate.metrics: names a built-in metric, and one of yours of the same name. Keep one.")

    cutoffs = {name: set[int]() for name in parts}
    for name, part in parts.items():
        if len(job.evaluate.cutoffs) > 1 and declared(part, "CUTOFFS"):
            cutoffs[name].update(job.evaluate.cutoffs)
    for name, cutoff in asked:
        if cutoff is not None:
            _check_cutoff(name, parts[name], cutoff, job.evaluate.k)
            cutoffs[name].add(cutoff)
    parts = {name: part for name, part in parts.items() if not components.needs(part) & set(without)}
    return (*parts, *(f"{name}@{cutoff}" for name in parts for cutoff in sorted(cutoffs[name]))), parts


def _with_plugin(parts: dict[str, Any], name: str, kind: Any, built_in: dict, asked: list[str]) -> dict[str, Any]:
    """A plug-in takes the column of a built-in metric, so that a new built-in breaks no job.

    The leading metrics, which declare their ORDER, keep theirs: the budget and the decision rest on them.
    """
    plugins.code_version(kind)  # Loads it afresh if it was edited.
    part, column = components.load("metrics", kind), short_name(name)
    components.check_declarations(name, part)
    rival = any(short_name(other) == column and parts[other] is not part for other in asked)
    if column in TAKEN or rival or hasattr(built_in.get(column), "ORDER"):
        raise InputError(f"evaluate.metrics: {name} would take the column {column}, which is in use. Rename it.")
    return {other: each for other, each in parts.items() if other != column} | {name: part}


def _check_cutoff(name: str, part: Any, cutoff: int, k: int) -> None:
    if not declared(part, "CUTOFFS"):
        raise InputError(f"{name}@{cutoff}: {name} is measured on whole lists only. Remove @{cutoff}.")
    if not 1 <= cutoff <= k:
        raise InputError(f"{name}@{cutoff}: lists have k = {k} places. Use a cut-off from 1 to {k}, or raise k.")

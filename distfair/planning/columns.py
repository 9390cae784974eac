"""The metrics of a run: the usual ones, and those that the job or its gate asks for, at each cut-off."""

from collections.abc import Collection
from functools import cache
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
    kinds, asked = _kinds_of(job)
    parts = {name: plugins.load_current("metrics", kind, {}) for name, kind in kinds.items()}
    several = job.evaluate.cutoffs if len(job.evaluate.cutoffs) > 1 else ()
    cutoffs = {name: set(several if declared(part, "CUTOFFS") else ()) for name, part in parts.items()}
    for name, cutoff in asked:
        _check_cutoff(name, parts[name], cutoff, job.evaluate.k)
        cutoffs[name].add(cutoff)
    names = [name for name, part in parts.items() if not components.needs(part) & set(without)]
    metrics = (*names, *(f"{name}@{cutoff}" for name in names for cutoff in sorted(cutoffs[name])))
    return metrics, {name: plugins.sendable("metrics", kinds[name], {}, parts[name]) for name in names}


@cache
def _usual() -> dict[str, Any]:
    """The built-in metrics that every run has, in the order of their columns."""
    parts = {name: components.load("metrics", name) for name in components.built_in("metrics")}
    names = sorted(parts, key=lambda name: declared(parts[name], "ORDER"))
    return {name: parts[name] for name in names if not declared(parts[name], "ON_REQUEST")}


def _kinds_of(job: Job) -> tuple[dict[str, Any], list[tuple[str, int]]]:
    """What each metric's name stands for, and the cut-offs that were asked for one by one.

    A plug-in takes the column of a usual metric, so that a new built-in breaks no job. The leading metrics, which
    declare their ORDER, keep theirs: the budget and the decision rest on them.
    """
    asked: dict[str, Any] = {}
    cutoffs = []
    for kind in job.evaluate.metrics:
        name, cutoff = split_cutoff(components.name_of(kind))
        kind, column = name if isinstance(kind, str) else kind, short_name(name)
        leading = plugins.is_plugin(kind) and hasattr(_usual().get(column), "ORDER")
        if column in TAKEN or leading or asked.setdefault(column, kind) != kind:
            raise InputError(f"evaluate.metrics: {name} would take the column {column}, which is in use. Rename it.")
        cutoffs.append((column, cutoff))
    for rule in job.gate.rules if job.gate else []:
        column, cutoff = split_cutoff(rule.metric)
        if column in asked or column in components.built_in("metrics"):
            asked.setdefault(column, column)
            cutoffs.append((column, cutoff))
    names = {column: components.name_of(kind) for column, kind in asked.items()}
    kinds = {names.get(column, column): kind for column, kind in ({name: name for name in _usual()} | asked).items()}
    return kinds, [(names[column], cutoff) for column, cutoff in cutoffs if cutoff is not None]


def _check_cutoff(name: str, part: Any, cutoff: int, k: int) -> None:
    if not declared(part, "CUTOFFS"):
        raise InputError(f"{name}@{cutoff}: {name} is measured on whole lists only. Remove @{cutoff}.")
    if not 1 <= cutoff <= k:
        raise InputError(f"{name}@{cutoff}: lists have k = {k} places. Use a cut-off from 1 to {k}, or raise k.")

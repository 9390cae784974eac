"""The one planner, behind every command and `--dry-run`."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.components import Family
from distfair.engine import plugins
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.sources import CandidateSource, Traits
from distfair.job.schema import Job
from distfair.planning import grids
from distfair.planning.columns import metrics_of
from distfair.planning.cost import check_size, optimum_users
from distfair.planning.policies import Policy, cells_of, policies_for, policies_of, require_known


def check_settings(job: Job, traits: Traits, cells: Sequence[Cell] | None = None) -> list[str]:
    """Refuses what it can before the data are read. Returns the columns of the run's per-user metrics.

    `cells` are checked in place of the job's sweep.
    """
    offered = _available(job, traits)
    names = [each.name for each in (policies_of(job, offered) if cells is None else policies_for(cells, job, offered))]
    for rule in job.gate.rules if job.gate and cells is None else []:
        for name in {name for pattern in rule.cells for name in (pattern.noise, pattern.reranker) if name}:
            require_known(name, names, "gate.rules.cells")
    return [components.short_name(name) for name in metrics_of(job)[0]]


def make_plan(
    job: Job,
    source: CandidateSource | Traits,
    catalogue: Catalogue,
    sample: Callable[[int], Shard] | None,
    most_candidates: int,
    *,
    cells: Sequence[Cell] | None = None,
    given_lists: bool = False,
    scored: bool = True,
    without: Collection[str] = (),
) -> Plan:
    """The job's sweep, or just `cells` and the baseline, or one cell that measures each shard's `given_lists`.

    `sample(n)` gives the first n users, on whom `auto` grids are tried. Without it those grids are stand-ins of the
    usual size, and a source's traits will do. `most_candidates` is the most that any user can have. Metrics are left
    out if they need anything in `without`, or real scores where the lists are not `scored`.
    """
    traits = source if isinstance(source, Traits) else source.traits
    offered, evaluate = _available(job, traits), job.evaluate
    cells = [] if given_lists else cells
    policies = policies_of(job, offered) if cells is None else policies_for(cells, job, offered)
    metrics, parts = metrics_of(job, {*without, *["ranks"] * given_lists, *["scores"] * (not scored)})
    kinds: dict[tuple[Family, str], Any] = {("metrics", name): part for name, part in parts.items()}
    for family, name, part, _, setting in policies:
        kinds[family, name] = plugins.sendable(family, setting.kind, setting.options, part)
    everything = given_lists or evaluate.candidates == "all"
    plan = Plan(
        cells=(BASELINE,),
        metrics=metrics,
        k=evaluate.k,
        rounds=1 if given_lists else evaluate.rounds,
        candidates=max(1, most_candidates if everything else min(int(evaluate.candidates), most_candidates)),
        patience=evaluate.patience,
        relevance=evaluate.relevance or ("softmax" if traits.latent else "minmax"),
        exposure=evaluate.exposure,
        gain=evaluate.gain,
        given_lists=given_lists,
        parts=kinds,
        versions={key: plugins.code_version(kind) for key, kind in kinds.items() if plugins.is_plugin(kind)},
    )
    if cells is None:
        optimum_users(plan, evaluate.optimum_users)
        users = cache(lambda: sample(grids.sample_size(plan))) if sample else None

        def automatic(policy: Policy) -> Sequence[float]:
            if users is None or isinstance(source, Traits):
                return grids.stand_in(policy)
            return grids.automatic(policy, plan, source, catalogue, users)

        cells = cells_of(job, policies, automatic)
        plan = replace(plan, automatic=tuple(dict.fromkeys(each.name for each in policies if each.grid == "auto")))
    plan = plan.with_cells(cells)
    check_size(plan, len(catalogue))
    return plan


def code_digest(job: Job) -> str:
    """Of the job's plug-ins: the code that will run, and the options of those that are objects."""
    metrics = [components.split_cutoff(kind)[0] if isinstance(kind, str) else kind for kind in job.evaluate.metrics]
    kinds = [*metrics, *(each.kind for each in [*job.sweep.noise, *job.sweep.rerank])] if job.sweep else metrics
    versions = [plugins.full_version(kind) for kind in kinds if not isinstance(kind, str) or plugins.is_plugin(kind)]
    return hashlib.sha256(" ".join(versions).encode()).hexdigest()[:32]


def _available(job: Job, traits: Traits) -> set[str]:
    """The needs of a policy that this job meets."""
    data = job.data
    met = {
        "providers": data.providers,
        "history": data.interactions or data.history,
        "truth": data.interactions or data.truth,
        "latent": traits.latent,
    }
    return {"scores", "ranks", *(need for need, source in met.items() if source)}

"""An evaluation: one model, its users and its plan, ready to be run shard by shard."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from distfair import __version__
from distfair.cells import Cell
from distfair.compute import hardware
from distfair.data.datasets import Dataset
from distfair.data.inputs import Call
from distfair.data.pieces import CHOSEN
from distfair.engine.inputs import Plan
from distfair.engine.sources import CandidateSource, Traits
from distfair.errors import InputError
from distfair.execution.arithmetic import repeatable_arithmetic
from distfair.execution.on_ray.address import address_of
from distfair.execution.session import Session
from distfair.job import limits
from distfair.job.cluster import Cluster
from distfair.job.evaluate import Evaluate
from distfair.job.fields import tonight
from distfair.job.schema import Job
from distfair.models.model import Model, check_memory
from distfair.pipeline.preparing import Prepared, prepared_for
from distfair.pipeline.training import train
from distfair.planning.cost import Estimate, check_limits, shard_users
from distfair.planning.plan import code_digest, make_plan
from distfair.prices.fitting import Fitted, check_groups, fit_prices
from distfair.statistics.segments import Segments
from distfair.storage.digests import digest

DIGEST_USERS = 64


@dataclass(frozen=True)
class Evaluation:
    job: Job  # with this model alone
    session: Session
    model: Model
    dataset: Dataset
    segments: Segments
    plan: Plan
    estimate: Estimate
    timings: dict[str, float]  # of the steps so far

    @cached_property
    def shard_users(self) -> int:
        """Follows from the job alone, never from the workers."""
        sizes = len(self.dataset.items), self.dataset.shards.users
        return self.job.cluster.shard_users or shard_users(self.plan, self.model.source, *sizes)

    @property
    def shard_count(self) -> int:
        return -(-self.dataset.shards.users // self.shard_users)

    @property
    def kept_users(self) -> int:
        """How many get rows of their own in the run folder."""
        wanted, users = self.job.evaluate.keep_users, self.dataset.shards.users
        return users if wanted == "all" else min(wanted, users)

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Of the data, of the model, and of everything that decides the numbers."""
        job, facts = self.job, self.dataset.facts
        with repeatable_arithmetic():
            model = self.model.digest_on(self.dataset.shards.first(DIGEST_USERS))
        if own_tables := [value for role, value in facts.digests.items() if role not in (*CHOSEN, "users")]:
            model = digest(model, own_tables)  # Scores, lists or users' embeddings.
        settings = job.model_dump(mode="json", include={"seed", "evaluate", "sweep"}), job.cluster.shard_users
        # Dated files that repeat an earlier night's are a new night all the same, which the gate must see.
        others = self.plan.metric_names, code_digest(job), self.session.device(), facts.dated and tonight()
        whole = digest(__version__, self.dataset.digest, model, settings, others)
        return {"data": self.dataset.digest, "model": model, "evaluation": whole}

    def fitted(self) -> tuple["Evaluation", Fitted]:
        """With the prices of the policies that work across users."""
        if self.plan.given_lists:
            return self, Fitted(self.plan, {}, [])
        data, owned = self.dataset, self.dataset.ownership
        arguments = data.catalogue, data.shards, self.session, owned.names, data.items, owned.groups, data.demand
        fitted = fit_prices(self.plan, self.model.source, *arguments)
        return replace(self, plan=fitted.plan), fitted


@contextmanager
def timed(timings: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[step] = round(time.perf_counter() - start, 3)


@contextmanager
def evaluations_of(
    job: Job, session: Session, runs: str | None, call: Call | None = None, cells: Sequence[Cell] | None = None
) -> Iterator[dict[str, Evaluation]]:
    """By the model's name. `cells` stand in for the job's sweep."""
    start = time.perf_counter()
    with prepared_for(job, session, runs, call or Call(), cells) as prepared:
        seconds = round((time.perf_counter() - start) / len(prepared), 3)
        for each in prepared.values():
            if each.model is None:
                check_before_training(each, session.cluster, cells)
        yield {name: _evaluation(each, session, cells, {"read": seconds}) for name, each in prepared.items()}


def _evaluation(
    prepared: Prepared, session: Session, cells: Sequence[Cell] | None, timings: dict[str, float]
) -> Evaluation:
    with timed(timings, "model"):
        model = prepared.model or train(prepared.job, prepared.inputs, session)
    with timed(timings, "plan"), repeatable_arithmetic():
        prepared = replace(prepared, model=model)
        plan = _plan(prepared, model.source, cells, sample=True)
        estimate = _estimate(prepared, session.cluster, plan)
    return Evaluation(prepared.job, session, model, prepared.dataset, prepared.segments, plan, estimate, timings)


def check_before_training(
    prepared: Prepared, cluster: Cluster, cells: Sequence[Cell] | None = None
) -> tuple[Plan, Estimate]:
    """Refuses a job that is too large, or that names no real group.

    The plan has grids of the usual size in place of `auto` ones, which would take a model and some work.
    """
    if prepared.model is None:
        check_memory(prepared.job.model, prepared.traits)
    plan = _plan(prepared, prepared.traits, cells, sample=False)
    estimate = _estimate(prepared, cluster, plan)
    check_groups(plan.unfitted().values(), prepared.dataset.ownership.groups)
    return plan, estimate


def _plan(prepared: Prepared, source: CandidateSource | Traits, cells: Sequence[Cell] | None, sample: bool) -> Plan:
    job, data, given = prepared.job, prepared.dataset, prepared.job.data.served is not None
    if given:
        job = job.model_copy(update={"evaluate": _for_given_lists(prepared)})
    scored = not given or job.model.scores is not None
    first = data.shards.first if sample else None
    options: dict[str, Any] = {"given_lists": given, "scored": scored, "without": prepared.inputs.call.without}
    return make_plan(job, source, data.catalogue, first, data.most_candidates, cells=cells, **options)


def _for_given_lists(prepared: Prepared) -> Evaluate:
    """Ranked lists are judged whole, unless k is given."""
    evaluate, lists = prepared.job.evaluate, prepared.inputs.tables["lists"]
    if "rank" in lists.table.columns:
        evaluate = evaluate.with_k(max(prepared.dataset.longest_list, 1))
    if evaluate.k > limits.LIST_LENGTH:
        problem = f"{lists.table.columns['rank']} reaches {evaluate.k:,}, above the limit of {limits.LIST_LENGTH:,}"
        raise InputError(f"{lists.label}: {problem}. Count places within each list, or give k.")
    return evaluate


def _estimate(prepared: Prepared, cluster: Cluster, plan: Plan) -> Estimate:
    """Refuses a job that is past a limit, or too large for this machine's memory."""
    workers = cluster.workers if cluster.workers not in ("auto", 0) else hardware.cores()
    sizes = len(prepared.dataset.items), prepared.dataset.shards.users, prepared.segments.count
    return check_limits(plan, prepared.traits, *sizes, 1 if address_of(cluster) else int(workers), cluster.shard_users)

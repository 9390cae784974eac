"""Fit the prices of every cell of a plan that has some."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import identity

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.display import console
from distfair.engine.inputs import Catalogue, Plan
from distfair.engine.priced import Priced
from distfair.engine.sources import CandidateSource
from distfair.errors import InputError
from distfair.execution.arithmetic import repeatable_arithmetic
from distfair.execution.session import Session
from distfair.execution.stage import WorkerContext
from distfair.prices import reach
from distfair.prices.calibration import calibrate
from distfair.prices.gini import GiniSearch
from distfair.prices.holders import NO_PROVIDER, Holders, as_matrix, group_members, shares
from distfair.prices.passes import Passes
from distfair.prices.quotas import Bounds, QuotaSearch
from distfair.prices.reranker import CellPrices, PricedReranker
from distfair.prices.search import Search
from distfair.prices.solver import Solution, sample_sizes, solve
from distfair.prices.stages import Scoring, Shards
from distfair.prices.tables import Fit, notes_on, serving_tables, tables_of
from distfair.prices.worth import by_rank

DEFAULT_REACH = 100
# Under noise, the fit sees each user's first rounds: enough for this many lists. A quota needs its shares more exactly.
BALANCE_LISTS, QUOTA_LISTS = 2**15, 2**17
# Cells are searched together while they have at most this many prices between them.
PRICES_AT_ONCE = 2**21


class Fitted(NamedTuple):
    plan: Plan
    tables: dict[str, pl.DataFrame]
    notes: list[str]


@dataclass(frozen=True)
class Market:
    """The names of what can have a price, and what quotas are measured against."""

    catalogue: Catalogue
    providers: pl.Series
    items: pl.Series
    groups: dict[str, np.ndarray]
    demand: np.ndarray

    def holders_for(self, options: Priced) -> tuple[Holders, pl.Series, Bounds | None]:
        owners, chosen = self.catalogue.owners, options.holders
        if chosen == "items":
            members, names = identity(len(owners), format="csr"), self.items
        elif chosen == "providers":
            members, names = as_matrix(owners), self.providers
        else:
            known = [*self.groups, NO_PROVIDER]
            members = group_members(owners, self.groups)[:, [known.index(group) for group in chosen]]
            names = pl.Series(chosen)
        due = {
            "demand": np.nan_to_num(shares(members, self.demand)),
            "catalogue": shares(members, np.ones(len(owners))),
            "equal": np.full(len(names), 1 / len(names)),
        }
        bounds = options.bounds(due)
        return Holders(members), names, Bounds(*bounds) if bounds else None


def check_groups(rerankers: Iterable[Any], groups: Collection[str]) -> None:
    """Refuse a price for a group that does not exist. It needs no model, so it can come before training."""
    known = [*groups, NO_PROVIDER]
    for options in rerankers:
        named = options.holders if isinstance(options, Priced) else []
        if isinstance(named, list) and (unknown := [group for group in named if group not in known]):
            remedy = components.advice(str(unknown[0]), known[:50]) if groups else "set data.providers.groups"
            raise InputError(f"sweep.rerank: the group {unknown[0]!r} is unknown; {remedy}")


def fit_prices(
    plan: Plan,
    source: CandidateSource,
    catalogue: Catalogue,
    shards: Shards,
    session: Session,
    providers: pl.Series,
    items: pl.Series,
    groups: dict[str, np.ndarray],
    demand: np.ndarray,
) -> Fitted:
    """`groups` marks each group's providers, and `demand` counts each item's rows of truth."""
    scoring = Scoring(plan, source, catalogue)
    for name, part in plan.unfitted().items():
        if hasattr(part, "with_worth"):  # It needs no prices.
            with repeatable_arithmetic():
                worth, _ = calibrate(scoring.under(BASELINE), shards, session)
            plan = plan.with_reranker(name, part.with_worth(partial(by_rank, worth)))
    unfitted, market = plan.unfitted(), Market(catalogue, providers, items, groups, demand)
    check_groups(unfitted.values(), groups)
    for name, options in unfitted.items():
        if plan.strengths(name)[-1] > components.declared(options, "STRONGEST"):
            raise InputError(f"sweep.rerank: {name}'s lambda is the part of the way to its quota. Give at most 1.")
    fits = [_fit(name, options, scoring, market, shards, session) for name, options in unfitted.items()]
    tables = tables_of(plan, fits) | serving_tables(plan, catalogue, providers, items, fits)
    for fit in fits:
        plan = plan.with_reranker(fit.name, fit.reranker)
    return Fitted(plan, tables, [note for fit in fits for note in notes_on(fit, shards.users)])


def _fit(name: str, options: Priced, scoring: Scoring, market: Market, shards: Shards, session: Session) -> Fit:
    plan, (holders, names, quota) = scoring.plan, market.holders_for(options)
    by_noise: dict[Cell, list[Cell]] = {}
    for cell in plan.cells:
        if cell.reranker == name:
            by_noise.setdefault(Cell(cell.noise, cell.scale), []).append(cell)
    with repeatable_arithmetic(), console.progress(f"Fitting the prices of {name}", len(by_noise)) as advance:
        scoring = _with_reach(scoring.under(BASELINE), options, holders, shards)
        worth, typical_scores = calibrate(scoring, shards, session)
        fit = Fit(
            name,
            PricedReranker(options, worth, holders.bundle_of_item, scoring.reach),
            holders,
            names,
            quota,
            typical_scores,
            {},
        )
        for noise, cells in by_noise.items():
            lists = 1 if noise == BASELINE else QUOTA_LISTS if quota else BALANCE_LISTS
            rounds = min(plan.rounds, -(-lists // shards.users))
            fit.solutions.update(_solve(fit, cells, scoring.under(noise, rounds), shards, session))
            advance()
    for cell, found in fit.solutions.items():
        prices = CellPrices(holders.bundle_prices(found.prices), found.jitter)
        fit.reranker.prices[cell.noise, cell.scale, cell.strength or 0.0] = prices
    return fit


def _solve(fit: Fit, cells: list[Cell], scoring: Scoring, shards: Shards, session: Session) -> dict[Cell, Solution]:
    """Of cells that share a noise setting."""
    sizes = sample_sizes(shards.users, scoring.plan.rounds, len(fit.holders))
    passes, solutions = Passes(scoring, fit.reranker, fit.holders, shards, session, sizes), []
    together = max(1, PRICES_AT_ONCE // len(fit.holders))
    for first in range(0, len(cells), together):
        searches = [_search(fit, cell.strength or 0.0) for cell in cells[first : first + together]]
        solutions += solve(searches, passes.measure, sizes)
    passes.free_caches()
    return dict(zip(cells, solutions, strict=True))


def _with_reach(scoring: Scoring, options: Priced, holders: Holders, shards: Shards) -> Scoring:
    plan, items = scoring.plan, len(scoring.catalogue)
    count = min(max(DEFAULT_REACH, plan.k) if options.reach is None else options.reach, items - plan.candidates)
    if count <= 0 or not scoring.source.traits.whole_catalogue:
        return scoring
    sample = shards.load(slice(0, reach.sample_users(items)))
    batches = scoring.evaluator(WorkerContext()).batches(sample)
    return replace(scoring, reach=reach.fit_reach(count, holders, batches, len(sample)))


def _search(fit: Fit, strength: float) -> Search:
    if fit.quota:  # No item is worth more than a chance of 1.
        return QuotaSearch(strength, fit.quota, ceiling=2 / fit.reranker.worth.unit)
    return GiniSearch(strength, len(fit.holders))

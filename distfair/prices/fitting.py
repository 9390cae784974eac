"""Fit the prices of every cell of a plan that has some."""

from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import identity

from distfair import components
from distfair.cells import Cell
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
from distfair.rerankers.balance import Balance
from distfair.rerankers.quota import Quota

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
        owners = self.catalogue.owners
        if isinstance(options, Balance):
            if options.over == "items":
                return Holders(identity(len(owners), format="csr")), self.items, None
            return Holders(as_matrix(owners)), self.providers, None
        assert isinstance(options, Quota)
        if options.each is None:
            known = [*self.groups, NO_PROVIDER]
            members = group_members(owners, self.groups)[:, [known.index(group) for group in options.groups]]
            floors = np.array([options.floors.get(group, 0) for group in options.groups], float)
            caps = np.array([options.caps.get(group, 1) for group in options.groups], float)
            return Holders(members), pl.Series(options.groups), Bounds(floors, caps)
        if options.of == "equal":
            due = np.full(owners.width, 1 / owners.width)
        else:
            due = shares(as_matrix(owners), self.demand if options.of == "demand" else np.ones(len(owners)))
        return Holders(as_matrix(owners)), self.providers, Bounds(options.each * np.nan_to_num(due), np.ones(len(due)))


def check_groups(rerankers: Iterable[Any], groups: Collection[str]) -> None:
    """Refuse a quota for a group that does not exist. It needs no model, so it can come before training."""
    for options in rerankers:
        if isinstance(options, Quota):
            options.check_groups([*groups, NO_PROVIDER])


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
    for name, part in plan.unfitted().items():
        if hasattr(part, "with_worth"):  # It needs no prices.
            scoring = Scoring(plan.with_cells([], metrics=(), rounds=1), source, catalogue)
            with repeatable_arithmetic():
                worth, _ = calibrate(scoring, shards, session)
            plan = plan.with_reranker(name, part.with_worth(partial(by_rank, worth)))
    unfitted, market = plan.unfitted(), Market(catalogue, providers, items, groups, demand)
    check_groups(unfitted.values(), groups)
    for name, options in unfitted.items():
        if plan.strengths(name)[-1] > components.declared(options, "STRONGEST"):
            raise InputError(f"sweep.rerank: {name}'s lambda is the part of the way to its quota. Give at most 1.")
    fits = [
        _fit(name, options, Scoring(plan, source, catalogue), market, shards, session)
        for name, options in unfitted.items()
    ]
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
    solutions: dict[Cell, Solution] = {}
    with repeatable_arithmetic(), console.progress(f"Fitting the prices of {name}", len(by_noise)) as advance:
        scoring = _with_reach(scoring.with_plan(plan.with_cells([], metrics=(), rounds=1)), options, holders, shards)
        worth, typical_scores = calibrate(scoring, shards, session)
        reranker = PricedReranker(options, worth, holders.bundle_of_item, scoring.reach)
        for noise, cells in by_noise.items():
            lists = 1 if noise.noise == "none" else QUOTA_LISTS if quota else BALANCE_LISTS
            rounds = min(plan.rounds, -(-lists // shards.users))
            noisy = scoring.with_plan(plan.with_cells([noise], metrics=(), rounds=rounds))
            sizes, together = sample_sizes(shards.users, rounds, len(holders)), max(1, PRICES_AT_ONCE // len(holders))
            with closing(Passes(noisy, reranker, holders, shards, session, sizes)) as passes:
                for first in range(0, len(cells), together):
                    some = cells[first : first + together]
                    searches = [_search(cell.strength or 0.0, len(holders), quota, worth.unit) for cell in some]
                    solutions |= zip(some, solve(searches, passes.measure, sizes), strict=True)
            advance()
    prices = {
        (cell.noise, cell.scale, cell.strength or 0.0): CellPrices(holders.bundle_prices(found.prices), found.jitter)
        for cell, found in solutions.items()
    }
    return Fit(name, replace(reranker, prices=prices), holders, names, quota, typical_scores, solutions)


def _with_reach(scoring: Scoring, options: Priced, holders: Holders, shards: Shards) -> Scoring:
    plan, items = scoring.plan, len(scoring.catalogue)
    count = min(max(DEFAULT_REACH, plan.k) if options.reach is None else options.reach, items - plan.candidates)
    if count <= 0 or not scoring.source.traits.whole_catalogue:
        return scoring
    sample = shards.load(slice(0, reach.sample_users(items)))
    batches = scoring.evaluator(WorkerContext()).batches(sample)
    return replace(scoring, reach=reach.fit_reach(count, holders, batches, len(sample)))


def _search(strength: float, holders: int, quota: Bounds | None, mean_chance: float) -> Search:
    # No item is worth more than a chance of 1.
    return QuotaSearch(strength, quota, ceiling=2 / mean_chance) if quota else GiniSearch(strength, holders)

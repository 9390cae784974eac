"""What a run found, in sentences that the terminal and the page share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
from scipy.special import ndtri

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.display.formats import number, percent
from distfair.report import words
from distfair.runs.record import Record
from distfair.runs.run import Run, cell_of, is_cell
from distfair.statistics.advice import Advice, accuracy_name, combining, gap_sentences
from distfair.statistics.significance import SIGNIFICANT

MOST_QUOTAS = 3


class Finding(NamedTuple):
    topic: str
    figure: str  # the part of its sentence that the page shows large
    rest: str
    more: Sequence[str] = ()
    is_main: bool = True  # the others give way in the terminal to a decision
    start: str = ""  # any words before the figure

    @property
    def sentence(self) -> str:
        return f"{self.start} {self.figure} {self.rest}".lstrip()


def decision_rows(run: Run) -> list[dict[str, Any]]:
    return run.decision.to_dicts() if run.has("decision") else []


def policies(record: Record) -> dict[str, str]:
    """What each of the run's policies does. The first release did not record that."""
    names = dict.fromkeys(name for cell in record.cells for name in words.policies_of(cell))
    if record.policies:
        return {name: record.policies[name].description if name in record.policies else "" for name in names}
    return {
        name: (components.policy_facts(name, record.definitions.rounds) or {}).get("description", "") for name in names
    }


def described(cell: Cell, descriptions: dict[str, str]) -> str:
    return " ".join(filter(None, (descriptions.get(name) for name in words.policies_of(cell))))


def _overall(run: Run) -> dict[str, float]:
    """Each metric's mean over all users in the unchanged lists, where it is defined."""
    return dict(run.summary.filter(is_cell(BASELINE), segment="all").drop_nulls("mean").select("metric", "mean").rows())


def best_served(record: Record) -> str:
    """Whom top_provider_share is of."""
    providers = record.data.providers
    if providers <= 100:
        return f"the top provider (1 of {providers:,})"
    return f"the top 1% of providers ({math.ceil(providers / 100):,} of {providers:,})"


def findings(run: Run) -> list[Finding]:
    """Of the unchanged lists."""
    means = _overall(run)
    found = (_providers(run, means), _groups(run), _items(means), _accuracy(run, means))
    return [finding for finding in found if finding]


def _providers(run: Run, means: dict[str, float]) -> Finding | None:
    if "provider_gini" not in means:
        return None
    gini, scale = f"{means['provider_gini']:.3f}", words.GINI_SCALE
    if "top_provider_share" not in means:
        return Finding("Providers", gini, f"is the inequality between providers: {scale}.")
    unseen = 1 - means["providers_shown"]
    more = [f"{words.share(unseen)} of providers get none."] if unseen > 0 else []
    more.append(f"Inequality is {gini} ({scale}).")
    top = words.share(means["top_provider_share"])
    return Finding("Providers", top, f"of attention goes to {best_served(run.record)}.", more)


def _groups(run: Run) -> Finding | None:
    """The group that is most short of its demand, if the shortfall is beyond chance."""
    if not run.has("groups"):
        return None
    every = run.table("groups").filter(is_cell(BASELINE), pl.col("providers") > 0)
    groups = every.drop_nulls("ratio_high")
    if groups.is_empty():
        return _against_the_catalogue(every)
    # Of many groups, one would seem short by chance, so the intervals are widened by Bonferroni's rule.
    wider = ndtri(SIGNIFICANT / 2 / len(groups)) / ndtri(SIGNIFICANT / 2)
    highest = pl.col("ratio") + wider * (pl.col("ratio_high") - pl.col("ratio"))
    short = groups.filter(highest < 1).sort(pl.col("exposure") - pl.col("demand"), "group")
    if short.is_empty():
        return Finding(
            "Groups",
            "No group",
            "of providers clearly gets less attention than its share of users' choices.",
            is_main=False,
        )
    row = short.row(0, named=True)
    who, demand = words.shortened(row["group"]), words.share(row["demand"])
    rest = f"of attention goes to providers with {who}, who have {demand} of users' choices."
    return Finding("Groups", words.share(row["exposure"]), rest)


def _against_the_catalogue(groups: pl.DataFrame) -> Finding | None:
    """Without truth there is no demand, so the group that is most short of its share of the items."""
    if groups.is_empty():
        return None
    row = groups.sort(pl.col("exposure") - pl.col("catalogue"), "group").row(0, named=True)
    who, items = words.shortened(row["group"]), words.share(row["catalogue"])
    rest = f"of attention goes to providers with {who}, who have {items} of the items."
    return Finding("Groups", words.share(row["exposure"]), rest)


def _items(means: dict[str, float]) -> Finding | None:
    if "catalog_coverage" not in means:
        return None
    return Finding(
        "Items",
        words.share(means["catalog_coverage"]),
        "of all items appear in at least one list.",
        is_main="provider_gini" not in means,
    )


def _accuracy(run: Run, means: dict[str, float]) -> Finding | None:
    record = run.record
    if "ndcg" not in means:
        return None
    gaps = gap_sentences(run.table("gaps"), record) if run.has("gaps") else []
    if not gaps and run.has("gaps") and len(record.segments) > 1:
        gaps = ["No group of users is clearly served worse than the others."]
    return Finding("Users", number(means["ndcg"]), "(1 if all their choices were on top).", gaps, start="Accuracy is")


def payer(advice: Advice, record: Record) -> str:
    return advice.payer or "No group of users clearly pays more than the others." * (len(record.segments) > 1)


def after_the_decision(run: Run) -> list[str]:
    """Whether its settings can be combined, what came of any quotas, and warnings from fitting."""
    return list(filter(None, [combining(run.decision), *quota_sentences(run), *run.record.policy_notes]))


def full_quotas(run: Run) -> pl.DataFrame:
    """Each quota's bounds at its full strength, without noise; those that it misses by most come first."""
    quotas = run.table("quotas").filter(pl.col("lambda") == pl.max("lambda").over("reranker"), noise="none")
    return quotas.sort("reranker", "met", -(pl.col("target") - pl.col("exposure")).abs(), "group")


def quota_sentences(run: Run) -> list[str]:
    if not run.has("quotas"):
        return []
    said = []
    for bounds in full_quotas(run).partition_by("reranker")[:MOST_QUOTAS]:
        first, met = bounds.row(0, named=True), bounds["met"].sum()
        if met == len(bounds) and (bounds["exposure"] == bounds["before"]).all():
            said.append(f"{cell_of(first)} changes nothing: the unchanged lists already meet it.")
            continue
        if len(bounds) == 1:
            before, after = words.share(first["before"]), words.share(first["exposure"])
            result = f"takes {words.shortened(first['group'])} from {before} to {after} of attention, "
            result += "as asked" if met else "which misses its bound"
        else:
            result = f"meets {met:,} of its {len(bounds):,} bounds"
        accuracy = pl.col("metric") == run.record.accuracy_metric
        cost = run.changes.filter(is_cell(cell_of(first)), accuracy, segment="all").row(0, named=True)
        change, low, high = (percent(cost[name]) for name in ("change", "change_low", "change_high"))
        said.append(f"{cell_of(first)} {result}. It changes {accuracy_name(run.record)} by {change} ({low} to {high}).")
    return said

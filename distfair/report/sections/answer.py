"""The first screen: what to ship for each goal at each budget, or what an audit found."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from distfair.cells import BASELINE
from distfair.report import findings, words
from distfair.report.estimates import Estimates
from distfair.report.parts import Entry, Live, Section, Template
from distfair.runs.record import Record
from distfair.runs.run import Run, cell_of
from distfair.statistics.advice import accuracy_name, advise
from distfair.statistics.decision import USE, at_budgets

BUDGETS = [*(step / 200 for step in range(1, 21)), *(step / 100 for step in range(11, 21)), 0.25, 0.3, 0.4, 0.5]
NO_LOSS = 0.0005  # less rounds to 0.0%
AIMS = {
    "provider_gini": "Spread attention more evenly over providers.",
    "apcr": "Show each user more providers in one list.",
    "unfairness": "Give equally suitable items equal attention.",
}
GAINS = {
    "provider_gini": "cut inequality between providers by {}",
    "apcr": "put {} more providers in each list",
    "unfairness": "cut unfairness to items by {}",
}


class Card(NamedTuple):
    headline: str
    action: Entry
    gain: Entry | str = ""
    cost: Entry | str = ""
    payer: str = ""
    other_goals: str = ""
    assumes: str = ""


@dataclass
class Goal:
    name: str
    metric: str
    settings: list[int]  # the one that is named at each budget
    texts: dict[str, Live]  # the fields of its Card


class Choices:
    """The decision at each budget that the slider offers. A run of the first release has only its own."""

    def __init__(self, estimates: Estimates, policies: dict[str, str]) -> None:
        run, record = estimates.run, estimates.record
        movable = run.has("changes") and bool(estimates.decision)
        self.budgets = sorted({*BUDGETS, record.budget}) if movable else [record.budget]
        self.start = self.budgets.index(record.budget)
        rows = at_budgets(run, self.budgets).to_dicts() if movable else estimates.decision
        self.goals = []
        for goal in estimates.decision:
            steps = [row for row in rows if row["goal"] == goal["goal"]]
            cards = zip(*(_card(row, estimates, policies) for row in steps), strict=True)
            texts = {field: Live(column, "budget") for field, column in zip(Card._fields, cards, strict=True)}
            settings = [estimates.places[cell_of(row)] for row in steps]
            self.goals.append(Goal(goal["goal"].capitalize(), goal["metric"], settings, texts))
        # The page opens on the first goal for which there is something to ship.
        self.leading = next((at for at, goal in enumerate(self.goals) if goal.settings[self.start]), 0)

    @property
    def shown(self) -> int:
        return self.goals[self.leading].settings[self.start] if self.goals else 0

    def nearest_first(self) -> list[int]:
        """The settings that the slider can reach."""
        steps = sorted(range(len(self.budgets)), key=lambda step: abs(step - self.start))
        return [goal.settings[step] for step in steps for goal in self.goals]


def _card(row: dict[str, Any], estimates: Estimates, policies: dict[str, str]) -> Card:
    record, cell, advice = estimates.record, cell_of(row), advise(row, estimates.record)
    if cell == BASELINE:
        action, _, reason = advice.action.partition(": ")
        return Card(advice.action, Entry(action, _capital(reason)))
    description = findings.described(cell, policies)
    if row.get("outcome") != USE:
        return Card(advice.action, Entry(str(cell), description), Entry("", advice.gain), Entry("", advice.cost))
    loss = -row["accuracy_change"]
    cost = f"{loss:.1%} of {accuracy_name(record)}" if loss >= NO_LOSS else "None measured"
    return Card(
        _headline(row, record),
        Entry(f"Use {cell}", description),
        _gain(row, advice.gain, estimates),
        Entry(cost, _capital(advice.cost.partition("; ")[2])),
        findings.payer(advice, record),
        advice.other_goals,
        advice.assumes and f"Assumes: {advice.assumes}",
    )


def _gain(row: dict[str, Any], sentence: str, estimates: Estimates) -> Entry:
    """Before and after, in the measure that is easiest to picture."""
    top = f"of attention goes to {findings.best_served(estimates.record)}. {sentence}"
    metric, meaning = {
        "provider_gini": ("top_provider_share", top),
        "apcr": ("providers_per_list", "different providers in an average list."),
        "unfairness": ("unfairness", "of attention goes to one item when another deserves it (unfairness to items)."),
    }[row["metric"]]
    before, after = map(words.writer(metric), estimates.means(metric)[0, [0, estimates.places[cell_of(row)]]])
    return Entry(f"{before} → {after}", meaning)


def _headline(row: dict[str, Any], record: Record) -> str:
    gain, loss = abs(row["change"]), -row["accuracy_change"]
    gained = GAINS[row["metric"]].format(f"{gain:.0%}" if gain >= 0.1 else f"{gain:.1%}")
    cost = f"at a cost of {loss:.1%}" if loss >= NO_LOSS else "with no measured loss"
    return f"Use {cell_of(row)} to {gained}, {cost} of {accuracy_name(record)}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def terms(record: Record) -> dict[str, str]:
    """The words that the first screen needs."""
    providers = {"Providers": "supply the items, as brands, sellers or artists do."} if record.data.providers else {}
    return {
        accuracy_name(record).capitalize(): f"is {words.accuracy_meaning(record)}.",
        **providers,
        "Attention": "is how much a place in a list is looked at; the top gets most.",
    }


def decision(estimates: Estimates, choices: Choices) -> Section:
    record = estimates.record
    values = {
        "choices": choices,
        "aims": AIMS,
        "budget": Live([words.budget_text(budget) for budget in choices.budgets], "budget"),
        "accuracy": accuracy_name(record),
        "terms": terms(record) | {"A setting": "is a way to reorder the lists; the number is its strength."},
        "notes": findings.after_the_decision(estimates.run),
    }
    return Section("answer", "What to ship", "", [Template("decision", values)])


def found(run: Run, leads: bool) -> Section | None:
    """What the unchanged lists are like. It `leads` the page if there is no decision and no verdict."""
    cards = findings.findings(run)
    if not cards and not leads:
        return None
    headline = cards[0].sentence.removesuffix(".") if cards else "There is little to measure without providers or truth"
    title = "The lists as they are"
    values = {
        "cards": cards,
        "headline": headline if leads else title,
        "terms": {} if findings.decision_rows(run) else terms(run.record),
    }
    return Section("findings", "Findings", "", [Template("findings", values)])

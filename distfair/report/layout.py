"""Which sections each kind of run gets, and in what order."""

from typing import Any

from distfair.report import findings
from distfair.report.charts import Figure
from distfair.report.estimates import Estimates
from distfair.report.exposure import ProviderShares, has_exposure
from distfair.report.models import Models
from distfair.report.parts import Section
from distfair.report.sections import answer, measures, method, models, night, providers, research, tradeoff, users
from distfair.runs.run import Run, cell_of


def of(run: Run) -> tuple[list[Section], dict[str, Any]]:
    """The sections, and what the page's script needs beside them."""
    record = run.record
    verdict = night.section(run, record.gate) if record.gate else None
    sections, data = (models.sections(Models(run)), {"start": {}}) if record.models else _of_one_model(run)
    return [section for section in (verdict, *sections, method.section(run)) if section], data


def _of_one_model(run: Run) -> tuple[list[Section | None], dict[str, Any]]:
    estimates, policies = Estimates(run), findings.policies(run.record)
    choices = answer.Choices(estimates, policies)
    metric = choices.goals[choices.leading].metric if choices.goals else ""
    data: dict[str, Any] = {
        "start": {"budget": choices.start, "goal": choices.leading, "setting": choices.shown, "measure": metric},
        "budgets": choices.budgets,
        "goals": [{"metric": goal.metric, "settings": goal.settings} for goal in choices.goals],
        "settings": estimates.names,
    }
    sections = [
        answer.decision(estimates, choices) if choices.goals else None,
        answer.found(run, not (choices.goals or run.record.gate)),
    ]
    can_trade = estimates.has_settings and run.record.accuracy_metric in estimates.metrics
    if can_trade:
        sections.append(tradeoff.section(estimates, metric, policies))
    if has_exposure(run):
        wanted = [*(estimates.cells[at] for at in choices.nearest_first()), *estimates.cells]
        exposure = ProviderShares(run, [cell_of(row) for row in estimates.decision], wanted)
        sections.append(providers.section(estimates, exposure, choices.shown))
        data["providers"] = exposure.for_search
    sections += [users.section(estimates), measures.section(estimates)]
    return [*sections, research.section(estimates) if can_trade else None], data


def figures(sections: list[Section]) -> list[Figure]:
    parts = (part for section in sections for part in (*section.parts, *section.files))
    return [part for part in parts if isinstance(part, Figure) and part.name and part.charts]

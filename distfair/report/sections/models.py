"""The page of a run of several models."""

from collections.abc import Mapping
from urllib.parse import quote

from distfair.report import findings, words
from distfair.report.charts import Axis, Chart, Figure, Series, numbers
from distfair.report.estimates import change, figures
from distfair.report.exposure import ProviderShares, has_exposure
from distfair.report.models import Models, is_clear
from distfair.report.parts import Entry, Part, Section, Table, Template, Text
from distfair.report.sections import answer, measures
from distfair.report.sections.providers import lorenz_chart
from distfair.statistics.advice import advise
from distfair.statistics.summary import means

MOST_SEGMENTS = 30


def sections(models: Models) -> list[Section]:
    record = models.first.record
    values = {
        "headline": models.headline(),
        "terms": answer.terms(record),
        "cards": [_card(models, name) for name in models.names],
    }
    # Every model's unchanged lists keep wholly to its own order.
    metrics = [metric for metric in words.without_repeats(models.metrics, record) if metric != "ndcg_quality"]
    by_metric: dict[tuple[str, str], Text] = {
        ("all", metric): measures.label(metric, record) for metric in metrics if metric in record.metrics
    }
    segments = record.segments[:MOST_SEGMENTS]
    by_segment: dict[tuple[str, str], Text] = {
        (segment, models.accuracy): Entry(*words.segment_name(segment, record)) for segment in segments
    }
    found = [Section("answer", "Which model", "", [Template("models", values)])]
    if charts := _charts(models):
        found.append(
            Section("providers", "Providers", "Accuracy against fairness to providers", [Figure("models", charts)])
        )
    if len(segments) > 1 and models.accuracy == "ndcg":
        more = len(segments) < len(record.segments)
        parts: list[Part] = [*_tables(models, "segments", "Group", by_segment)]
        parts += [f"These are {len(segments)} of {len(record.segments):,} groups; comparison.parquet has all."] * more
        found.append(Section("users", "Users", "Accuracy for each group of users", parts))
    parts = [
        *_tables(models, "metrics", "Measure", by_metric),
        *[measures.NOT_BETWEEN_GROUPS] * ("unfairness" in metrics),
    ]
    found.append(Section("measures", "Measures", "Every measure", parts))
    if advice := _advice(models):
        found.append(Section("policies", "Policies", "What a policy would add to each model", [advice]))
    return found


def _card(models: Models, name: str) -> dict:
    run, accuracy = models.runs[name], models.rows.get((name, "all", "ndcg"))
    found = (each for each in findings.findings(run) if each.topic in ("Providers", "Items"))
    spread = next((Entry(each.sentence, " ".join(each.more)) for each in found), "")
    return {
        "name": name,
        "best": name == models.best(),
        "figure": f"{words.writer('ndcg')(accuracy['mean'])} accuracy" if accuracy else "",
        "points": {
            "Verdict": models.accuracy_sentence(name),
            "Attention": spread,
            "Who pays": models.payer_sentence(name),
        },
        "link": f"models/{quote(name)}/report.html",
    }


def _tables(models: Models, name: str, heading: str, labels: Mapping[tuple[str, str], Text]) -> list[Table]:
    """`labels` are by segment and metric."""
    facts = models.first.record.metrics

    def entry(model: str, segment: str, metric: str) -> Text:
        if not (row := models.rows.get((model, segment, metric))):
            return "–"
        mean = words.writer(metric)(row["mean"])
        if row["change"] is None:
            return mean
        moved = change(figures(row, "change", "change_low", "change_high"), facts[metric].better)
        detail = moved.text + (f" ({moved.detail})" if moved.detail else "")
        # Unfairness is judged by each model's own scores, so neither is the better for it.
        return Entry(mean, detail, moved.tone if is_clear(row) and metric != "unfairness" else "")

    note = (
        f"The small figures are the change from {models.names[0]}, with the range in which it very likely lies (95%)."
        " A figure is coloured where its change is beyond chance, allowing for the number of comparisons."
    )
    return [
        Table(
            f"{name}{at or ''}",
            "",
            [heading, *names],
            [[label, *(entry(model, *key) for model in names)] for key, label in labels.items()],
            note,
        )
        for at, names in enumerate(models.in_groups())
    ]


def _charts(models: Models) -> list[Chart]:
    if not all(map(has_exposure, models.runs.values())):
        return []
    record, points, curves = models.first.record, [], []
    for colour, (name, run) in enumerate(models.runs.items()):
        table = means(run.summary)
        x, y = (numbers(table[metric].to_numpy()) for metric in (models.accuracy, "provider_gini"))
        if len(x) > 1:
            points.append(
                Series("", x[1:], y[1:], "specks", colour, [f"{name}, {cell}" for cell in run.record.cells[1:]])
            )
        points.append(Series(name, x[:1], y[:1], "dots", colour))
        shares, [curve] = ProviderShares(run, [], []).lorenz()
        curves.append(Series(name, shares, curve, "curve", colour))
    settings = "; small dots are settings" if len(record.cells) > 1 else ""
    accuracy, inequality = (Axis(words.metric_name(metric, record)) for metric in (models.accuracy, "provider_gini"))
    return [Chart(f"The best lie low and to the right{settings}", accuracy, inequality, points), lorenz_chart(curves)]


def _advice(models: Models) -> Table | None:
    rows: list[list[Text]] = [
        [Entry(name, row["goal"]), " ".join(filter(None, advise(row, run.record)[:4]))]
        for name, run in models.runs.items()
        for row in findings.decision_rows(run)
    ]
    for name, run in models.runs.items():
        rows += [[Entry(name, "quota"), sentence] for sentence in findings.quota_sentences(run)]
    note = "Each model's own report lets you move the budget, and says what each policy does."
    return Table("advice", "", ["Model and goal", "Advice"], rows, note, words=True) if rows else None

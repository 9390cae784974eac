"""Every setting that was tried: what it gains against the accuracy that it loses."""

import math

from distfair.report import findings, words
from distfair.report.charts import Axis, Chart, Colour, Figure, Number, Series, Style, numbers
from distfair.report.estimates import Estimates, figures
from distfair.report.parts import Entry, Live, Part, Section, Table, Template, Text

PLOTTED = ("provider_gini", "apcr", "unfairness", "top_provider_share", "item_gini", "catalog_coverage", "popularity")
LISTED = ("provider_gini", "top_provider_share", "providers_per_list", "unfairness", "catalog_coverage")
MOST_BOUNDS = 8


def section(estimates: Estimates, first_metric: str, policies: dict[str, str]) -> Section:
    metrics = sorted((name for name in PLOTTED if name in estimates.metrics), key=lambda name: name != first_metric)
    charts = [frontier(estimates, metric) for metric in metrics]
    parts: list[Part] = [Template("frontier", {"charts": charts})] if charts else []
    described: list[list[Text]] = [[name, description] for name, description in policies.items() if description]
    if described:
        note = "A setting is a policy and, after the colon, its strength. Strengths of two policies cannot be compared."
        parts.append(Table("policies", "What each policy does", ["Policy", "What it does"], described, note, True))
    parts += [Template("settings", {"table": _settings(estimates)}), *_fits(estimates), *_quotas(estimates)]
    names = {"provider_gini": "equality", "apcr": "coverage"}
    files = [Figure(names[chart.metric], [chart], height=400) for chart in charts if chart.metric in names]
    title = "What each setting gains and costs"
    return Section("tradeoff", "Trade-off", title, parts, files, follows_setting=True)


def by_policy(estimates: Estimates, x: list[Number], y: list[Number]) -> list[Series]:
    """A line for each policy alone, from the unchanged lists outwards, and a speck for each combination."""

    def series(name: str, places: list[int], style: Style, colour: Colour) -> Series:
        labels = [estimates.names[at] for at in places]
        return Series(name, [x[at] for at in places], [y[at] for at in places], style, colour, labels, places)

    alone: dict[str, list[int]] = {}
    mixed = []
    for at, cell in enumerate(estimates.cells):
        if len(names := words.policies_of(cell)) == 1:
            alone.setdefault(names[0], []).append(at)
        elif names:
            mixed.append(at)
    return [
        *([series("two policies together", mixed, "specks", "muted")] if mixed else []),
        *(series(name, [0, *places], "line", colour) for colour, (name, places) in enumerate(alone.items())),
        series(estimates.names[0], [0], "dots", "ink"),
    ]


def frontier(estimates: Estimates, metric: str) -> Chart:
    record = estimates.record
    lost = numbers(0 - estimates.changes(record.accuracy_metric)[0])
    shown = "providers_per_list" if metric == "apcr" and "providers_per_list" in estimates.metrics else metric
    name = words.metric_name(shown, record)
    return Chart(
        name,
        Axis(f"{words.metric_name(record.accuracy_metric, record)} lost", percent=True),
        Axis(f"{name} ({record.metrics[shown].better} is better)", percent=shown in words.SHARES),
        by_policy(estimates, [0, *lost[1:]], numbers(estimates.means(shown)[0])),
        record.budget,
        estimates.places[estimates.decided_for(metric)],
        metric,
    )


def _settings(estimates: Estimates) -> Table:
    record = estimates.record
    metrics = [metric for metric in LISTED if metric in estimates.metrics]
    # Among so many settings some intervals leave out zero by chance, so none is coloured.
    costs = [entry._replace(tone="") for entry in estimates.change_entries(record.accuracy_metric, ["all"])[0]]
    columns = [map(words.writer(metric), estimates.means(metric)[0].tolist()) for metric in metrics]
    header: list[Text] = ["Setting", "Change in accuracy", *(words.metric_name(name, record) for name in metrics)]
    return Table("settings", "", header, [list(row) for row in zip(estimates.names, costs, *columns, strict=True)])


def _fits(estimates: Estimates) -> list[Table]:
    """For the policies that are fitted on all users: how good the fit is."""
    if not estimates.run.has("price_fits"):
        return []
    fits = estimates.with_places(estimates.run.table("price_fits"))
    found = {row["setting"]: row for row in fits.iter_rows(named=True)}

    def follows(column: str) -> Live:
        values = [figures(found[at], column)[0] if at in found else math.nan for at in range(len(estimates.cells))]
        return Live([words.share(value) for value in values])

    gap = Entry("No policy at all could do better by more than", "The duality gap, on the setting's own objective.")
    kept = Entry("The part of its gain that holds for new users", "Tuned on half of the users, tried on the others.")
    rows: list[list[Text]] = [[gap, follows("duality_gap")], [kept, follows("carry_over")]]
    note = "These exist only for a policy that is tuned on all users together."
    return [Table("fit", "How far the setting can be trusted", ["", Live(estimates.names)], rows, note)]


def _quotas(estimates: Estimates) -> list[Table]:
    if not estimates.run.has("quotas"):
        return []
    quotas = estimates.with_places(findings.full_quotas(estimates.run))
    shown = quotas.group_by("setting", maintain_order=True).head(MOST_BOUNDS)
    [costs] = estimates.change_entries(estimates.record.accuracy_metric, ["all"])
    rows: list[list[Text]] = [
        [
            Entry(words.shortened(row["group"]), estimates.names[row["setting"]]),
            f"{'at least' if row['bound'] == 'floor' else 'at most'} {words.share(row['target'])}",
            *map(words.share, figures(row, "before", "exposure")),
            Entry("Met", tone="good") if row["met"] else Entry("Not met", tone="bad"),
            costs[row["setting"]],
        ]
        for row in shown.iter_rows(named=True)
    ]
    header: list[Text] = ["Group", "Asked for", estimates.names[0], "With the quota", "Result", "Change in accuracy"]
    note = f"{len(shown)} of {len(quotas):,} bounds; quotas.parquet has all." if len(shown) < len(quotas) else ""
    return [Table("quotas", "Shares of attention that were asked for", header, rows, note)] if rows else []

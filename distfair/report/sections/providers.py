"""Who gets the attention: its concentration, groups of providers, who gains and loses, and any one provider."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from distfair.display.formats import number
from distfair.report import words
from distfair.report.charts import Axis, Chart, Figure, Series, numbers
from distfair.report.estimates import Estimates, estimate, figures
from distfair.report.exposure import MOST_NAMES, ProviderShares
from distfair.report.parts import Entry, Live, Part, Section, Table, Template, Text

MOST_MOVERS, MOST_FOUND, MOST_BARS = 6, 10, 20
MOST_GROUP_VALUES, FEWEST_GROUPS, MOST_GROUPS = 8_000, 8, 40
SIZES = {"catalogue": "Share of the catalogue", "demand": "Share of demand"}
SIZES_MEANING = "The catalogue is all items, and demand is what users went on to choose."


def section(estimates: Estimates, exposure: ProviderShares, shown: int) -> Section:
    lorenz = _lorenz(estimates, exposure, shown)
    values = {"concentration": _concentration(estimates, exposure), "lorenz": Figure("", [lorenz], 1)}
    parts: list[Part] = [
        Template("concentration", values | {"held": len(exposure.cells), "names": Live(estimates.names)})
    ]
    if estimates.run.has("groups"):
        parts += _groups(estimates)
    if estimates.has_settings:
        movers = [_movers(estimates, exposure, direction) for direction in (1, -1)]
        parts.append(Template("pair", {"parts": movers}))
    parts.append(Template("search", {"found": _largest(estimates, exposure, shown)}))
    file = Figure("providers", [_bars(estimates, exposure, shown), lorenz], height=420)
    return Section("providers", "Providers", "Which providers get the attention", parts, [file], follows_setting=True)


def _by_setting(estimates: Estimates, exposure: ProviderShares, texts: Sequence[str]) -> list[str]:
    """From a text for each setting that `exposure` holds."""
    held = dict(zip(exposure.cells, texts, strict=True))
    return [held.get(cell, "") for cell in estimates.cells]


def _attention(estimates: Estimates) -> list[Entry]:
    """Headings, for a table that has other shares too."""
    return [Entry(name, "share of attention") for name in estimates.names]


def _concentration(estimates: Estimates, exposure: ProviderShares) -> Table:
    parts = {"The top 1%": exposure.top(0.01), "The top 10%": exposure.top(0.1)}
    parts["The bottom half"] = exposure.bottom_half()
    rows: list[tuple[Text, list[str]]] = [
        (Entry(name, words.count(size, "provider")), [words.share(value) for value in shares])
        for name, (size, shares) in parts.items()
        if size
    ]
    shown = Entry(words.METRICS["providers_shown"], f"of {len(exposure.names):,}")
    rows.append((shown, [words.share(value) for value in (exposure.shares > 0).mean(1)]))
    if "provider_gini" in estimates.metrics:
        gini, label = estimates.means("provider_gini")[0], Entry("Inequality", f"Gini: {words.GINI_SCALE}")
        rows.append((label, [number(gini[estimates.places[cell]]) for cell in exposure.cells]))
    return Table(
        "concentration",
        "Share of attention",
        ["Providers", *estimates.columns(estimates.names)],
        [[label, *estimates.columns(_by_setting(estimates, exposure, texts))] for label, texts in rows],
        "These are shares of the attention that goes to any provider.",
    )


def _lorenz(estimates: Estimates, exposure: ProviderShares, shown: int) -> Chart:
    x, curves = exposure.lorenz()
    by_setting = {estimates.places[cell]: curve for cell, curve in zip(exposure.cells, curves, strict=True)}
    series = [Series(estimates.names[0], x, curves[0], "curve", "ink")]
    if estimates.has_settings:
        series.append(Series(estimates.names[shown], x, by_setting[shown], "curve", 0, y_by_setting=by_setting))
    return lorenz_chart(series)


def lorenz_chart(series: list[Series]) -> Chart:
    return Chart(
        "The nearer to the dashed line, the more equal (Lorenz curve)",
        Axis("Providers, least served first", percent=True),
        Axis("Their share of attention", percent=True),
        [*series, Series("All equal", [0, 1], [0, 1], "dashed", "muted")],
    )


def _bars(estimates: Estimates, exposure: ProviderShares, shown: int) -> Chart:
    names = [words.shortened(name, 24) for name in exposure.names.head(MOST_BARS)]
    places = np.arange(len(names))
    series = [Series(estimates.names[0], numbers(exposure.shares[0, places]), numbers(places - 0.2), "bars", "muted")]
    if shown:
        after = exposure.shares[exposure.cells.index(estimates.cells[shown]), places]
        series.append(Series(estimates.names[shown], numbers(after), numbers(places + 0.2), "bars"))
    return Chart("The best served providers", Axis("Share of attention", percent=True), Axis(names=names), series)


def _movers(estimates: Estimates, exposure: ProviderShares, direction: int) -> Table:
    moves, most = direction * (exposure.shares - exposure.shares[0]), min(MOST_MOVERS, len(exposure.names))
    best = np.sort(np.argpartition(-moves, most - 1)[:, :most])
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(moves, best, 1), kind="stable"), 1)

    def row(cell: int, provider: int) -> tuple[str, ...]:
        if moves[cell, provider] <= 1e-9:
            return "", "", ""
        return words.shortened(exposure.names[provider]), *map(words.share, exposure.shares[[0, cell], provider])

    rows: list[list[Text]] = []
    for providers in best.T.tolist():
        columns = zip(*(row(cell, provider) for cell, provider in enumerate(providers)), strict=True)
        rows.append([Live(_by_setting(estimates, exposure, texts)) for texts in columns])
    name, title = ("gainers", "Who gains most attention") if direction > 0 else ("losers", "Who loses most attention")
    return Table(name, title, ["Provider", estimates.names[0], Live(estimates.names)], rows, needs_providers=True)


def _largest(estimates: Estimates, exposure: ProviderShares, shown: int) -> Table:
    """What the search shows before anything is typed."""
    search = exposure.for_search
    columns = [search["shares"][at] for at in ([0, shown] if estimates.has_settings else [0])]
    header: list[Text] = ["Provider", "Rank", *estimates.columns(_attention(estimates))]
    rows: list[list[Text]] = [
        [name, f"{at + 1}", *(search["texts"][column[at]] for column in (*columns, *search["sizes"]))]
        for at, name in enumerate(search["names"][:MOST_FOUND])
    ]
    notes = [
        "The rank is by attention in the unchanged lists." if estimates.has_settings else "The rank is by attention."
    ]
    if exposure.sizes:
        notes.append(SIZES_MEANING)
    if len(exposure.names) > MOST_NAMES:
        notes.append(f"The search covers the {MOST_NAMES:,} best served; providers.parquet has all.")
    return Table("found", "", [*header, *(SIZES[name] for name in exposure.sizes)], rows, " ".join(notes))


def _groups(estimates: Estimates) -> list[Table]:
    """The largest groups, against their shares of the catalogue and of demand."""
    table = estimates.with_places(estimates.run.table("groups")).sort("setting", maintain_order=True)
    unchanged = table.filter(pl.col("catalogue") > 0, setting=0)
    most = min(max(MOST_GROUP_VALUES // len(estimates.cells), FEWEST_GROUPS), MOST_GROUPS)
    shown = unchanged.filter(pl.col("catalogue").rank("ordinal", descending=True) <= most)
    sizes = [name for name in SIZES if shown[name].count()]

    def entry(row: dict) -> Entry:
        ratio = estimate(figures(row, "ratio", "ratio_low", "ratio_high"), "{:.2f}".format)
        detail = f"{ratio.text}× its demand" + (f" ({ratio.detail})" if ratio.detail else "")
        return Entry(words.share(*figures(row, "exposure")), "" if row["ratio"] is None else detail)

    rows: list[list[Text]] = []
    for group in shown.iter_rows(named=True):
        entries = [entry(row) for row in table.filter(group=group["group"]).iter_rows(named=True)]
        members = words.count(group["providers"], "provider") if group["providers"] else "items that have none"
        name = Entry(words.shortened(group["group"]), members)
        rows.append([name, *map(words.share, figures(group, *sizes)), *estimates.columns(entries)])
    header: list[Text] = ["Group", *(SIZES[name] for name in sizes), *estimates.columns(_attention(estimates))]
    note = SIZES_MEANING
    if "demand" in sizes:
        note += " A group at 1× gets as much attention as it has demand; in brackets is the 95% interval."
    if len(shown) < len(unchanged):
        note += f" These are the {len(shown)} largest of {len(unchanged):,} groups; groups.parquet has all."
    return [Table("groups", "Groups of providers", header, rows, note)] if rows else []

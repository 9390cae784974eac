"""For those who reproduce the papers: their tables and box plots, curves against lambda, and the exact optimum."""

import numpy as np
import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.display.formats import TextTable
from distfair.report import papers, words
from distfair.report.charts import Axis, Chart, Figure, Number, Series, numbers
from distfair.report.estimates import Estimates
from distfair.report.parts import Section, Table
from distfair.report.sections.tradeoff import by_policy, frontier
from distfair.runs.run import Run

SAMPLED_USERS, FEWEST_USERS, MOST_BOXES, MOST_CURVES, MOST_POLICIES, MOST_ROWS = 2000, 20, 12, 5, 4, 40
BOXED = {
    "paper_unfairness": "paper_unfairness, by class of user",
    "paper_ndcg": "paper_ndcg, by class of user. It is not accuracy.",
    "unfairness": "unfairness, by class of user",
}
QUALITIES = (0.95, 0.9, 0.8)
PAPER_METRICS = (
    "The paper_ metrics are what the code of Borges and Stefanidis computes, and decide nothing here. paper_ndcg"
    " ignores the order of a list, so it can rise with noise while accuracy (ndcg) falls. Boxes"
    " span the middle half of a sample of users, and whiskers the middle 90%."
)


def section(estimates: Estimates) -> Section | None:
    run = estimates.run
    noisy = words.spread_over([cell for cell in estimates.cells if cell.reranker == "none"], MOST_BOXES)
    tables = [*papers.tables([run]), papers.coverage_table(run, MOST_ROWS)]
    parts: list = [part for table in tables if table for part in _split(table)]
    if papers.their_noise(estimates.cells):
        parts.insert(0, "In Tables 2 to 5, Unfairness and NDCG are the paper's own measures, not those shown above.")
    if len(noisy) > 1:
        parts += [*_split(papers.noise_table(run, noisy)), PAPER_METRICS, _by_class(estimates, noisy)]
    optimum = _optimum(estimates)
    parts += [_lambdas(estimates), Figure("", optimum, 1, 380), *_optimum_shares(estimates), _tau(run)]
    parts = [part for part in parts if not isinstance(part, Figure) or part.charts]
    measured = [frontier(estimates, "unfairness")] if "unfairness" in estimates.metrics else []
    files = [Figure("frontier", [*measured, *optimum], height=400)]
    return (
        Section("papers", "Papers", "For those who reproduce the papers", parts, files, folded=True) if parts else None
    )


def _split(table: TextTable, most: int = 7) -> list[Table]:
    """A table too wide for A4 continues below itself."""
    header, width = table.full_header, len(table.header) - 1
    step = -(-width // -(-width // most))
    return [
        Table(
            "",
            table.title if first == 1 else "",
            [header[0], *header[first : first + step]],
            [[row[0], *row[first : first + step]] for row in table.rows],
            table.note if first + step > width else "",
        )
        for first in range(1, width + 1, step)
    ]


def _by_class(estimates: Estimates, cells: list[Cell]) -> Figure:
    """The paper's box plots for its own noise, then our measures for all noise."""
    names = words.classes(estimates.record) or ["all"]
    theirs = [BASELINE, *words.spread_over(papers.their_noise(estimates.cells), MOST_BOXES - 1)]
    boxed = {"paper_unfairness": theirs, "paper_ndcg": theirs, "unfairness": cells}
    boxed = {metric: shown for metric, shown in boxed.items() if metric in estimates.metrics and len(shown) > 1}
    charts = []

    def across(shown: list[Cell]) -> tuple[Axis, list[int], list[list[Number]]]:
        """The axis, the cells' places in the run, and each class's places on the axis."""
        x = [numbers(np.arange(len(shown)) + 0.24 * (at - (len(names) - 1) / 2)) for at in range(len(names))]
        return Axis("noise", names=list(map(words.noise_name, shown))), [estimates.places[cell] for cell in shown], x

    for metric, by_class in _sampled(estimates.run, list(boxed), names).items():
        (axis, places, x), series = across(boxed[metric]), []
        for at, values in enumerate(by_class):
            known = values[~np.isnan(values[:, places]).any(1)][:, places]
            if len(known) >= FEWEST_USERS:
                median, *spread = map(numbers, np.percentile(known, [50, 5, 25, 75, 95], axis=0))
                series.append(Series(names[at], x[at], median, "boxes", at, spread=spread))
        charts += [Chart(BOXED[metric], axis, Axis(metric), series)] if series else []
    (axis, places, x), accuracy, series = across(cells), estimates.record.accuracy_metric, []
    for at, name in enumerate(names):
        mean, *spread = map(numbers, estimates.means(accuracy, name)[:, places])
        series.append(Series(name, x[at], mean, "dots", at, spread=spread))
    charts.append(Chart(f"Accuracy ({accuracy}), by class of user, with 95% intervals", axis, Axis(accuracy), series))
    return Figure("classes", charts, 1, 280)


def _sampled(run: Run, metrics: list[str], classes: list[str]) -> dict[str, list[np.ndarray]]:
    """For each metric and class, [users, cells], from the first shards."""
    stored = sum(name.startswith("users/") for name in run.record.files)
    if not stored or not metrics:
        return {}
    shards = -(-SAMPLED_USERS * stored // (run.record.kept_users or run.record.data.evaluated_users))
    # A shard has each user's cells in consecutive rows.
    width = len(run.record.cells)
    rows = run.scan_users(shards).select("class", *metrics).head(SAMPLED_USERS * width).collect()
    labels = rows["class"].gather_every(width).cast(pl.String).fill_null("all").to_numpy()
    members = [(labels == name) | (name == "all") for name in classes]
    return {metric: [rows[metric].to_numpy().reshape(-1, width)[each] for each in members] for metric in metrics}


def _lambdas(estimates: Estimates) -> Figure:
    """For each re-ranker, accuracy and the metric of its goal against its strength."""
    record, charts = estimates.record, []
    curves: dict[str, dict[Cell, list[int]]] = {}
    for at, cell in enumerate(estimates.cells):
        if cell.reranker != "none" and cell.strength:
            curves.setdefault(cell.reranker, {}).setdefault(Cell(cell.noise, cell.scale), []).append(at)
    for name, by_noise in list(curves.items())[:MOST_POLICIES]:
        grid = np.unique([estimates.cells[at].strength or 0 for places in by_noise.values() for at in places])
        axis = Axis("lambda", log=bool(len(grid) > 2 and np.diff(grid).max() > 10 * np.diff(grid).min()))
        goal = record.policies[name].goal if name in record.policies else None
        goal = goal or ("apcr" if "apcr" in estimates.metrics else "unfairness")
        for metric in (record.accuracy_metric, goal) if len(grid) > 1 and goal in estimates.metrics else ():
            series = [
                Series(
                    f"noise {words.noise_name(noise)}",
                    [estimates.cells[at].strength for at in places],
                    numbers(estimates.means(metric)[0, places]),
                    colour=colour,
                    labels=[estimates.names[at] for at in places],
                )
                for colour, (noise, places) in enumerate(words.spread_over(list(by_noise.items()), MOST_CURVES))
            ]
            charts.append(Chart(f"{name}: {metric} against lambda", axis, Axis(metric), series))
    return Figure("lambdas", charts, 2, 260)


def _on_the_optimums_users(estimates: Estimates) -> pl.DataFrame:
    return estimates.with_places(estimates.run.optimum_shares).sort("setting")


def _optimum(estimates: Estimates) -> list[Chart]:
    run = estimates.run
    if not run.has("optimum") or run.optimum.is_empty() or len(run.optimum_shares) != len(estimates.cells):
        return []
    axes = "ndcg_quality", "unfairness"
    shares = _on_the_optimums_users(estimates)
    series = by_policy(estimates, *(numbers(shares[name].to_numpy()) for name in axes))
    x, y = (numbers(run.optimum[name].to_numpy()) for name in axes)
    title = f"No policy can pass the exact optimum ({run.optimum['users'][0]:,} users)"
    return [Chart(title, Axis(axes[0]), Axis(axes[1]), [*series, Series("exact optimum", x, y, "curve", "ink")])]


def _optimum_shares(estimates: Estimates) -> list[Table]:
    if not estimates.run.has("optimum_shares"):
        return []
    noisy, reranked = pl.col("noise") != "none", pl.col("reranker") != "none"
    alone = estimates.run.optimum_shares.filter(noisy ^ reranked).drop_nulls("share").sort("ndcg_quality")
    rows = []
    for (policy,), cells in alone.group_by(pl.when(noisy).then("noise").otherwise("reranker"), maintain_order=True):
        shares = np.interp(QUALITIES, cells["ndcg_quality"], cells["share"], np.nan, np.nan)
        if not np.isnan(shares).all():
            rows.append((np.nanmean(shares), [policy, *("–" if np.isnan(each) else f"{each:.0%}" for each in shares)]))
    table = TextTable(
        "The share that each policy removes of the unfairness that the optimum removes",
        ["policy", *(f"at ndcg_quality {quality:.2f}" for quality in QUALITIES)],
        [row for _, row in sorted(rows, reverse=True)],
        note="Interpolated between settings; – is outside those that were tried.",
    )
    return _split(table) if rows else []


def _tau(run: Run) -> Figure:
    tau = (
        run.scan("population").select("tau").head(5 * SAMPLED_USERS).collect().to_series()
        if run.has("population")
        else None
    )
    if tau is None or len(tau) < 5 * FEWEST_USERS or not tau.sum():
        return Figure("tau", [])
    users, edges = np.histogram(tau.drop_nulls().to_numpy(), 20)
    steps = Series("users", numbers(edges.repeat(2)), numbers([0, *users.repeat(2) / len(tau), 0]), "curve")
    title = "Users' tolerance for other providers: tau, the entropy of those in their history"
    return Figure("tau", [Chart(title, Axis("tau (nats)"), Axis("share of users", percent=True), [steps])], 1, 240)

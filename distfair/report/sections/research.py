"""For those who reproduce the papers: their tables, curves against lambda, and the exact optimum."""

import math

import numpy as np
import polars as pl

from distfair.cells import Cell
from distfair.display.formats import TextTable
from distfair.report import papers, words
from distfair.report.charts import Axis, Chart, Figure, Series, numbers
from distfair.report.estimates import Estimates
from distfair.report.parts import Part, Section, Table
from distfair.report.sections import classes
from distfair.report.sections.tradeoff import by_policy, frontier
from distfair.runs.run import Run

MOST_CURVES, MOST_POLICIES, MOST_ROWS, MOST_COLUMNS = 5, 4, 40, 7
QUALITIES = (0.95, 0.9, 0.8)
TAU_USERS, FEWEST_TAU_USERS = 10_000, 100


def section(estimates: Estimates) -> Section | None:
    run = estimates.run
    parts: list[Part] = []
    if papers.their_noise(estimates.cells):
        parts.append("In Tables 2 to 5, Unfairness and NDCG are the paper's own measures, not those shown above.")
    for table in filter(None, [*papers.tables([run]), papers.coverage_table(run, MOST_ROWS)]):
        parts += _split(table)
    noisy = words.spread_over([cell for cell in estimates.cells if cell.reranker == "none"], classes.MOST_BOXES)
    if len(noisy) > 1:
        parts += [*_split(papers.noise_table(run, noisy)), classes.CAPTION, classes.figure(estimates, noisy)]
    optimum = _optimum(estimates)
    parts += [_lambdas(estimates), Figure("", optimum, 1, 380), *_optimum_shares(estimates), _tau(run)]
    parts = [part for part in parts if not isinstance(part, Figure) or part.charts]
    if not parts:
        return None
    measured = [frontier(estimates, "unfairness")] if "unfairness" in estimates.metrics else []
    file = Figure("frontier", [*measured, *optimum], height=400)
    return Section("papers", "Papers", "For those who reproduce the papers", parts, [file], folded=True)


def _split(table: TextTable) -> list[Table]:
    """A table too wide for A4 continues below itself."""
    header, width = table.full_header, len(table.header) - 1
    step = math.ceil(width / math.ceil(width / MOST_COLUMNS))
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


def _optimum(estimates: Estimates) -> list[Chart]:
    run = estimates.run
    if not run.has("optimum") or run.optimum.is_empty() or len(run.optimum_shares) != len(estimates.cells):
        return []
    axes = "ndcg_quality", "unfairness"
    shares = estimates.with_places(run.optimum_shares).sort("setting")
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
    tau = run.scan("population").select("tau").head(TAU_USERS).collect().to_series().drop_nulls()
    if len(tau) < FEWEST_TAU_USERS or not tau.sum():
        return Figure("tau", [])
    users, edges = np.histogram(tau.to_numpy(), 20)
    steps = Series("users", numbers(edges.repeat(2)), numbers([0, *users.repeat(2) / len(tau), 0]), "curve")
    title = "Users' tolerance for other providers: tau, the entropy of those in their history"
    return Figure("tau", [Chart(title, Axis("tau (nats)"), Axis("share of users", percent=True), [steps])], 1, 240)

"""The report's figures, as SVG. None grows with the number of users or providers."""

import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, NullLocator

from distfair.cells import BASELINE, Cell
from distfair.display.formats import printable
from distfair.report.overview import noise_name, spread_over
from distfair.runs.run import Run, cell_of, is_cell
from distfair.statistics.summary import means

# Okabe and Ito's colours, which people with colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#8a8f98",
)
COLOURS = {"equity": GREEN, "gaussian": BLUE, "uniform": SKY, "gumbel": PURPLE, "far": RED, "pfar": ORANGE}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "distfair",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
}
WIDTH, BOX_USERS, MOST_BOXES, MOST_CURVES, MOST_BARS = 10, 5000, 12, 5, 20


class Picture(NamedTuple):
    name: str
    title: str
    caption: str
    svg: bytes


def pictures(run: Run) -> Iterator[Picture]:
    """Each drawing function's docstring is its title and caption. One that has nothing to show returns None."""
    drawings: list[Callable[[Run], Figure | None]] = [frontier, coverage, classes, lambdas, providers, tau]
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        for draw in drawings:
            if figure := draw(run):
                # Laid out here, or saving would draw it twice.
                ConstrainedLayoutEngine().execute(figure)
                figure.set_layout_engine(None)
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
                title, _, caption = (draw.__doc__ or "").partition("\n")
                yield Picture(draw.__name__, title, " ".join(caption.split()), svg.getvalue())


def _figure(rows: int, columns: int, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _policies(axes: Axes, table: pl.DataFrame, x: str, y: str) -> None:
    """A line for each policy alone, from the unchanged lists outwards; and a dot for each combination."""
    noisy, reranked = pl.col("noise") != "none", pl.col("reranker") != "none"
    start, mixed = table.filter(is_cell(BASELINE)), table.filter(noisy & reranked)
    if len(mixed):
        axes.plot(mixed[x], mixed[y], ".", color="#c4c8ce", markersize=3, label="noise and re-ranking together")
    alone = table.filter(noisy ^ reranked).with_columns(policy=pl.when(noisy).then("noise").otherwise("reranker"))
    for (policy,), rows in alone.group_by("policy", maintain_order=True):
        line = pl.concat([start, rows.drop("policy")]) if len(rows) > 1 else rows
        axes.plot(line[x], line[y], "o-", color=COLOURS.get(policy), markersize=3 if len(rows) > 1 else 6, label=policy)
    axes.plot(start[x], start[y], "s", color="black", markersize=5, label="unchanged")


def _against_accuracy(axes: Axes, run: Run, metric: str) -> None:
    record, accuracy = run.record, pl.col(run.record.accuracy_metric)
    table = means(run.summary).with_columns(kept=accuracy / accuracy.first())
    _policies(axes, table, "kept", metric)
    axes.axvline(1 - record.budget, color=GREY, linestyle="--", linewidth=1, label="budget")
    for row in run.decision.filter(pl.col("metric") == metric).iter_rows(named=True):
        chosen = table.filter(is_cell(cell_of(row)))
        axes.plot(
            chosen["kept"],
            chosen[metric],
            "o",
            markersize=12,
            fillstyle="none",
            color="black",
            label=f"chosen: {cell_of(row)}",
        )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.5g}%"))
    axes.set_xlabel(f"{record.accuracy_metric} kept (higher is better)")


def frontier(run: Run) -> Figure | None:
    """The frontier
    Each point is a setting, and the best lie low and to the right. No policy can pass the exact optimum, which is
    solved for a sample of users; the policies beside it are measured on those same users."""
    figure, axes = _figure(1, 1 + (len(run.optimum) > 0), 4.2)
    _against_accuracy(axes[0, 0], run, "unfairness")
    axes[0, 0].set(title=f"All {run.record.data.evaluated_users:,} users", ylabel="unfairness (lower is better)")
    axes[0, 0].legend(fontsize=8.5)
    if len(run.optimum):
        optimum, right = run.optimum, axes[0, 1]
        [best] = right.plot(optimum["ndcg_quality"], optimum["unfairness"], color="black", linewidth=1.2, zorder=5)
        _policies(right, run.optimum_shares, "ndcg_quality", "unfairness")
        right.set(
            title=f"Beside the exact optimum, on {optimum['users'][0]:,} users",
            xlabel="ndcg_quality (higher is better)",
        )
        right.legend([best], ["exact optimum"], fontsize=8.5)
    return figure


def coverage(run: Run) -> Figure | None:
    """Provider coverage
    The best settings lie high and to the right."""
    if not run.record.data.providers or len(run.record.cells) == 1:
        return None
    figure, [[axes]] = _figure(1, 1, 3.6)
    _against_accuracy(axes, run, "apcr")
    axes.set_ylabel("APCR (higher is better)")
    figure.legend(loc="outside right upper", fontsize=8.5)
    return figure


def classes(run: Run) -> Figure | None:
    """What noise does to each class
    Boxes span the middle half of users, and whiskers the middle 90%. The first two rows are the paper's own measures;
    the third holds attention against the noiseless relevance. Large runs show a sample of users."""
    record = run.record
    cells = spread_over([cell for cell in record.cells if cell.reranker == "none"], MOST_BOXES)
    if len(cells) == 1:
        return None
    shards = -(-BOX_USERS * sum(name.startswith("users/") for name in record.files) // record.data.evaluated_users)
    names = [name for name in record.segments[1:] if "=" not in name] or ["all"]
    figure, rows = _figure(3, 1, 6.4)
    for [axes], metric in zip(rows, ("paper_unfairness", "paper_ndcg", "unfairness"), strict=True):
        values = run.values(metric, cells, shards)
        labels = run.population["class"].head(len(values)).fill_null("all").to_numpy()
        for at, (name, colour) in enumerate(zip(names, (SKY, ORANGE, GREEN), strict=False)):
            if (labels == name).any():
                low, lower, median, upper, high = np.nanpercentile(values[labels == name], [5, 25, 50, 75, 95], axis=0)
                x = np.arange(len(cells)) + 0.24 * (at - (len(names) - 1) / 2)
                axes.vlines(x, low, high, color="#444444", linewidth=0.8, zorder=1)
                axes.vlines(x, lower, upper, color=colour, linewidth=13, label=name, zorder=2)
                axes.plot(x, median, "_", color="black", markersize=13)
        axes.set_xticks(range(len(cells)), [noise_name(cell).replace(" ", "\n") for cell in cells])
        axes.set_ylabel(metric)
        axes.grid(axis="x", visible=False)
    figure.legend(*rows[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def lambdas(run: Run) -> Figure | None:
    """Accuracy and fairness against lambda
    A dashed line marks the accuracy budget, and a dot the lambda that spends it."""
    record, table = run.record, means(run.summary).filter(pl.col("reranker") != "none")
    kinds = table["reranker"].unique(maintain_order=True).head(4)
    if not len(kinds):
        return None
    noises = spread_over(table.select("noise", "scale").unique(maintain_order=True).rows(), MOST_CURVES)
    figure, axes = _figure(2, len(kinds), 5)
    for top in axes[0, 1:]:
        top.sharey(axes[0, 0])
    for (top, bottom), kind in zip(axes.T, kinds, strict=True):
        fairness = "apcr" if record.data.providers and kind != "equity" else "unfairness"
        grid = table.filter(pl.col("reranker") == kind, pl.col("lambda") > 0)["lambda"].unique().sort().to_numpy()
        logarithmic = len(grid) > 2 and np.diff(grid).max() > 10 * np.diff(grid).min()
        for noise, colour in zip(noises, (BLUE, ORANGE, GREEN, RED, PURPLE), strict=False):
            here = pl.col("noise").eq(noise[0]) & pl.col("scale").eq_missing(noise[1]) & (pl.col("reranker") == kind)
            curve = table.filter(here, (pl.col("lambda") > 0) | (not logarithmic))
            for panel, metric in ((top, record.accuracy_metric), (bottom, fairness)):
                panel.plot(
                    curve["lambda"], curve[metric], ".-", markersize=3, color=colour, label=noise_name(Cell(*noise))
                )
                for spent in (
                    run.budget.filter(here, pl.col("segment") == "all", "reached")["lambda"] if len(curve) else ()
                ):
                    height = np.interp(spent, curve["lambda"], curve[metric].to_numpy())
                    panel.plot(spent, height, "o", color=colour, markeredgecolor="black")
                    if panel is top:
                        panel.axhline(height, color=colour, linestyle="--", linewidth=0.8)
        top.set(title=kind, ylabel=record.accuracy_metric)
        bottom.set(xlabel="lambda", ylabel=fairness)
        for panel in (top, bottom) if logarithmic else ():
            _logarithmic(panel, "x")
    if len(noises) > 1:
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(noises))
    return figure


def _logarithmic(axes: Axes, which: str) -> None:
    getattr(axes, f"set_{which}scale")("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def providers(run: Run) -> Figure | None:
    """Recommendations for each provider
    Places in all users' lists in a mean round, before and after the setting chosen for coverage."""
    record = run.record
    if not record.data.providers or "providers.parquet" not in record.files:
        return None
    chosen = [cell_of(row) for row in run.decision.filter(pl.col("metric") == "apcr").iter_rows(named=True)]
    slots = {
        cell: run.scan_providers()
        .filter(is_cell(cell))
        .select("provider", pl.col("slots") / record.definitions.rounds)
        .collect()
        for cell in [BASELINE, *chosen]
    }
    names, before = slots[BASELINE]
    top, many = np.argsort(-before.to_numpy(), kind="stable")[:MOST_BARS], len(names) > MOST_BARS
    figure, [axes] = _figure(1, 1 + many, 1.6 + 0.17 * len(top))
    for at, ((cell, rows), colour) in enumerate(zip(slots.items(), (GREY, RED), strict=False)):
        label, amounts = "unchanged" if cell == BASELINE else str(cell), rows["slots"].to_numpy()
        axes[0].barh(np.arange(len(top)) + 0.4 * at, amounts[top], 0.4, color=colour, label=label)
        if many and amounts.any():
            ranks = np.unique(np.geomspace(1, np.count_nonzero(amounts), 300).round().astype(int))
            axes[1].plot(
                ranks,
                np.sort(amounts)[::-1][ranks - 1],
                color=colour,
                label=f"{label}: {np.count_nonzero(amounts):,} appear",
            )
    labels = [printable(name if len(name) <= 28 else f"{name[:27]}…") for name in names.gather(top)]
    axes[0].set_yticks(np.arange(len(top)) + 0.2 * (len(slots) - 1), labels)
    axes[0].set(ylim=(len(top) - 0.3, -0.5), xlabel="places", title=f"The {len(top)} most recommended" if many else "")
    axes[0].grid(axis="y", visible=False)
    if many:
        axes[1].set(title=f"All {len(names):,} providers", xlabel="provider's rank", ylabel="places")
        _logarithmic(axes[1], "x")
        _logarithmic(axes[1], "y")
    axes[-1].legend(loc="lower left" if many else "lower right")
    return figure


def tau(run: Run) -> Figure | None:
    """Users' tolerance for other providers
    Tau is the entropy of the providers in a user's history. PFAR multiplies its bonus by it."""
    if not run.population["tau"].sum():
        return None
    figure, [[axes]] = _figure(1, 1, 2.4)
    axes.stairs(*np.histogram(run.population["tau"].to_numpy(), 40), fill=True, color=BLUE)
    axes.set(xlabel="tau (nats)", ylabel="users")
    return figure

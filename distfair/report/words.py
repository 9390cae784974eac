"""Plain words for metrics, segments and settings, and how each kind of figure is written."""

import math
from collections.abc import Callable

from distfair.cells import BASELINE, Cell
from distfair.display.formats import number
from distfair.display.text import printable
from distfair.runs.record import Record
from distfair.statistics.advice import accuracy_name
from distfair.statistics.segments import is_class

METRICS = {
    "ndcg": "Accuracy",
    "ndcg_quality": "Closeness to the model's order",
    "recall": "Choices found",
    "full_recall": "Choices found, of all",
    "precision": "Listed items chosen",
    "hit_rate": "Lists with a chosen item",
    "mrr": "Height of the first chosen item",
    "map": "Average precision",
    "provider_gini": "Inequality between providers",
    "top_provider_share": "Attention to the top 1% of providers",
    "providers_shown": "Providers shown at all",
    "providers_per_list": "Providers in a list",
    "apcr": "Share of all providers in a list",
    "unfairness": "Unfairness to items",
    "item_gini": "Inequality between items",
    "catalog_coverage": "Items shown at all",
    "popularity": "Popularity of listed items",
    "novelty": "Novelty",
    "tail_share": "Places for less popular items",
    "popularity_lift": "Pull towards popular items",
    "miscalibration": "Distance from users' usual providers",
    "ee_loss": "Distance from ideal attention",
    "ee_disparity": "Unevenness of a user's attention",
    "ee_relevance": "Attention to chosen items",
    "paper_ndcg": "The paper's NDCG",
    "paper_unfairness": "The paper's unfairness",
}
SHARES = {
    *("top_provider_share", "providers_shown", "apcr", "unfairness", "catalog_coverage"),
    *("popularity", "tail_share", "hit_rate"),
}
GINI_SCALE = "0 if all get the same, 1 if one gets all"
LONGEST_NAME = 60


def metric_name(metric: str, record: Record) -> str:
    if metric == record.accuracy_metric:
        return accuracy_name(record).capitalize()
    if metric == "top_provider_share" and record.data.providers <= 100:
        return "Attention to the top provider"
    name, _, cutoff = metric.partition("@")
    return METRICS.get(name, name) + (f" in the top {cutoff}" if cutoff else "")


def in_order(metrics: list[str]) -> list[str]:
    """The most telling first, and users' own last."""
    places = {name: at for at, name in enumerate(METRICS)}
    return sorted(metrics, key=lambda metric: places.get(metric.partition("@")[0], len(places)))


def accuracy_meaning(record: Record) -> str:
    if record.accuracy_metric == "ndcg":
        return "how high the lists rank what users went on to choose"
    return "how closely the lists keep to the model's own order, as the run was not told what users went on to choose"


def share(value: float) -> str:
    """As a percentage of three digits, or of two below 1%."""
    if math.isnan(value):
        return "–"
    size = float(f"{abs(value):.3g}")
    if size >= 0.01:
        return f"{value:.{1 if size >= 0.1 else 2}%}"
    return f"{value:.{-1 - math.floor(math.log10(float(f'{size:.2g}')))}%}" if size >= 1e-9 else "0%"


def writer(metric: str) -> Callable[[float], str]:
    if metric.partition("@")[0] in SHARES:
        return share
    if metric == "providers_per_list":
        return lambda value: "–" if math.isnan(value) else f"{value:.2f}"
    return lambda value: "–" if math.isnan(value) else number(value)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def budget_text(budget: float) -> str:
    return f"{100 * budget:.3g}%"


def shortened(name: str, most: int = LONGEST_NAME) -> str:
    return printable(name if len(name) <= most else f"{name[: most - 1]}…")


def setting_name(cell: Cell, record: Record) -> str:
    if cell != BASELINE:
        return str(cell)
    return "As served" if record.kind == "audit" else "Unchanged" if len(record.cells) > 1 else "This run"


def noise_name(cell: Cell) -> str:
    return "none" if cell.noise == "none" else f"{cell.noise} {cell.scale:g}"


def classes(record: Record) -> list[str]:
    return [segment for segment in record.segments if is_class(segment)]


def segment_name(segment: str, record: Record) -> tuple[str, str]:
    """Its name, and who is in it where the name does not say."""
    if segment == "all":
        return "All users", ""
    if "=" in segment:
        return shortened(segment), ""
    low, high = (math.ceil(bound) for bound in record.data.class_bounds or (0, 0))
    between = f"{low:,} to {high - 1:,}" if high - 1 > low else f"{low:,}"
    sizes = {"sparse": f"under {low:,}", "regular": between, "dedicated": f"{high:,} or more"}
    names = {"sparse": "Shortest histories", "regular": "Middling histories", "dedicated": "Longest histories"}
    return f"{names[segment]} ({segment})", f"{sizes[segment]} past interactions" if record.data.class_bounds else ""


def spread_over(items: list, most: int) -> list:
    """At most `most` of them, evenly, with both ends."""
    return items if len(items) <= most else [items[round(at * (len(items) - 1) / (most - 1))] for at in range(most)]


def policies_of(cell: Cell) -> list[str]:
    return [name for name in (cell.noise, cell.reranker) if name != "none"]


def without_repeats(metrics: list[str], record: Record) -> list[str]:
    """The papers' own are in their section, and the largest cut-off repeats the bare name."""
    return [name for name in metrics if not name.startswith("paper_") and not name.endswith(f"@{record.definitions.k}")]

"""What noise does to each class of user: the paper's box plots, and accuracy beside them."""

import numpy as np

from distfair.cells import BASELINE, Cell
from distfair.report import papers, words
from distfair.report.charts import Axis, Chart, Figure, Number, Series, numbers
from distfair.report.estimates import Estimates
from distfair.runs.run import Run

SAMPLED_USERS, FEWEST_USERS, MOST_BOXES = 2000, 20, 12
CAPTION = (
    "The paper_ metrics are what the code of Borges and Stefanidis computes, and decide nothing here. paper_ndcg"
    " ignores the order of a list, so it can rise with noise while accuracy (ndcg) falls. Boxes span the middle half of"
    " a sample of users, and whiskers the middle 90%."
)
TITLES = {
    "paper_unfairness": "paper_unfairness, by class of user",
    "paper_ndcg": "paper_ndcg, by class of user. It is not accuracy.",
    "unfairness": "unfairness, by class of user",
}


def figure(estimates: Estimates, cells: list[Cell]) -> Figure:
    """The paper's measures are drawn only for the paper's own kinds of noise."""
    classes = words.classes(estimates.record) or ["all"]
    theirs = [BASELINE, *words.spread_over(papers.their_noise(estimates.cells), MOST_BOXES - 1)]
    boxed = {"paper_unfairness": theirs, "paper_ndcg": theirs, "unfairness": cells}
    metrics = [metric for metric, shown in boxed.items() if metric in estimates.metrics and len(shown) > 1]
    sample = _sample(estimates.run, metrics, classes)
    charts = [_boxes(estimates, metric, boxed[metric], values) for metric, values in sample.items()]
    charts.append(_accuracy(estimates, cells, classes))
    return Figure("classes", [chart for chart in charts if chart.series], columns=1, height=280)


def _sample(run: Run, metrics: list[str], classes: list[str]) -> dict[str, dict[str, np.ndarray]]:
    """By metric and class, [users, cells], from the first shards."""
    stored = sum(name.startswith("users/") for name in run.record.files)
    if not stored or not metrics:
        return {}
    shards = -(-SAMPLED_USERS * stored // (run.record.kept_users or run.record.data.evaluated_users))
    # A shard has each user's cells in consecutive rows.
    width = len(run.record.cells)
    rows = run.scan_users(shards).select("class", *metrics).head(SAMPLED_USERS * width).collect()
    labels = rows["class"].gather_every(width).to_numpy()
    members = {name: (labels == name) | (name == "all") for name in classes}
    values = {metric: rows[metric].to_numpy().reshape(-1, width) for metric in metrics}
    return {metric: {name: values[metric][members[name]] for name in classes} for metric in metrics}


def _boxes(estimates: Estimates, metric: str, cells: list[Cell], by_class: dict[str, np.ndarray]) -> Chart:
    places, series = [estimates.places[cell] for cell in cells], []
    for at, (name, values) in enumerate(by_class.items()):
        known = values[~np.isnan(values[:, places]).any(1)][:, places]
        if len(known) >= FEWEST_USERS:
            median, *spread = map(numbers, np.percentile(known, [50, 5, 25, 75, 95], axis=0))
            series.append(Series(name, _beside(cells, at, len(by_class)), median, "boxes", at, spread=spread))
    return Chart(TITLES[metric], _noise_axis(cells), Axis(metric), series)


def _accuracy(estimates: Estimates, cells: list[Cell], classes: list[str]) -> Chart:
    metric, places, series = estimates.record.accuracy_metric, [estimates.places[cell] for cell in cells], []
    for at, name in enumerate(classes):
        mean, *spread = map(numbers, estimates.means(metric, name)[:, places])
        series.append(Series(name, _beside(cells, at, len(classes)), mean, "dots", at, spread=spread))
    return Chart(f"Accuracy ({metric}), by class of user, with 95% intervals", _noise_axis(cells), Axis(metric), series)


def _noise_axis(cells: list[Cell]) -> Axis:
    return Axis("noise", names=[words.noise_name(cell) for cell in cells])


def _beside(cells: list[Cell], at: int, classes: int) -> list[Number]:
    """One class's places on that axis, clear of the other classes'."""
    return numbers(np.arange(len(cells)) + 0.24 * (at - (classes - 1) / 2))

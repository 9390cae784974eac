"""Figures as plain SVG files, for papers and slides.

Every run writes them, and Matplotlib would take longer over them than a small run takes in all.
"""

import math
from collections.abc import Callable
from xml.etree.ElementTree import Element, SubElement, tostring

from distfair.display.text import printable
from distfair.report.charts import PALETTE, Axis, Chart, Figure, Series

NAMED_COLOURS = {"ink": "#1c2024", "muted": "#8a8f98", "bad": "#c2410c"}
WIDTH, LETTER, LINE = 900, 6.8, 17  # pixels

Scale = Callable[[float], float]


def to_svg(figure: Figure) -> bytes:
    columns = min(figure.columns, len(figure.charts))
    width, height = WIDTH / columns, figure.height * math.ceil(len(figure.charts) / columns)
    root = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}")
    root.attrib |= {"width": str(WIDTH), "height": str(height), "font-family": "sans-serif", "font-size": "12"}
    _add(root, "rect", width=WIDTH, height=height, fill="white")
    for at, chart in enumerate(figure.charts):
        panel = _add(root, "g", transform=f"translate({width * (at % columns):g} {figure.height * (at // columns)})")
        _chart(panel, chart, width, figure.height)
    return tostring(root, encoding="utf-8")


def _add(parent: Element, tag: str, text: str = "", **attributes: float | str) -> Element:
    written = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, written)
    element.text = printable(text)
    return element


def _colour(series: Series) -> str:
    return NAMED_COLOURS[series.colour] if isinstance(series.colour, str) else PALETTE[series.colour % len(PALETTE)]


def _chart(panel: Element, chart: Chart, width: float, height: float) -> None:
    _add(panel, "text", chart.title, x=10, y=18, font_weight="bold")
    top, right, bottom = _legend(panel, chart, width), width - 24, height - (60 if chart.x.names else 48)
    xs = [x for series in chart.series for x in (*series.x, 0 if series.style == "bars" else None)]
    ys = [y for series in chart.series for row in (series.y, *series.spread) for y in row]
    # A list of names reads downwards.
    to_y, y_ticks = _scale(chart.y, ys, *((top, bottom) if chart.y.names else (bottom, top)))
    left = 34 + LETTER * max(len(label) for _, label in y_ticks)
    to_x, x_ticks = _scale(chart.x, [*xs, chart.budget], left, right)

    for y, label in y_ticks:
        if not chart.y.names:
            _add(panel, "line", x1=left, x2=right, y1=y, y2=y, stroke="#e8e8e8")
        _add(panel, "text", label, x=left - 6, y=y + 4, text_anchor="end")
    room = LETTER * (1 + max(len(word) for _, label in x_ticks for word in label.split()))
    for x, label in x_ticks[:: math.ceil(len(x_ticks) * room / (right - left + room))]:
        _add(panel, "line", x1=x, x2=x, y1=bottom, y2=bottom + 4, stroke="#444")
        for line, word in enumerate(label.split()):
            _add(panel, "text", word, x=x, y=bottom + 17 + 13 * line, text_anchor="middle")
    _add(panel, "path", d=f"M{left:g} {top:g}V{bottom:g}H{right:g}", fill="none", stroke="#444")
    _add(panel, "text", chart.x.title, x=(left + right) / 2, y=height - 12, text_anchor="middle")
    _add(panel, "text", chart.y.title, x=-(top + bottom) / 2, y=18, text_anchor="middle", transform="rotate(-90)")
    if chart.budget is not None:
        x = to_x(chart.budget)
        _add(panel, "line", x1=x, x2=x, y1=top, y2=bottom, stroke="#8a8f98", stroke_dasharray="4 3")
        _add(panel, "text", "budget", x=x + 4, y=bottom - 6, fill="#5b616b")
    for series in chart.series:
        _series(_add(panel, "g", fill=_colour(series), stroke=_colour(series)), series, to_x, to_y)
    for series in chart.series:
        if chart.marked in series.settings:
            at = series.settings.index(chart.marked)
            if (x_value := series.x[at]) is not None and (y_value := series.y[at]) is not None:
                _add(panel, "circle", cx=to_x(x_value), cy=to_y(y_value), r=8, fill="none", stroke="black")
                _add(panel, "text", series.labels[at], x=to_x(x_value) + 12, y=to_y(y_value) + 4)
                break


def _legend(panel: Element, chart: Chart, width: float) -> float:
    """Returns the height that it and the title take."""
    x, y = 10.0, 38
    for series in [series for series in chart.series if series.name and len(chart.series) > 1]:
        room = 28 + LETTER * len(series.name)
        if x + room > width:
            x, y = 10, y + LINE
        _add(panel, "rect", x=x, y=y - 9, width=10, height=10, fill=_colour(series))
        _add(panel, "text", series.name, x=x + 14, y=y)
        x += room
    return y + 14 if x > 10 else 32


def _scale(axis: Axis, values: list[float | None], start: float, end: float) -> tuple[Scale, list[tuple[float, str]]]:
    """From a value to its pixel; and the ticks, as pixel and label."""
    warp: Scale = math.log10 if axis.log else float
    known = [warp(value) for value in values if value is not None] or [0.0]
    low, high = min(known), max(known)
    margin = 0.04 * (high - low) or 0.05 * abs(high) or 1
    low, high = (-0.6, len(axis.names) - 0.4) if axis.names else (low - margin, high + margin)

    def pixel(value: float) -> float:
        return start + (warp(value) - low) / (high - low) * (end - start)

    if axis.names:
        return pixel, [(pixel(at), name) for at, name in enumerate(axis.names)]
    if axis.log and high - low >= 1:
        ticks = [10.0**power for power in range(math.ceil(low), math.floor(high) + 1)]
    else:
        ticks = _round_numbers(10**low, 10**high) if axis.log else _round_numbers(low, high)
    return pixel, [(pixel(tick), f"{100 * tick:g}%" if axis.percent else f"{tick:g}") for tick in ticks]


def _round_numbers(low: float, high: float) -> list[float]:
    power = 10 ** math.floor(math.log10((high - low) / 7))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) <= 7)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _series(group: Element, series: Series, to_x: Scale, to_y: Scale) -> None:
    points = [
        (at, to_x(x), to_y(y))
        for at, (x, y) in enumerate(zip(series.x, series.y, strict=True))
        if x is not None and y is not None
    ]
    if series.style in ("line", "curve", "dashed"):
        path = " ".join(f"{x:.1f},{y:.1f}" for _, x, y in points)
        dashes = "4 3" if series.style == "dashed" else "none"
        _add(group, "polyline", points=path, fill="none", stroke_width=1.5, stroke_dasharray=dashes)
    for at, x, y in points:
        ends = [to_y(end) for row in series.spread if (end := row[at]) is not None]
        if ends:
            _add(group, "line", x1=x, x2=x, y1=ends[0], y2=ends[-1])
        if series.style == "boxes":
            _add(group, "rect", x=x - 6, y=ends[2], width=12, height=ends[1] - ends[2])
            _add(group, "line", x1=x - 6, x2=x + 6, y1=y, y2=y, stroke="black")
        elif series.style == "bars":
            _add(group, "rect", x=to_x(0), y=y - 3, width=x - to_x(0), height=6)
        elif radius := {"line": 2.2, "dots": 4, "specks": 1.2}.get(series.style):
            _add(group, "circle", cx=x, cy=y, r=radius)

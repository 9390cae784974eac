"""Turns the page's parts into one HTML file that needs no network."""

import base64
import hashlib
import json
import re
import zlib
from functools import cache
from html import escape
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from distfair.display.text import CONTROLS
from distfair.report.charts import PALETTE, Chart
from distfair.report.parts import Entry, Live, Text

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("distfair.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
templates.filters["kind"] = lambda part: type(part).__name__


class Script(NamedTuple):
    text: str
    permit: str  # its hash; the page lets no other script run


def _permit(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


def _packed(content: bytes, level: int) -> str:
    return base64.b64encode(zlib.compress(content, level)).decode()


@cache
def plotly_script() -> Script:
    """Compressed, as it is 4.7 MB. It is read from Plotly's package, which is slow to import."""
    package = find_spec("plotly")
    assert package and package.origin
    script = (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()
    return Script(_packed(script, 4), _permit(script))


def _tame(text: str) -> str:
    """Control characters in a name could reorder the text around it."""
    return re.sub(f"[{CONTROLS}]", " ", text)


def _asset(name: str) -> str:
    return (files("distfair.report") / "templates" / name).read_text("utf-8")


class Renderer:
    """It gathers, while the templates run, what the page's script will need."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data: dict[str, Any] = data | {"live": [], "charts": [], "palette": PALETTE}

    def page(self, **values: Any) -> bytes:
        body = templates.get_template("body.html").render(page=self, **values)
        data = json.dumps(self.data, default=vars, ensure_ascii=False, separators=(",", ":"))
        script = "\n".join(['"use strict";', _asset("page.js"), _asset("charts.js")])
        page = templates.get_template("page.html").render(
            title=_tame(values["record"].name),
            style=_asset("style.css"),
            script=Script(script, _permit(script.encode())),
            plotly=plotly_script(),
            body=_tame(body),
            data=_packed(_tame(data).encode(errors="replace"), 5),
        )
        return page.encode(errors="replace")

    def chart(self, charts: list[Chart]) -> int:
        """Of several, a control picks one."""
        self.data["charts"].append(charts)
        return len(self.data["charts"]) - 1

    def now(self, text: Text) -> Entry:
        """As the page opens."""
        entry = text.entries[self.data["start"][text.follows]] if isinstance(text, Live) else text
        return Entry(entry) if isinstance(entry, str) else entry

    def element(self, tag: str, text: Text, **attributes: str) -> Markup:
        """The same as `fill` in page.js makes."""
        if isinstance(text, Live):
            attributes["data-live"] = str(len(self.data["live"]))
            self.data["live"].append(text)
        words, detail, tone, bar = self.now(text)
        content = f"<span{f' class={tone}' if tone else ''}>{escape(words)}</span>" if words else ""
        if detail:
            content += f"<small> {escape(detail)}</small>"
        if bar:
            content += f'<i class="bar {tone}" style="--low:{bar[0]};--at:{bar[1]};--high:{bar[2]}"></i>'
        written = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
        return Markup(f"<{tag}{written}>{content}</{tag}>")

    def cells(self, row: list[Text], header: list[Text]) -> Markup:
        """All but the first. On a phone, each shows its column's heading."""
        labels = [{"data-label": " ".join(self.now(heading)[:2]).strip()} for heading in header[1:]] or [{}] * (
            len(row) - 1
        )
        return Markup().join(self.element("td", text, **label) for text, label in zip(row[1:], labels, strict=True))

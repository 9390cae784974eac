"""What the page is made of.

All wording and rounding happen in Python. What a control changes is `Live`: it holds its text for each position of the
control, and the page's script only swaps them. So the page shows the same figures with scripts on and off.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from distfair.report.charts import Figure


class Entry(NamedTuple):
    text: str
    detail: str = ""  # in small print below it
    tone: Literal["", "good", "bad"] = ""
    bar: tuple[int, int, int] | None = None  # an interval's low end, estimate and high end, from 0 to 100; 50 is zero


class Live(NamedTuple):
    entries: Sequence[Entry | str]
    follows: Literal["setting", "budget"] = "setting"


Text = str | Entry | Live


@dataclass
class Table:
    name: str  # its id in the page
    title: str
    header: list[Text]
    rows: list[list[Text]]
    note: str = ""
    words: bool = False  # its columns hold words, not figures
    needs_providers: bool = False  # shown only for the settings whose figures for each provider are in the page


@dataclass
class Template:
    """A part with controls of its own: templates/NAME.html, with its values."""

    name: str
    values: dict[str, Any]


Part = str | Table | Figure | Template  # a string is a paragraph


@dataclass
class Section:
    name: str
    link: str  # in the menu
    title: str
    parts: list[Part]
    files: list[Figure] = field(default_factory=list)  # for figures/, beside those among the parts
    folded: bool = False
    follows_setting: bool = False

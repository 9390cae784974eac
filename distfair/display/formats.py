"""Tables as text, Markdown, CSV and JSON. Whatever users named stays text in each."""

import re
import textwrap
from dataclasses import dataclass, field
from itertools import groupby

import polars as pl
from rich.cells import cell_len

from distfair.display.text import CONTROLS
from distfair.display.text import printable as printable

WIDTH = 100  # of wrapped text


@dataclass
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    groups: list[str] = field(default_factory=list)  # a second header, above the first; equal neighbours are joined
    note: str = ""
    labels: int = 1  # how many columns hold words, not figures

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]

    @property
    def full_header(self) -> list[str]:
        groups = self.groups or [""] * len(self.header)
        return [f"{group} {name}".strip() for group, name in zip(groups, self.header, strict=True)]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.rows, dict.fromkeys(self.full_header, pl.String), orient="row")


Block = TextTable | str


def table_of(title: str, frame: pl.DataFrame) -> TextTable:
    def shown(value: object) -> str:
        return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    labels = next((at for at, kind in enumerate(frame.dtypes) if kind != pl.String), frame.width)
    return TextTable(title, frame.columns, [[shown(value) for value in row] for row in frame.rows()], labels=labels)


def number(value: float | None) -> str:
    """Three decimals, or three digits where that says more."""
    if value is None:
        return "–"
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.1 else f"{value:#.3g}"


def percent(change: float | None) -> str:
    return "–" if change is None else f"{change:+z.1%}"


def to_text(blocks: list[Block]) -> str:
    parts = (_aligned(block) if isinstance(block, TextTable) else block.split("\n") for block in blocks)
    return "\n\n".join("\n".join(printable(line).rstrip() for line in lines) for lines in parts)


def _aligned(table: TextTable) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    above, first = [], 0
    for name, count in table.spans:
        widths[first] += max(0, len(name) - sum(widths[first : first + count]) - 2 * (count - 1))
        room = sum(widths[first : first + count]) + 2 * (count - 1)
        above.append(f" {name} ".center(room, "─") if name and room > len(name) + 3 else name.rjust(room))
        first += count

    def padded(at: int, cell: str) -> str:
        padding = " " * (widths[at] - cell_len(cell))
        return cell + padding if at < table.labels else padding + cell

    lines = [above, *([padded(at, cell) for at, cell in enumerate(row)] for row in rows)]
    return [
        table.title,
        *("  " + "  ".join(line) for line in lines if line),
        *textwrap.wrap(table.note, WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False),
    ]


def to_markdown(blocks: list[Block]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*\[\]<>|&~#$@!]|(?<!\w)_|_(?!\w)|(?<=:)/|(?<=www)\.)", r"\\\1", printable(text))

    def rendered(block: Block) -> str:
        if isinstance(block, str):
            return "  \n".join(escaped(" ".join(line.split())) for line in block.split("\n"))
        rule = ["---" if at < block.labels else "--:" for at in range(len(block.header))]
        rows = [map(escaped, block.full_header), rule, *(map(escaped, row) for row in block.rows)]
        lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"### {escaped(block.title)}\n\n{lines}\n\n{escaped(block.note)}".rstrip()

    return "\n\n".join(map(rendered, blocks))


def to_csv(frame: pl.DataFrame, header: bool = True) -> str:
    """For people. A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    cells = pl.col(pl.String).str.replace_all(f"[{CONTROLS}]", " ")
    risky = cells.str.contains(r"^\s*[=+@-]|^\t") & ~cells.str.contains(r"^[+-]?\d+(\.\d+)?%?$")
    return frame.with_columns(pl.when(risky).then("'" + cells).otherwise(cells).name.keep()).write_csv(
        include_header=header
    )

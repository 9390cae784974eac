"""How a file of delimited text is laid out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    delimiter: str  # a space stands for any run of blanks
    names: list[str] = field(default_factory=list)
    quotes: str | None = None  # doubled, backslash or none; if None, whichever fits each row
    quote: str = '"'
    has_escapes: bool = False  # the first rows have quotes that a backslash escapes
    skipped_lines: int = 0  # before the first row
    above: int = 0  # rows among them that lie above the header
    header: str = ""  # its line, which returns where files were joined
    last_takes_rest: bool = False
    is_lines: bool = False  # a user, then any number of items
    rewrite: Callable[[Iterator[bytes]], Iterator[bytes]] | None = None  # makes plain rows of blocks of lines
    notes: list[str] = field(default_factory=list)

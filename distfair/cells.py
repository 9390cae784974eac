"""A cell is one setting of a sweep."""

from typing import NamedTuple

CELL_COLUMNS = ("noise", "scale", "reranker", "lambda")


class Cell(NamedTuple):
    noise: str = "none"
    scale: float | None = None
    reranker: str = "none"
    strength: float | None = None  # `lambda` in files, which Python reserves

    def __str__(self) -> str:
        """As `distfair recommend --cell` takes it: `gaussian:0.5,far:0.2`, `equity:1` or `none`."""
        settings = [(self.noise, self.scale), (self.reranker, self.strength)]
        return ",".join(f"{kind}:{value:.12g}" for kind, value in settings if kind != "none") or "none"


BASELINE = Cell()

"""Where the rows of an input went."""

from typing import SupportsInt

from pydantic import BaseModel


class RowCounts(BaseModel):
    """Where the rows (or users) of one input went: `read` is `kept` plus all of `dropped`."""

    role: str  # interactions, history, truth, providers, scores, users, held-out users, ...
    source: str = ""
    unit: str = "rows"
    read: int = 0
    dropped: dict[str, int] = {}  # reason, as users read it, to count

    @property
    def kept(self) -> int:
        return self.read - sum(self.dropped.values())

    def __str__(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        return f"{self.read:,} {self.unit}" + (f", {self.kept:,} kept; dropped {reasons}" if reasons else ", all kept")

    def drop(self, reason: str, count: SupportsInt) -> None:
        if int(count):
            self.dropped[reason] = self.dropped.get(reason, 0) + int(count)

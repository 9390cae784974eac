"""Where the rows of an input went."""

from typing import SupportsInt

from pydantic import BaseModel, Field


class RowCounts(BaseModel):
    """Where the rows (or users) of one input went: `read` is `kept` plus all of `dropped`."""

    role: str  # interactions, history, truth, providers, scores, users, held-out users, ...
    source: str = ""
    unit: str = "rows"
    read: int = 0
    dropped: dict[str, int] = Field(default_factory=dict)  # reason, as users read it, to count
    remarks: dict[str, int] = Field(default_factory=dict)  # the same for rows that were read, but took a guess

    @property
    def kept(self) -> int:
        return self.read - sum(self.dropped.values())

    def __str__(self) -> str:
        text = f"{self.read:,} {self.unit}"
        text += f", {self.kept:,} kept; dropped {_listed(self.dropped)}" if self.dropped else ", all kept"
        return text + (f"; read {_listed(self.remarks)}" if self.remarks else "")

    def drop(self, reason: str, count: SupportsInt) -> None:
        if int(count):
            self.dropped[reason] = self.dropped.get(reason, 0) + int(count)

    def skip(self, reason: str, count: int = 1) -> None:
        """Rows that are dropped before they are counted as read."""
        self.read += count
        self.drop(reason, count)

    def remark(self, oddity: str, count: int = 1) -> None:
        if count:
            self.remarks[oddity] = self.remarks.get(oddity, 0) + count

    def add(self, other: "RowCounts") -> None:
        """Take in the counts of another piece of the same input."""
        self.read += other.read
        for reason, count in other.dropped.items():
            self.drop(reason, count)
        for oddity, count in other.remarks.items():
            self.remark(oddity, count)


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())

"""What a gate said of a run."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel


class Verdict(BaseModel):
    outcome: Literal["passed", "failed", "accepted"]
    at: datetime
    baseline: str | None = None  # None on the first night
    anchor: str | None = None  # the older run that a slow slide is measured from
    checks: int = 0
    failures: list[str] = []
    notes: list[str] = []

"""What a gate said of a run."""

from datetime import date, datetime
from typing import Literal

from pydantic import BaseModel

MOST_FAILURES, MOST_NOTES = 6, 3


class RuleResult(BaseModel):
    metric: str
    limit: str  # in words
    passed: bool = True
    # The check that failed, or else the rule's first.
    place: str = ""
    before: float | None = None
    after: float | None = None
    change: float | None = None
    # The smallest relative worsening that would have failed the rule, and that of its least sensitive check.
    smallest_drop: float | None = None
    weakest_drop: float | None = None
    weakest_place: str = ""


class Verdict(BaseModel):
    outcome: Literal["passed", "failed", "accepted"]
    at: datetime
    baseline: str | None = None  # None on the first night
    anchor: str | None = None  # the older run that a slow slide is measured from
    checks: int = 0
    failures: list[str] = []  # the cause comes first
    notes: list[str] = []
    baseline_night: date | None = None
    nights: int = 0  # how many passed nights gave the night-to-night spread; 0 until there are enough
    rules: list[RuleResult] = []
    gate_digest: str = ""  # of the settings that it was judged by

    def lines(self) -> list[str]:
        """The verdict in words. If the gate failed, the first line names the cause."""
        if self.outcome == "accepted":
            return ["Accepted as the baseline."]
        checks = f"{max(self.checks, len(self.failures)):,} check{'s' * (self.checks != 1)}"
        night = f" ({self.baseline_night})" if self.baseline_night else ""
        against = (
            f" against {self.baseline}{night}." if self.baseline else ". No baseline yet: this is the first night."
        )
        if self.failures:
            lines = [f"FAILED: {self.failures[0]}", *(f"Also: {each}" for each in self.failures[1:MOST_FAILURES])]
            if len(self.failures) > MOST_FAILURES:
                lines.append(f"And {len(self.failures) - MOST_FAILURES:,} more, which run.json lists.")
            lines.append(f"Made {checks}{against} If the change was meant, use `distfair accept`.")
        else:
            lines = [f"Passed {checks}{against}"]
        if drops := [
            f"{rule.metric} {rule.smallest_drop:.1%}" for rule in self.rules if rule.smallest_drop is not None
        ]:
            lines.append(f"The smallest worsening that it could catch: {', '.join(drops)}.")
        return [*lines, *self.notes[:MOST_NOTES]]

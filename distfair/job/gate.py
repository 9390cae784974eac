"""The `gate` section."""

from distfair.job.fields import Section


class Gate(Section):
    baseline: str = "last-passed"

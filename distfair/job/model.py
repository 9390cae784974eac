"""The `model` section."""

from distfair.job.data import Source
from distfair.job.fields import Location, Section


class Model(Section):
    kind: str = "mult-vae"
    path: Location | None = None
    scores: Source = None

"""The `data` section."""

from typing import Any

from distfair.job.fields import Section

Source = Any


class Data(Section):
    interactions: Source = None
    history: Source = None
    truth: Source = None
    providers: Source = None

"""distfair from Python. Wherever a job takes a file, it also takes a Polars, pandas or Arrow table."""

from distfair.api.exporting import export
from distfair.api.lists import recommend, rerank
from distfair.api.measures import Measures, evaluate
from distfair.api.runs import Result, audit, open_run, run
from distfair.report.changes import compare

__all__ = ["Measures", "Result", "audit", "compare", "evaluate", "export", "open_run", "recommend", "rerank", "run"]

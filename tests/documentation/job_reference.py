"""Writes the tables of docs/job.md from the schema: python -m tests.documentation.job_reference"""

import inspect
import json

from pydantic import BaseModel

from distfair.job import limits
from distfair.job.cells import CellPattern
from distfair.job.cluster import Cluster
from distfair.job.data import Data, ProviderSource, Split, UserSource
from distfair.job.evaluate import MOST_CUTOFFS, Evaluate
from distfair.job.gate import Gate, Rule
from distfair.job.load import sections_in
from distfair.job.model import Embeddings, Model, options_by_kind
from distfair.job.schema import Job, Tracking
from distfair.job.source import Source
from distfair.job.sweep import Noise, Rerank, Sweep
from distfair.planning import cost
from tests.support.project import REPOSITORY

PAGE = REPOSITORY / "docs/job.md"
MARK = "<!-- `make format` writes the rest of this page from the schema. -->\n"
TITLES = {
    Job: "Top level",
    Data: "data",
    Split: "data.split",
    Source: "A table",
    ProviderSource: "data.providers",
    UserSource: "data.users",
    Model: "model",
    Embeddings: "Embeddings",
    Evaluate: "evaluate",
    Sweep: "sweep",
    Noise: "A noise setting",
    Rerank: "A re-ranker setting",
    Cluster: "cluster",
    Tracking: "tracking",
    Gate: "gate",
    Rule: "A rule",
    CellPattern: "A cell pattern",
}
LIMITS = {
    "Bytes in a job file": limits.JOB_FILE_BYTES,
    "Levels of nesting in it": limits.JOB_NESTING,
    "Values in it, with aliases expanded": limits.JOB_VALUES,
    "Cells": limits.CELLS,
    "Rounds": limits.ROUNDS,
    "k": limits.LIST_LENGTH,
    "Cut-offs": MOST_CUTOFFS,
    "A lambda": limits.STRENGTH,
    "Cells × candidates": limits.CELLS_TIMES_CANDIDATES,
    "Cells × items, unless `evaluate.exposure` is false": limits.CELLS_TIMES_ITEMS,
    "Candidates × k, for the exact optimum": cost.LARGEST_OPTIMUM_SIZE,
    f"Shards of under {cost.SMALLEST_SHARD} users": cost.MOST_TINY_SHARDS,
    "Segments, and groups of providers": limits.SEGMENTS,
    "Unpacked bytes of a packed file": limits.UNPACKED_BYTES,
    f"Times that a packed file may grow, once past {limits.ANY_RATIO_BYTES // 2**20} MiB": limits.PACKING_RATIO,
}


def row(key, field):
    default = field.default
    if field.is_required():
        shown = "required"
    elif default is None or isinstance(default, BaseModel | list | dict) or "omitted" in field.description:
        shown = ""
    else:
        shown = f"`{default if isinstance(default, str) else json.dumps(default)}`"
    name = f"`{field.alias or key}`"
    for section in sections_in(field.annotation):
        name = f"[{name}](#{TITLES[section].lower().replace('.', '').replace(' ', '-')})"
    return f"| {name} | {shown} | {field.description} |"


def table(heading, section):
    """Kinds of table list only the keys that they add."""
    inherited = (
        Source.model_fields.keys() - inspect.get_annotations(section).keys() if issubclass(section, Source) else ()
    )
    rows = [row(key, field) for key, field in section.model_fields.items() if key not in inherited]
    note = ["It also takes the keys of [a table](#a-table).", ""] if inherited else []
    return ["", heading, "", *note, "| Key | Default | Meaning |", "|---|---|---|", *rows]


def page():
    lines = []
    for section, title in TITLES.items():
        lines += table(f"## {title}", section)
        for kind, options in options_by_kind().items() if section is Model else ():
            lines += table(f"### Options of {kind}", options) if options.model_fields else []
    lines += ["", "## Limits", "", "Input beyond these is refused.", "", "| What | At most |", "|---|--:|"]
    lines += [f"| {what} | {most:,.0f} |" for what, most in LIMITS.items()]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())

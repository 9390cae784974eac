"""Commands that take finished runs."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from distfair.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from distfair.display.formats import Block
    from distfair.runs.run import Run


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    csv = "csv"
    json = "json"


class Tables(StrEnum):
    overview = "overview"
    papers = "papers"
    summary = "summary"
    budget = "budget"
    decision = "decision"
    changes = "changes"
    gaps = "gaps"
    comparison = "comparison"
    providers = "providers"
    groups = "groups"
    prices = "prices"
    price_fits = "price_fits"
    quotas = "quotas"
    optimum = "optimum"


TEXT_ROWS = 30

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
FormatOption = Annotated[Format, typer.Option("--format", help="Text and Markdown are rounded; CSV and JSON are not.")]
UriOption = Annotated[str | None, typer.Option(help="The MLflow store, if not the one that the run's job named.")]


def _print(form: Format, blocks: "list[Block]", frames: "dict[str, pl.DataFrame]", **more: Any) -> None:
    """CSV holds one table, so it gets the first."""
    from distfair.display import formats

    if form == Format.json:
        print(json.dumps({name: json.loads(frame.write_json()) for name, frame in frames.items()} | more))
    elif form == Format.csv:
        print(formats.to_csv(next(iter(frames.values()))), end="")
    else:
        print((formats.to_text if form == Format.text else formats.to_markdown)(blocks))


def report(
    folders: Annotated[list[str], typer.Argument(metavar="RUN...", help="Several runs share the papers' tables.")],
    form: FormatOption = Format.text,
    table: Annotated[Tables | None, typer.Option(help="One table, in place of the overview.")] = None,
    cell: Annotated[str | None, typer.Option(help="Only this setting's rows of the table, as in far:0.2.")] = None,
    rows: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"The most rows of text ({TEXT_ROWS}) or Markdown (all).")
    ] = None,
    rewrite: Annotated[bool, typer.Option("--rewrite", help="Write report.html again, though it exists.")] = False,
) -> None:
    """Print a run's overview or one of its tables, and restore its HTML report."""
    from distfair.display import console
    from distfair.job.load import load_cell
    from distfair.report import listing, overview, papers
    from distfair.report.page import PAGE_FILE, write_page
    from distfair.runs.run import Run

    runs, setting = [Run.open(folder) for folder in folders], load_cell(cell) if cell else None
    stored = None if table in (None, Tables.overview, Tables.papers) else str(table)
    if cell and not stored:
        raise InputError("--cell: chooses the rows of one table. Add --table summary, or another.")
    for run in runs:
        if stored:
            listing.require(run, stored, setting)
        if rewrite or not run.folder.has(PAGE_FILE):
            write_page(run)
        console.note(f"HTML report: {run.folder.shown}/{PAGE_FILE}")

    for_programs = form in (Format.csv, Format.json)
    published = papers.tables(runs) if table == Tables.papers or (not table and len(runs) > 1) else []
    if stored and for_programs:
        _print(form, [], {stored: listing.stacked(runs, stored, setting)})
    elif stored:
        most = rows or (TEXT_ROWS if form == Format.text else None)
        _print(form, [*listing.for_reading(runs, stored, setting, most)], {})
    elif table == Tables.papers:
        if not published:
            raise InputError("--table papers: they need the papers' own noise or re-rankers. Add one to the sweep.")
        _print(form, [*published], papers.frames(published, joined=form == Format.csv))
    elif for_programs:
        names = [name for name in ("summary", "budget", "decision", "comparison") if all(run.has(name) for run in runs)]
        if not names:
            raise InputError("These runs have no table in common. Give them one at a time.")
        _print(form, [], {name: listing.stacked(runs, name) for name in names})
    else:
        _print(form, [*published] or [block for run in runs for block in overview.overview(run)], {})


def track(folder: RunArgument, uri: UriOption = None) -> None:
    """Send a finished run to MLflow. Sending it twice makes no duplicates."""
    from distfair.runs.run import Run

    _send(Run.open(folder), uri)


def _send(run: "Run", uri: str | None) -> None:
    from distfair.display.formats import to_text
    from distfair.tracking import mirror, store

    target = store.uri_of_run(run, uri)
    sent = mirror.send(run, target)
    link = store.how_to_open(target, run.mlflow_experiment)
    print(to_text([f"Sent as MLflow run {sent}\nMLflow     " + link.replace("\n", "\n" + " " * 11)]))

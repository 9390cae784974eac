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
    providers = "providers"
    optimum = "optimum"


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
    table: Annotated[
        Tables | None, typer.Option(help="Only this. Otherwise the overview and the papers' tables.")
    ] = None,
) -> None:
    """Print a run's tables, and restore its HTML report."""
    import polars as pl

    from distfair.display import console, formats
    from distfair.report import overview, papers
    from distfair.report.page import PAGE_FILE, write_page
    from distfair.runs.run import Run

    runs = [Run.open(folder) for folder in folders]
    if table == Tables.providers and not all("providers.parquet" in run.record.files for run in runs):
        raise InputError("--table providers: the job had evaluate.exposure set to false. Run it with true.")
    for run in runs:
        if not run.folder.has(PAGE_FILE):
            write_page(run)
        console.note(f"HTML report: {run.folder.shown}/{PAGE_FILE}")

    def stacked(name: str) -> pl.DataFrame:
        frames = [getattr(run, name).select(pl.lit(run.folder.shown).alias("run"), pl.all()) for run in runs]
        return pl.concat(frames) if len(runs) > 1 else frames[0].drop("run")

    published = [*papers.borges_stefanidis(runs), *papers.liu_burke(runs)]
    if table == Tables.papers:
        if not published:
            raise InputError(
                "--table papers: they need gaussian or uniform noise, or far or pfar. Add one to the sweep."
            )
        frames = {each.title: each.frame() for each in published}
        whole = pl.concat(
            [frame.select(pl.lit(title).alias("table"), pl.all()) for title, frame in frames.items()], how="diagonal"
        )
        _print(form, [*published], {"papers": whole} if form == Format.csv else frames)
    elif table not in (None, Tables.overview):
        frame = stacked(table)
        _print(form, [formats.table_of(table, frame)] if form in (Format.text, Format.markdown) else [], {table: frame})
    else:
        blocks = (
            [block for run in runs for block in overview.overview(run)]
            if table or len(runs) == 1 or not published
            else []
        )
        _print(
            form,
            blocks if table else [*blocks, *published],
            {name: stacked(name) for name in ("summary", "budget", "decision")},
        )


def track(folder: RunArgument, uri: UriOption = None) -> None:
    """Send a finished run to MLflow. Sending it twice makes no duplicates."""
    from distfair.runs.run import Run

    _send(Run.open(folder), uri)


def _send(run: "Run", uri: str | None) -> None:
    from distfair.tracking import mirror, store

    target = store.uri_of_record(run.record, uri)
    print(f"Sent as MLflow run {mirror.send(run, target)}\nMLflow     {store.how_to_open(target)}")

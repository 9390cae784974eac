"""Commands that take a job."""

import os
import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from distfair.errors import InputError, RunError

if TYPE_CHECKING:
    from distfair.display.formats import Block
    from distfair.job.schema import Job
    from distfair.runs.run import Run

JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="A job file (.yaml), or a table of interactions.")]
Providers = Annotated[str | None, typer.Option(metavar="FILE", help="A table of items and their providers.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in evaluate.k=20.")]
Out = Annotated[str | None, typer.Option(metavar="DIR", help="The folder to write; one under runs/ if omitted.")]
Workers = Annotated[str | None, typer.Option(metavar="N", help="Ray actors. 0 evaluates in this process, without Ray.")]
NoTrack = Annotated[bool, typer.Option("--no-track", help="Do not send the run to MLflow.")]


class GateFailed(Exception):
    pass


def job_from(
    job: str, providers: str | None, assignments: list[str] | None, workers: str | None = None, no_track: bool = False
) -> "Job":
    from distfair.job.load import load_job, overrides_of, parse_assignments

    return load_job(
        job, overrides_of(providers, workers, False if no_track else None, parse_assignments(assignments or []))
    )


def show(*blocks: "Block") -> None:
    from distfair.display.formats import to_text

    try:
        print(to_text(list(blocks)), flush=True)
    except BrokenPipeError:  # Whoever was reading has left, which is no reason to stop the run.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run(
    job: JobArgument,
    providers: Providers = None,
    assignments: Set = None,
    out: Out = None,
    workers: Workers = None,
    no_track: NoTrack = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the job and its data, and print its cost.")] = False,
) -> None:
    """Evaluate a sweep. Running it again resumes."""
    checked = job_from(job, providers, assignments, workers, no_track)
    if not dry_run:
        execute(checked, out)
        return
    from distfair.planning.estimate import estimate
    from distfair.report.overview import data_lines, labelled

    facts, lines = estimate(checked)
    show(labelled([*data_lines(facts), *lines]))


def execute(job: "Job", out: str | None, generated: bool = False) -> None:
    from distfair import pipeline
    from distfair.report.overview import labelled, overview
    from distfair.report.page import PAGE_FILE
    from distfair.tracking import store

    def show_results(run: "Run") -> None:
        show(*overview(run), labelled([("Results", run.folder.shown), ("Report", f"{run.folder.shown}/{PAGE_FILE}")]))

    finished, problem = pipeline.execute(job, out, show_results, generated)
    if finished.mlflow_run and not problem:
        print(f"MLflow     {store.how_to_open(store.uri_of(job))}")
    later = (
        f"{problem}. The results are safe; send them later with: distfair track {shlex.quote(finished.folder.shown)}"
    )
    if finished.record.gate and finished.record.gate.outcome == "failed":
        if problem:
            typer.echo(f"distfair: {later}", err=True)
        raise GateFailed
    if problem:
        raise RunError(later)


def train(job: JobArgument, assignments: Set = None, out: Out = None) -> None:
    """Only train and save the model."""
    checked = job_from(job, None, assignments)
    from distfair.data.dataset import Dataset
    from distfair.models import obtain
    from distfair.report.overview import data_lines, labelled, model_lines
    from distfair.storage.folder import Folder

    if checked.model.path or checked.model.scores:
        raise InputError(f"{job}: model: names something that needs no training. Give model.kind instead.")
    dataset = Dataset(checked)
    model = obtain.train(dataset, Folder(out) if out else None)
    show(labelled([*data_lines(dataset.facts), *model_lines(model.facts), ("Saved", str(model.facts.location))]))


def recommend(
    job: JobArgument,
    cell: Annotated[str, typer.Option(help="The setting, as a run prints it: far:0.2, or gaussian:0.5,far:0.2.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="A name that ends in .parquet or .csv.")],
    providers: Providers = None,
    assignments: Set = None,
) -> None:
    """Write the lists of one setting: user, round, rank, item, score."""
    from distfair.job.load import load_cell

    if not out.lower().endswith((".parquet", ".csv")):
        raise InputError(f"--out {out}: lists are written as Parquet or CSV. End the name in .parquet or .csv.")
    checked, setting = job_from(job, providers, assignments), load_cell(cell)
    from distfair.api import recommending
    from distfair.storage.folder import Folder

    rows = recommending.write(recommending.lists(recommending.for_cell(checked, setting), setting), out)
    show(f"Wrote {rows:,} rows for {setting} to {Folder(out).shown}")

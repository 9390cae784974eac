"""Commands that take a job."""

import os
import shlex
import sys
from contextlib import nullcontext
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
    job: str | dict,
    providers: str | None,
    assignments: list[str] | None,
    workers: str | None = None,
    no_track: bool = False,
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
    from distfair.pipeline.dry_run import dry_run as estimate
    from distfair.report.overview import data_lines, labelled

    facts, lines = estimate(checked, out)
    show(labelled([*data_lines(facts), *lines]))


def audit(
    served: Annotated[str, typer.Argument(help="A log of user, item, position, and a request id or a time.")],
    truth: Annotated[str | None, typer.Option(metavar="FILE", help="What users went on to choose.")] = None,
    providers: Providers = None,
    users: Annotated[str | None, typer.Option(metavar="FILE", help="Users' attributes, for segments.")] = None,
    history: Annotated[str | None, typer.Option(metavar="FILE", help="What users had chosen before.")] = None,
    assignments: Set = None,
    out: Out = None,
    workers: Workers = None,
    no_track: NoTrack = False,
) -> None:
    """Measure a log of the lists that were served."""
    tables = {"served": served, "truth": truth, "users": users, "history": history}
    job = {"name": "audit", "data": {role: path for role, path in tables.items() if path}}
    execute(job_from(job, providers, assignments, workers, no_track), out)


def execute(job: "Job", out: str | None, generated: bool = False) -> None:
    from distfair.tracking import store

    # MLflow takes seconds to start, so it does that while the rest is imported.
    with store.warmed_up(store.uri_of(job)) if job.tracking.enabled else nullcontext():
        from distfair.pipeline import run as pipeline
        from distfair.report.overview import labelled, overview
        from distfair.report.page import PAGE_FILE

        def show_results(run: "Run") -> None:
            places = [("Results", run.folder.shown), ("Report", f"{run.folder.shown}/{PAGE_FILE}")]
            show(*overview(run), labelled(places))

        finished = pipeline.execute(job, out, show_results, generated=generated)
    problem, folder = finished.tracking_error, shlex.quote(finished.folder.shown)
    if finished.mlflow_run and not problem:
        show(
            "MLflow     "
            + store.how_to_open(store.uri_of(job), finished.mlflow_experiment).replace("\n", "\n" + " " * 11)
        )
    later = f"{problem}. The results are safe; send them later with: distfair track {folder}"
    if finished.record.gate and finished.record.gate.outcome == "failed":
        if problem:
            typer.echo(f"distfair: {later}", err=True)
        raise GateFailed
    if problem:
        raise RunError(later)


def train(job: JobArgument, assignments: Set = None, out: Out = None) -> None:
    """Only train and save the model."""
    checked = job_from(job, None, assignments)
    if checked.models or checked.data.served or checked.model.form != "kind":
        raise InputError(f"{job}: names no single model to train. Give model.kind, and nothing in its place.")
    from distfair.pipeline.training import train_alone
    from distfair.report.overview import data_lines, labelled, model_lines
    from distfair.storage.folder import Folder

    facts, model = train_alone(checked, Folder(out) if out else None)
    show(labelled([*data_lines(facts), *model_lines(model.facts), ("Saved", str(model.facts.location))]))


def recommend(
    job: JobArgument,
    cell: Annotated[str, typer.Option(help="The setting, as a run prints it: far:0.2, or gaussian:0.5,far:0.2.")],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A name that ends in .parquet or .csv, or in / for a folder.")
    ],
    providers: Providers = None,
    assignments: Set = None,
    workers: Workers = None,
) -> None:
    """Write the lists of one setting: user, round, rank, item, score."""
    from distfair.job.load import load_cell

    if not out.lower().endswith((".parquet", ".csv", "/")):
        raise InputError(f"--out {out}: lists are written as Parquet or CSV. End the name in .parquet, .csv or /.")
    checked, setting = job_from(job, providers, assignments, workers), load_cell(cell)
    from distfair.pipeline.lists import evaluation_for, write_lists
    from distfair.storage.folder import Folder

    if out.endswith("/") and Folder(out).names():
        raise InputError(f"--out {out}: holds files already. Choose a new or empty folder.")
    with evaluation_for(checked, setting, checked.runs_folder) as evaluation:
        rows = write_lists(evaluation, setting, out)
    show(f"Wrote {rows:,} rows for {setting} to {Folder(out).shown}")

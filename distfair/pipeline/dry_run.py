"""What a job would cost, without training or evaluating anything."""

from contextlib import closing

from rich import filesize

from distfair.data.facts import DataFacts
from distfair.data.inputs import Call
from distfair.execution.on_ray.address import address_of, check_address
from distfair.execution.session import Session
from distfair.job.schema import Job
from distfair.pipeline.checks import check_output
from distfair.pipeline.evaluation import check_before_training
from distfair.pipeline.preparing import Prepared, prepared_for
from distfair.storage.folder import Folder


def dry_run(job: Job, out: str | None = None) -> tuple[DataFacts, list[tuple[str, str]]]:
    """What was read, and labelled lines about the work."""
    check_output(job, Folder(out) if out else None)
    if address_of(job.cluster):
        check_address(job.cluster)
    with closing(Session(workers=0)) as session, prepared_for(job, session, None, Call()) as prepared:
        lines = [line for name, each in prepared.items() for line in _lines(name, each)]
        facts = next(iter(prepared.values())).dataset.facts
    return facts, [*lines, ("Estimate", "Reading, training and start-up come on top. Nothing was written.")]


def _lines(name: str, prepared: Prepared) -> list[tuple[str, str]]:
    job, model, data = prepared.job, prepared.model, prepared.dataset
    if model:
        origin = f"{model.facts.kind}, from {model.facts.location}"
    else:
        origin = (
            f"{job.model.kind}, to train or reuse; training takes {filesize.decimal(prepared.traits.training_bytes)}"
        )
    plan, (seconds, disk, memory) = check_before_training(prepared, job.cluster)
    time = f"{seconds / 3600:,.1f} core-hours" if seconds > 3600 else f"{max(seconds, 1):,.0f} core-seconds"
    cells = f"{'about ' * bool(plan.automatic)}{len(plan.cells):,} cells"
    return [
        ("Model", f"{name}: {origin}" if name else origin),
        ("Work", f"{data.shards.users:,} users × {plan.rounds:,} rounds × {cells}, over {len(data.items):,} items"),
        (
            "Estimate",
            f"About {time}, {filesize.decimal(round(memory))} of memory and {filesize.decimal(round(disk))} of disk.",
        ),
    ]

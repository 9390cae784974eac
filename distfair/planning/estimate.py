"""What a job would cost, without training or evaluating anything."""

from rich import filesize

from distfair.data.population import populate
from distfair.job.schema import Job
from distfair.models.model import traits
from distfair.planning import cost
from distfair.planning.evaluation import read_inputs
from distfair.planning.plan import make_plan
from distfair.runs.record import DataFacts


def estimate(job: Job) -> tuple[DataFacts, list[tuple[str, str]]]:
    """What was read, and labelled lines about the work."""
    dataset, model = read_inputs(job)
    items = model.items if model else dataset.training.users.items
    people = populate(dataset, items, model.label if model else dataset.label)
    users, facts = len(people.users), model.scorer.traits if model and model.scorer else traits(job.model, len(items))
    plan = make_plan(job, facts, people.catalogue, None, len(items))
    cells, about = plan.cells, "about " if plan.automatic else ""
    seconds, size, _ = cost.check_limits(plan, facts, len(items), users, people.groups.count, 1)
    time = f"{seconds / 3600:,.1f} core-hours" if seconds > 3600 else f"{max(seconds, 1):,.0f} core-seconds"
    lines = [
        (
            "Model",
            f"{model.facts.kind}, from {model.facts.location}" if model else f"{job.model.kind}, to train or reuse",
        ),
        ("Work", f"{users:,} users × {plan.rounds:,} rounds × {about}{len(cells):,} cells, over {len(items):,} items"),
        ("Estimate", f"About {time} and {filesize.decimal(round(size))} of disk."),
        ("Estimate", "Reading, training and start-up come on top. Nothing was written."),
    ]
    return dataset.facts, lines

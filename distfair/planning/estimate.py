"""What a job would cost, without training or evaluating anything."""

from dataclasses import replace

from rich import filesize

from distfair.data.population import populate
from distfair.engine.autoencoder import Autoencoder
from distfair.job.schema import Job
from distfair.planning import cost
from distfair.planning.cells import cells_of, settings_of
from distfair.planning.evaluation import check_size, plan_of, read_inputs
from distfair.runs.record import DataFacts

USUAL_GRID = {"noise": 5, "rerankers": 20}


def estimate(job: Job) -> tuple[DataFacts, list[tuple[str, str]]]:
    """What was read, and labelled lines about the work."""
    dataset, model = read_inputs(job)
    items = model.items if model else dataset.training.users.items
    users = len(populate(dataset, items, model.label if model else dataset.label).users)
    latent = isinstance(model.scorer, Autoencoder) if model else job.model.kind == "mult-vae"
    hidden, width = cost.widths(model.scorer) if model else (0, 0)
    if latent and not model:
        hidden, width = job.model.options.hidden, job.model.options.latent
    cells = cells_of(job, latent, lambda family, _: [float(at) for at in range(USUAL_GRID[family])])
    plan = replace(plan_of(job, len(items), latent), cells=tuple(cells))
    check_size(plan, len(items))

    about = "about " if any(each.grid == "auto" for family in settings_of(job, latent) for each in family) else ""
    seconds, size = users * cost.seconds_per_user(plan, len(items), hidden, width), users * cost.bytes_per_user(plan)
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

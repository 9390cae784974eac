"""The cells of a job's sweep."""

from collections.abc import Callable, Sequence
from typing import Literal

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.errors import InputError
from distfair.job.schema import Job
from distfair.job.sweep import Noise, Rerank, Setting

Knob = tuple[str, float | None]


def settings_of(job: Job, latent: bool) -> tuple[list[Noise], list[Rerank]]:
    """Those of the job, checked against its model and data; or all that suit them."""
    has_history = job.data.interactions or job.data.history
    if job.sweep is None:
        noises = [Noise(kind="gaussian", grid=[0.25, 0.5, 1, 2]), Noise(kind="uniform")] if latent else []
        rerankers = [*(["far", *(["pfar"] if has_history else [])] if job.data.providers else []), "equity"]
        return [*noises, Noise(kind="gumbel", grid="auto")], [Rerank(kind=kind) for kind in rerankers]
    for noise in job.sweep.noise:
        if noise.kind != "none" and components.load("noise", noise.kind).LATENT and not latent:
            raise InputError(
                f"sweep.noise: {noise.kind} perturbs the latent space of a Mult-VAE, and this model has none."
                " Use kind gumbel, which perturbs the scores."
            )
    for rerank in job.sweep.rerank:
        if (
            rerank.kind != "none"
            and hasattr(components.load("rerankers", rerank.kind), "bonus")
            and not job.data.providers
        ):
            raise InputError(f"sweep.rerank: {rerank.kind} needs providers. Give data.providers, or --providers FILE.")
        if rerank.kind == "pfar" and not has_history:
            raise InputError(
                "sweep.rerank: pfar weighs its bonus by each user's history. Give data.history, or use far."
            )
    return job.sweep.noise, job.sweep.rerank


def cells_of(
    job: Job, latent: bool, automatic: Callable[[Literal["noise", "rerankers"], str], list[float]]
) -> list[Cell]:
    """With the cells that others are measured against: the baseline, and each noise without re-ranking."""

    def knobs(family: Literal["noise", "rerankers"], settings: Sequence[Setting]) -> list[Knob]:
        values: dict[str, set[float]] = {}
        for setting in settings:
            grid = automatic(family, setting.kind) if setting.grid == "auto" else setting.grid
            values.setdefault(setting.kind, set()).update(grid or [])
        return [(kind, value) for kind, grid in values.items() for value in sorted(grid)]

    noise_settings, rerank_settings = settings_of(job, latent)
    plain: Knob = ("none", None)
    noises, rerankers = knobs("noise", noise_settings), knobs("rerankers", rerank_settings)
    if job.sweep is None:  # Each policy alone.
        return [BASELINE, *(Cell(*plain, *reranker) for reranker in rerankers), *(Cell(*noise) for noise in noises)]
    if any(setting.kind == "none" for setting in noise_settings):
        noises.insert(0, plain)
    product = (Cell(*noise, *reranker) for noise in noises for reranker in [plain, *rerankers])
    return list(dict.fromkeys([BASELINE, *product]))

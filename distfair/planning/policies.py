"""A job's noises and re-rankers: those that it names, or else all that suit its model and data."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

from distfair import components
from distfair.cells import BASELINE, Cell
from distfair.components import Family, declared
from distfair.engine import plugins
from distfair.errors import InputError
from distfair.job.schema import Job
from distfair.job.sweep import Noise, Rerank, Setting

FAMILIES: dict[Family, type[Setting]] = {"noise": Noise, "rerankers": Rerank}
KEYS = {"noise": "sweep.noise", "rerankers": "sweep.rerank"}
LACKING = {
    "providers": "needs providers. Give data.providers, or --providers FILE.",
    "history": "needs each user's history. Give data.history, or use another policy.",
    "truth": "needs the truth. Give data.truth, or use another policy.",
    "latent": "perturbs the latent space of a Mult-VAE, and this model has none. Use {others}, on the scores.",
}


class Policy(NamedTuple):
    family: Family
    name: str
    part: Any
    grid: Sequence[float] | Literal["auto"]
    setting: Setting


def policies_of(job: Job, available: Collection[str]) -> list[Policy]:
    """Checked against what the model and the data offer. One name may come several times, with several grids."""
    if job.sweep is None:
        return [policy for family in FAMILIES for policy in _default_policies(family, available)]
    policies = [_policy(setting) for setting in [*job.sweep.noise, *job.sweep.rerank] if setting.kind != "none"]
    for policy in policies:
        _check_needs(policy, available)
        first = next(other.setting for other in policies if other.name == policy.name)
        if (first.family, first.kind, first.options) != (policy.family, policy.setting.kind, policy.setting.options):
            raise InputError(f"{KEYS[policy.family]}: two settings are called {policy.name}. Give one a `name`.")
    return policies


def policies_for(cells: Sequence[Cell], job: Job, available: Collection[str]) -> list[Policy]:
    """Those that the cells name: the job's settings of those names, or else those kinds without options."""
    settings = {each.label: each for each in [*job.sweep.noise, *job.sweep.rerank]} if job.sweep else {}
    policies = []
    for family, name in dict.fromkeys(each for cell in cells for each in zip(FAMILIES, cell[::2], strict=True)):
        if name == "none":
            continue
        if name in settings and settings[name].family != family:
            raise InputError(f"cell: {name} is a noise. Write it as in noise={name},scale=1.")
        require_known(name, settings, "cell")
        policies.append(_policy(settings.get(name) or FAMILIES[family](kind=name)))
        _check_needs(policies[-1], available)
    return policies


def require_known(name: str, own: Collection[str], where: str) -> None:
    known = list(dict.fromkeys([*own, *components.built_in("rerankers"), *components.built_in("noise")]))
    if "." not in name and name not in known:
        raise InputError(f"{where}: {name!r} is unknown; {components.advice(name, known)}")


def _policy(setting: Setting) -> Policy:
    part = plugins.load_current(setting.family, setting.kind, setting.options)
    grid = setting.grid or (1.0 if setting.family == "noise" else declared(part, "DEFAULT_STRENGTH"))
    return Policy(setting.family, setting.label, part, [grid] if isinstance(grid, int | float) else grid, setting)


def _default_policies(family: Family, available: Collection[str]) -> list[Policy]:
    policies = []
    for name in components.built_in(family)[1:]:
        try:
            policy = _policy(FAMILIES[family](kind=name))
        except InputError:  # It cannot do without options.
            continue
        grid = declared(policy.part, "DEFAULT_SWEEP")
        if grid and components.needs(policy.part) <= set(available):
            policies.append(policy._replace(grid=grid))
    return sorted(policies, key=lambda policy: declared(policy.part, "ORDER"))


def _check_needs(policy: Policy, available: Collection[str]) -> None:
    for need, problem in LACKING.items():
        if need in components.needs(policy.part) and need not in available:
            others = " or ".join(each.name for each in _default_policies("noise", available))
            raise InputError(f"{KEYS[policy.family]}: {policy.name} {problem.format(others=others)}")


def cells_of(job: Job, policies: list[Policy], automatic: Callable[[Policy], Sequence[float]]) -> list[Cell]:
    """With the cells that others are measured against: the baseline, and each noise without re-ranking."""

    def values_of(family: Family) -> list[tuple[str, float | None]]:
        grids: dict[str, set[float]] = {}
        for policy in policies:
            if policy.family == family:
                grid = automatic(policy) if policy.grid == "auto" else policy.grid
                grids.setdefault(policy.name, set()).update(map(float, grid))
        return [(name, value) for name, grid in grids.items() for value in sorted(grid)]

    plain, noises, rerankers = ("none", None), values_of("noise"), values_of("rerankers")
    if job.sweep is None:  # Each policy alone.
        return [BASELINE, *(Cell(*plain, *reranker) for reranker in rerankers), *(Cell(*noise) for noise in noises)]
    if any(setting.kind == "none" for setting in job.sweep.noise):
        noises.insert(0, plain)
    product = (Cell(*noise, *reranker) for noise in noises for reranker in [plain, *rerankers])
    return list(dict.fromkeys([BASELINE, *product]))

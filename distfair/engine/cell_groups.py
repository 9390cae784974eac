"""A plan's cells, grouped by the work that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from distfair.cells import Cell
from distfair.engine.inputs import Plan


@dataclass
class NoiseSetting:
    """The cells of one noise at one scale, which share their rounds. Each is known by its place in the tally."""

    scale: float | None
    rerankers: dict[str, Any]
    plain: int | None = None  # the one without re-ranking
    # For each re-ranker, the lambda of each of its cells: those that define `bonus`, and those that define `lists`.
    with_bonus: dict[str, dict[int, float]] = field(default_factory=dict)
    with_lists: dict[str, dict[int, float]] = field(default_factory=dict)


class CellGroup(NamedTuple):
    """Cells that share their candidates, and so one tally."""

    cells: list[int]  # their places in the plan
    settings: dict[str, list[NoiseSetting]]  # by noise
    reaching: str | None = None  # the re-ranker that adds items to the candidates
    borrows_baseline: bool = False  # whether its first cell is there only to be compared with


def noise_settings(plan: Plan, cells: Sequence[Cell]) -> dict[str, list[NoiseSetting]]:
    rerankers = {name: plan.part("rerankers", name) for name in {cell.reranker for cell in cells} - {"none"}}
    settings: dict[str, dict[float | None, NoiseSetting]] = {}
    for index, cell in enumerate(cells):
        setting = settings.setdefault(cell.noise, {}).setdefault(cell.scale, NoiseSetting(cell.scale, rerankers))
        if cell.reranker == "none":
            setting.plain = index
        else:
            family = setting.with_bonus if hasattr(rerankers[cell.reranker], "bonus") else setting.with_lists
            family.setdefault(cell.reranker, {})[index] = cell.strength or 0.0
    return {noise: list(scales.values()) for noise, scales in settings.items()}


def cell_groups(plan: Plan, reaching: Sequence[str]) -> list[CellGroup]:
    """A re-ranker that reaches beyond the candidates has a group of its own, so that it changes no other cell."""

    def group(places: list[int], reranker: str | None = None) -> CellGroup:
        return CellGroup(places, noise_settings(plan, [plan.cells[at] for at in places]), reranker, bool(reranker))

    if plan.given_lists:  # The second cell is filled from the shard's own lists.
        return [group([0])._replace(cells=[0, 0], borrows_baseline=True)]
    names = [cell.reranker for cell in plan.cells]
    usual = group([at for at, name in enumerate(names) if name not in reaching])
    return [usual, *(group([0, *(at for at, name in enumerate(names) if name == own)], own) for own in reaching)]

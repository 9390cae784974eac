"""The least unfairness that any policy could reach at each quality, and each cell's share of it.

For one user it is a linear programme over x[c, j], how often candidate c takes position j. Attention and relevance
both sum to 1, so unfairness is the sum of the candidates' surpluses of attention.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from distfair.compute import hardware
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.sources import CandidateSource
from distfair.execution.arithmetic import repeatable_arithmetic
from distfair.job.evaluate import Evaluate
from distfair.planning.cost import optimum_users
from distfair.storage.parquet import cell_table

# Of unfairness against quality. They run from next to no effect to next to no unfairness.
WEIGHTS = np.geomspace(0.01, 6, 32)
OPTIMUM_SCHEMA = {"weight": pl.Float64, "ndcg_quality": pl.Float64, "unfairness": pl.Float64, "users": pl.Int64}


def optimum_tables(
    evaluate: Evaluate, plan: Plan, source: CandidateSource, catalogue: Catalogue, sample: Callable[[int], Shard]
) -> dict[str, pl.DataFrame]:
    """`optimum` and `optimum_shares`, for the first users."""
    cells, optimum = pl.DataFrame(cell_table(plan.cells)), pl.DataFrame(schema=OPTIMUM_SCHEMA)
    found = dict.fromkeys(("ndcg_quality", "unfairness", "share"), np.zeros(0))
    if count := optimum_users(plan, evaluate.optimum_users):
        plan = plan.with_cells(plan.cells, metrics=("ndcg_quality", "unfairness"), exposure=False)
        with repeatable_arithmetic():
            evaluator, users = Evaluator(plan, source, catalogue), sample(count)
            optimum, solved = solve(evaluator, users)
            if len(solved):
                quality, unfairness = evaluator.measure(users).values[:, solved].mean(1, dtype=float)
                found = dict(zip(found, [quality, unfairness, shares(optimum, quality, unfairness)], strict=True))
    cells = cells if len(optimum) else cells.clear()
    return {"optimum": optimum, "optimum_shares": cells.hstack(pl.DataFrame(found)).fill_nan(None)}


def frontier(
    gain: np.ndarray,
    relevance: np.ndarray,
    discount: np.ndarray,
    attention: np.ndarray,
    stop: threading.Event | None = None,
) -> np.ndarray:
    """[weights, 2]: the quality and unfairness that maximise `quality − weight · unfairness`."""
    import highspy

    count, length = len(gain), len(discount)
    quality = np.outer(gain, discount).ravel() / (np.sort(gain)[::-1][:length] @ discount)
    cells = np.arange(count * length).reshape(count, length)
    surpluses = cells.size + np.arange(count)

    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")
    solver.addVars(cells.size + count, np.zeros(cells.size + count), np.full(cells.size + count, np.inf))
    solver.changeColsCost(cells.size, cells.ravel(), -quality)

    def constrain(columns: np.ndarray, factors: np.ndarray | float, low: float, high: np.ndarray | float) -> None:
        rows, width = columns.shape
        bounds = np.broadcast_to(low, rows), np.broadcast_to(high, rows)
        entries = np.arange(rows) * width, columns.ravel(), np.broadcast_to(factors, columns.shape).ravel()
        solver.addRows(rows, *bounds, columns.size, *entries)

    constrain(cells.T, 1.0, 1.0, 1.0)  # Each position is filled.
    constrain(cells, 1.0, -np.inf, 1.0)  # A list holds a candidate once at most.
    constrain(np.column_stack([cells, surpluses]), np.append(attention, -1), -np.inf, relevance)

    points = []
    for weight in WEIGHTS:  # Each solution starts from the one before.
        if stop and stop.is_set():
            break
        solver.changeColsCost(count, surpluses, np.full(count, weight))
        solver.run()
        solution = np.array(solver.getSolution().col_value)
        points.append((quality @ solution[: cells.size], solution[cells.size :].sum()))
    return np.array(points)


def solve(evaluator: Evaluator, sample: Shard) -> tuple[pl.DataFrame, np.ndarray]:
    """The mean frontier, and the places in `sample` of the users that it is over: those whose scores differ."""
    problems = {}
    for batch in evaluator.batches(sample):
        users = batch.users
        for user in np.flatnonzero((users.gain.any(1) & (users.length > 0)).numpy()):
            count, length = int(users.count[user]), int(users.length[user])
            places = users.places[user, :length] if users.gaps else slice(length)
            attention = users.attention[places] / users.attention[places].sum()
            gain, relevance = (part[user, :count].double().numpy() for part in (users.gain, users.relevance))
            problems[batch.rows[user]] = gain, relevance, users.discount[places].numpy(), attention.numpy()
    if not (solved := sorted(problems)):
        return pl.DataFrame(schema=OPTIMUM_SCHEMA), np.zeros(0, int)
    pool, stop = ThreadPoolExecutor(hardware.cores()), threading.Event()
    try:
        frontiers = list(pool.map(lambda user: frontier(*problems[user], stop=stop), solved))
    finally:  # On an interrupt, only the programmes in hand are finished.
        stop.set()
        pool.shutdown(cancel_futures=True)
    columns = [WEIGHTS, *np.mean(frontiers, 0).T, np.full(len(WEIGHTS), len(solved))]
    return pl.DataFrame(dict(zip(OPTIMUM_SCHEMA, columns, strict=True))), np.array(solved)


def shares(optimum: pl.DataFrame, quality: np.ndarray, unfairness: np.ndarray) -> np.ndarray:
    """Of the unfairness that the optimum removes at the same quality. The first cell is the baseline."""
    weight, best_quality, best_unfairness = optimum.select("weight", "ndcg_quality", "unfairness").to_numpy().T
    # The frontier is convex, so its tangents bound it from below, and no share is flattered.
    least = (best_unfairness + (quality[:, None] - best_quality) / weight).max(1).clip(0)
    removable = unfairness[0] - least
    return np.where((removable > 1e-3) & (quality < 1), (unfairness[0] - unfairness) / removable.clip(1e-3), np.nan)

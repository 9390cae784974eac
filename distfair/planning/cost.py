"""What a plan will cost in time, disk and memory, and how its users are cut into shards."""

import math
from collections import Counter
from typing import NamedTuple

from distfair import components
from distfair.compute import hardware
from distfair.engine import batches
from distfair.engine.inputs import Plan
from distfair.engine.measuring import columns_of
from distfair.engine.moments import MOMENTS
from distfair.engine.sources import PER_MULTIPLY_ADD, CandidateSource, Traits
from distfair.errors import InputError
from distfair.job import limits

# Core-nanoseconds, fitted to the benchmark's jobs (docs/performance.md).
PER_NOISY_SCORE, PER_TALLIED_CANDIDATE, PER_NOISY_LIST, PER_LIST_PLACE = 4.0, 7.0, 10.0, 10.0
PER_RERANKED_SCORE = 10.0  # where a re-ranker does not say what it costs
BYTES_PER_VALUE = 2.2  # on disk
# In memory: the driver and a worker before any job, and a user's value while its shard is written.
DRIVER_BYTES, WORKER_BYTES, SHARD_VALUE_BYTES = 800 * 10**6, 400 * 10**6, 12

SHARDS, SMALLEST_SHARD, LARGEST_SHARD = 16, 128, 16_384
SHARD_SECONDS, SHARD_ROWS = 60, 2_000_000
LEAST_SHARD_SECONDS = 0.02  # Loading a shard and summing it cost about 4 ms, whatever its size.
# Each shard is a task and a file. More than this many are allowed only where they are not tiny.
MOST_TINY_SHARDS = 10_000
# The exact optimum's cost grows faster than candidates × k. Up to the first size it is solved unasked.
OPTIMUM_USERS, QUICK_OPTIMUM_SIZE, LARGEST_OPTIMUM_SIZE = 32, 2500, 20_000


class Estimate(NamedTuple):
    core_seconds: float
    disk_bytes: int
    memory_bytes: int  # at the peak, with the driver and all its workers on one machine


def seconds_per_user(plan: Plan, traits: Traits) -> float:
    """On one core."""
    noises, rerankers = plan.policies("noise"), plan.policies("rerankers")
    settings = {(cell.noise, cell.scale) for cell in plan.cells if cell.noise != "none"}
    decoded = [noise for noise, _ in settings if noises[noise].LATENT]
    multiply_adds = traits.hidden * plan.rounds * (len(set(decoded)) * traits.latent + len(decoded) * plan.candidates)
    nanoseconds = PER_NOISY_SCORE * (len(settings) * plan.rounds + 1) * plan.candidates
    of_lists = sum(column.needs_lists for column in columns_of(plan))
    for (noisy, name), cells in Counter((cell.noise != "none", cell.reranker) for cell in plan.cells).items():
        part = rerankers.get(name)
        rounds = plan.rounds if noisy or components.declared(part, "REMEMBERS") else 1
        own = PER_RERANKED_SCORE * plan.candidates if hasattr(part, "lists") else 0
        own = part.estimate_cost(plan) if part and hasattr(part, "estimate_cost") else own
        counting = len(plan.cutoffs) * (PER_TALLIED_CANDIDATE * plan.candidates + PER_NOISY_LIST * rounds)
        nanoseconds += cells * (counting + rounds * (own + of_lists * PER_LIST_PLACE * plan.k))
    return traits.seconds_per_user + PER_MULTIPLY_ADD * multiply_adds + nanoseconds / 1e9


def shard_users(plan: Plan, source: CandidateSource | Traits, items: int, users: int) -> int:
    """Follows from the job alone. Enough shards to share out; none so long that losing it hurts."""
    traits = source if isinstance(source, Traits) else source.traits
    seconds = seconds_per_user(_typical(plan, traits), traits)
    wanted = min(max(users / SHARDS, SMALLEST_SHARD, LEAST_SHARD_SECONDS / seconds), LARGEST_SHARD)
    affordable = min(SHARD_SECONDS / seconds, SHARD_ROWS / len(plan.cells))
    return 1 << max(int(min(wanted, affordable)), 1).bit_length() - 1


def _typical(plan: Plan, traits: Traits) -> Plan:
    """With given scores, `plan.candidates` is the most that any one user has, and others are not padded to it."""
    if traits.whole_catalogue:
        return plan
    return plan.with_cells(plan.cells, candidates=min(plan.candidates, max(plan.k, 8 * batches.NARROWEST)))


def estimate(
    plan: Plan, traits: Traits, items: int, users: int, segments: int, workers: int, shard: int | None = None
) -> Estimate:
    """`segments` counts the rows of the sums. `shard` is the users in a shard, if the job sets it."""
    seconds = users * seconds_per_user(_typical(plan, traits), traits)
    disk = BYTES_PER_VALUE * users * len(plan.cells) * len(plan.metrics)
    memory = sum(_memory(plan, traits, items, users, segments, workers, shard).values()) + workers * WORKER_BYTES
    return Estimate(seconds, round(disk), max(memory, traits.training_bytes))


def _memory(
    plan: Plan, traits: Traits, items: int, users: int, segments: int, workers: int, shard: int | None
) -> dict[str, int]:
    """The bytes that depend on the job, by what to do about them."""
    cells, values = len(plan.cells), len(plan.cells) * len(plan.metrics)
    shard = min(shard or shard_users(plan, traits, items, users), users)
    workers = max(1, min(workers, math.ceil(users / max(shard, 1))))
    one_user = batches.bytes_per_user(plan, traits, items, plan.candidates)
    # Each worker holds a shard's sums and the total of its shards. The driver holds a total, and a copy while it adds.
    sums = segments * values * 8 * MOMENTS * (4 * workers + 3)
    rows = [_items_listed(plan, items, some) for some in (shard, users // workers, users)]
    exposure = 16 * cells * (workers * (rows[0] + rows[1]) + 2 * rows[2]) * plan.exposure
    return {
        "Use a smaller model": DRIVER_BYTES + traits.model_bytes,
        f"One user needs {cells:,} cells × {plan.candidates:,} candidates; use fewer of either": workers * one_user,
        f"A shard has {shard:,} users; lower cluster.shard_users": workers * shard * values * SHARD_VALUE_BYTES,
        f"The summary has {cells:,} cells for each segment; use coarser grids, or fewer data.users.segments": sums,
        f"It sums {cells:,} cells × {items:,} items; use coarser grids, or set evaluate.exposure to false": exposure,
    }


def _items_listed(plan: Plan, items: int, users: int) -> int:
    """How many items some list holds, if all are equally likely. Popular items make it fewer."""
    rerankers = plan.policies("rerankers").values()
    varied = plan.policies("noise") or any(components.declared(part, "REMEMBERS") for part in rerankers)
    each = min(plan.candidates, plan.k * (plan.rounds if varied else 1) * (1 + len(rerankers)))
    return round(-items * math.expm1(-users * each / max(items, 1)))


def check_limits(
    plan: Plan, traits: Traits, items: int, users: int, segments: int, workers: int, shard: int | None = None
) -> Estimate:
    """The estimate, unless the run would not fit this machine. `workers` counts those that run on it."""
    if shard and shard < SMALLEST_SHARD and users / shard > MOST_TINY_SHARDS:
        raise InputError(
            f"cluster.shard_users: {shard} makes {math.ceil(users / shard):,} shards, each with a file of its own."
            f" Remove it, or give at least {min(SMALLEST_SHARD, math.ceil(users / MOST_TINY_SHARDS))}."
        )
    parts, room = _memory(plan, traits, items, users, segments, workers, shard), hardware.memory_bytes()
    if sum(parts.values()) > room:
        raise InputError(
            f"job: needs about {sum(parts.values()) / 1e9:,.1f} GB of memory, and this machine has {room / 1e9:,.1f}."
            f" {max(parts, key=parts.__getitem__)}."
        )
    return estimate(plan, traits, items, users, segments, workers, shard)


def optimum_users(plan: Plan, wanted: int | None) -> int:
    """For how many users the exact optimum is solved. `wanted` is the job's `evaluate.optimum_users`."""
    size = plan.candidates * min(plan.k, plan.candidates)
    if wanted and size > LARGEST_OPTIMUM_SIZE and not plan.given_lists:
        raise InputError(
            f"evaluate.optimum_users: candidates × k is {size:,}, above the limit of {LARGEST_OPTIMUM_SIZE:,} for the"
            " exact optimum. Use fewer of either, or set it to 0."
        )
    if plan.given_lists or wanted is None:
        return OPTIMUM_USERS if size <= QUICK_OPTIMUM_SIZE and not plan.given_lists else 0
    return wanted


def check_size(plan: Plan, items: int) -> None:
    """The limits that hold on any machine."""
    cells = len(plan.cells)
    for what, size, limit, remedy in [
        ("cells", cells, limits.CELLS, "Use coarser grids"),
        ("cells × candidates", cells * plan.candidates, limits.CELLS_TIMES_CANDIDATES, "Use fewer of either"),
        ("cells × items", cells * items * plan.exposure, limits.CELLS_TIMES_ITEMS, "Set evaluate.exposure to false"),
    ]:
        if size > limit:
            raise InputError(f"sweep: {what} is {size:,}, above the limit of {limit:,}. {remedy}.")

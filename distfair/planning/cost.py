"""What a plan costs, and how its users are cut into shards."""

from distfair.engine.autoencoder import Autoencoder
from distfair.engine.inputs import Plan

# Core-nanoseconds, fitted to the benchmark's jobs (docs/performance.md).
PER_MULTIPLY_ADD, PER_NOISY_SCORE, PER_TALLIED_CANDIDATE, PER_NOISY_LIST = 0.02, 20.0, 25.0, 15.0
PER_RERANKED_SCORE, PER_RERANKED_ITEM = 3.0, 50.0
BYTES_PER_VALUE = 2.2

SHARDS, SMALLEST_SHARD, LARGEST_SHARD = 16, 128, 16_384
SHARD_SECONDS, SHARD_ROWS = 60, 2_000_000


def seconds_per_user(plan: Plan, items: int, hidden: int = 0, latent: int = 0) -> float:
    """On one core. `hidden` and `latent` are the widths of an autoencoder, if the model is one."""
    noisy = [cell for cell in plan.cells if cell.noise != "none"]
    settings = {(cell.noise, cell.scale) for cell in noisy}
    decoded = {(noise, scale) for noise, scale in settings if noise != "gumbel"}
    projections = len({noise for noise, _ in decoded})
    one_by_one = [cell for cell in plan.cells if cell.reranker not in ("none", "far", "pfar")]
    multiply_adds = hidden * (items + plan.rounds * (projections * latent + len(decoded) * plan.candidates))
    nanoseconds = (
        PER_MULTIPLY_ADD * multiply_adds
        + PER_NOISY_SCORE * (len(settings) * plan.rounds + 1) * plan.candidates
        + PER_TALLIED_CANDIDATE * len(plan.cells) * plan.candidates
        + PER_NOISY_LIST * len(noisy) * plan.rounds
        + len(one_by_one) * plan.rounds * (PER_RERANKED_SCORE * plan.candidates + PER_RERANKED_ITEM * plan.k)
    )
    return nanoseconds / 1e9


def bytes_per_user(plan: Plan) -> float:
    return BYTES_PER_VALUE * len(plan.cells) * len(plan.metrics)


def widths(model: object) -> tuple[int, int]:
    return (model.width, model.decoder[0][0].shape[1]) if isinstance(model, Autoencoder) else (0, 0)


def shard_users(plan: Plan, model: object, items: int, users: int) -> int:
    """Follows from the job alone. Enough shards to share out; none so long that losing it hurts."""
    wanted = min(max(users // SHARDS, SMALLEST_SHARD), LARGEST_SHARD)
    affordable = min(SHARD_SECONDS / seconds_per_user(plan, items, *widths(model)), SHARD_ROWS / len(plan.cells))
    return 1 << max(int(min(wanted, affordable)), 1).bit_length() - 1

"""Training, validation and test users, chosen by hashes of their ids so that new rows reshuffle nothing."""

from dataclasses import dataclass, replace

import numpy as np

from distfair.compute.hashing import keys_of, mix
from distfair.data.interactions import Interactions
from distfair.errors import InputError

# For judging a model when the job itself holds no truth out.
USUAL_TRUTH_SHARE = 0.2


@dataclass(frozen=True)
class HeldOut:
    """Both have the same users, in the same order."""

    history: Interactions
    truth: Interactions


def split_users(interactions: Interactions, heldout: float, seed: int, groups: int = 2) -> list[Interactions]:
    """The training users, then the validation users, then (with two groups) the test users."""
    draws = keys_of(interactions.users, seed, "split") / 2.0**64
    if heldout >= 1:
        draws = draws.argsort().argsort() + 0.5
    end = len(draws) if heldout >= 1 else 1
    # From opposite ends, so that a larger share keeps all who were held out before.
    chosen = [draws > end - heldout, draws < heldout][:groups]
    chosen.insert(0, ~np.any(chosen, 0))
    if not all(map(np.any, chosen)):
        raise InputError(
            f"{interactions.account.source}: its {len(draws):,} users are too few to hold out {heldout:g} for"
            " validation and test and still train. Change data.heldout_users, or bring more users."
        )
    return [
        replace(interactions, users=interactions.users.filter(group), rows=interactions.rows[np.flatnonzero(group)])
        for group in chosen
    ]


def hold_out(interactions: Interactions, truth_share: float, seed: int) -> HeldOut:
    rows, user = interactions.rows, interactions.rows.row_of_entry
    draws = mix(
        keys_of(interactions.users, seed, "truth")[user] ^ keys_of(interactions.items, seed, "item")[rows.columns]
    )
    # The margin keeps 0.29 · 100 from rounding down to 28.
    quota = np.floor(rows.sizes * truth_share + 1e-9)
    order = np.argsort((user.astype(np.uint64) << np.uint64(32)) | (draws >> np.uint64(32)), kind="stable")
    is_truth = np.empty(len(user), bool)
    is_truth[order] = np.arange(len(user)) - rows.starts[user] < quota[user]
    return HeldOut(replace(interactions, rows=rows.keep(~is_truth)), replace(interactions, rows=rows.keep(is_truth)))

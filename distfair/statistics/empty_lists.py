"""How much of the difference between two models comes from users whom one of them cannot score."""

from typing import NamedTuple

import numpy as np

from distfair.cells import BASELINE
from distfair.runs.run import Run
from distfair.statistics.shared_users import SharedUsers
from distfair.statistics.significance import Difference

# Any metric that is null for an empty list, and only then.
OF_A_LIST = "ee_disparity"
LEAST_SHARE = 0.02


class EmptyLists(NamedTuple):
    shares: tuple[float, float]  # of the users with truth, those with an empty list in each run
    among_others: dict[str, float]  # the change of NDCG with its interval, or NaN


def empty_lists(base: Run, new: Run) -> EmptyLists | None:
    """None unless the runs differ in whom they have a list for."""
    if not all(OF_A_LIST in run.record.metrics and "ndcg" in run.record.metrics for run in (base, new)):
        return None
    shared = SharedUsers(base, new, ["all"])
    ndcg, of_a_list = (
        np.stack(
            [each.values(metric, [BASELINE])[rows, 0] for each, rows in zip(shared.samples, shared.rows, strict=True)]
        )
        for metric in ("ndcg", OF_A_LIST)
    )
    with_truth = ~np.isnan(ndcg).any(0)
    ndcg, is_empty = ndcg[:, with_truth].astype(float), np.isnan(of_a_list[:, with_truth])
    if not with_truth.any() or (is_empty[0] != is_empty[1]).mean() < LEAST_SHARE:
        return None
    others = ndcg[:, ~is_empty.any(0)]
    users = others.shape[1]
    means, moments = (
        (others.mean(1), np.cov(others) / users) if users > 1 else (np.full(2, np.nan), np.full((2, 2), np.nan))
    )
    difference = Difference(means[0], means[1], moments[0, 0], moments[1, 1], moments[0, 1], np.array(users - 1))
    first, second = is_empty.mean(1)
    return EmptyLists((first, second), {name: float(value) for name, value in difference.relative().items()})

"""The exposure of groups of providers, against their shares of the catalogue and of demand.

A group's ratio is made of four sums over users. Its interval comes from their products, by the delta method.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl
import torch
from scipy.special import stdtrit
from torch import Tensor

from distfair.cells import Cell
from distfair.compute.devices import tensor, to_host
from distfair.compute.kernels import kernel, tasks
from distfair.compute.sparse import CSR
from distfair.compute.sums import dot
from distfair.engine.inputs import Catalogue, Plan
from distfair.engine.tally import Tally
from distfair.engine.users import QUANTUM
from distfair.prices.frames import by_cell
from distfair.prices.holders import NO_PROVIDER, as_matrix, group_members, shares

# A user's amounts: attention to the group, all attention, truth in the group, all truth, and 1 to count users.
AMOUNTS = 5
PAIRS = np.array(list(combinations_with_replacement(range(AMOUNTS), 2)))
# Each product is rounded to a whole number of its unit, so that sums are exact. Those of counts need no fraction.
UNITS = np.where(PAIRS[:, 0] >= 2, 1.0, np.where(PAIRS[:, 1] == AMOUNTS - 1, QUANTUM, 2.0**-20))
SIGNS = np.array([1, -1, -1, 1])  # of each sum in the ratio's logarithm
# With 97.5% confidence, what none of n users got has a share below this ÷ n.
UNSEEN_BOUND = 3.69


class GroupCounter:
    """Sums over one shard. `groups` marks each group's providers; the items without a provider are a last group."""

    def __init__(
        self, plan: Plan, catalogue: Catalogue, groups: dict[str, np.ndarray], device: torch.device | str
    ) -> None:
        self.device, owners = torch.device(device), catalogue.owners
        marks = np.array(list(groups.values()), np.int32).reshape(len(groups), owners.width).T
        self.ownership = tuple(tensor(part, self.device) for part in (owners.starts, owners.columns, marks))
        self.pairs, self.per_unit = tensor(PAIRS, self.device), tensor(1 / UNITS, self.device)
        self.sums = self.pairs.new_zeros(len(plan.cells), len(groups) + 1, len(PAIRS))

    def add(self, tally: Tally) -> None:
        users = tally.users
        members = self._members(users.items.flatten()).view(-1, *users.items.shape)
        received = torch.stack([dot(tally.attention, member) for member in members], 2).double()
        truth = users.shard.truth
        wanted = received.new_zeros(len(users), len(members))
        in_truth = self._members(tensor(truth.columns, self.device)).T.double()
        wanted.index_add_(0, tensor(truth.row_of_entry, self.device), in_truth)
        weight = tally.weight.double()
        attention = weight * (tally.attention[:, 0] > 0).any(1)
        amounts = received.nan_to_num_() * weight[:, None, None], attention, wanted, users.truth_size.double()
        _add_products(amounts[0], amounts[1:], tally.cells, (self.pairs, self.per_unit), self.sums)

    def _members(self, items: Tensor) -> Tensor:
        """[groups, items]: 1 where the item is in the group."""
        members = items.new_zeros(self.sums.shape[1], len(items), dtype=torch.float32)
        _mark(members, items.contiguous(), self.ownership)
        return members

    def result(self) -> np.ndarray:
        """int64 [cells, groups, products]. Shards' results add up exactly."""
        return to_host(self.sums)


@kernel
def _mark(members: Any, items: Any, ownership: Any) -> None:
    starts, owners, marks = ownership
    for place in tasks(len(items)):
        first, last = starts[items[place]], starts[items[place] + 1]
        members[len(members) - 1, place] = first == last
        for entry in range(first, last):
            for group in range(marks.shape[1]):
                if marks[owners[entry], group]:
                    members[group, place] = 1


@kernel
def _add_products(received: Any, others: Any, cells: Any, products: Any, sums: Any) -> None:
    (attention, wanted, truth_size), (pairs, per_unit) = others, products
    for task in tasks(received.shape[1] * received.shape[2]):
        cell, group = task // received.shape[2], task % received.shape[2]
        totals = sums[cells[cell], group]
        for user in range(len(received)):
            amounts = received[user, cell, group], attention[user], wanted[user, group], truth_size[user], 1.0
            for pair in range(len(pairs)):
                totals[pair] += np.int64(amounts[pairs[pair, 0]] * amounts[pairs[pair, 1]] * per_unit[pair] + 0.5)


def group_table(sums: np.ndarray, cells: Sequence[Cell], owners: CSR, groups: dict[str, np.ndarray]) -> pl.DataFrame:
    """groups.parquet, from the sum of every shard's `GroupCounter.result()`."""
    products = np.zeros((*sums.shape[:2], AMOUNTS, AMOUNTS))
    products[..., PAIRS[:, 0], PAIRS[:, 1]] = products[..., PAIRS[:, 1], PAIRS[:, 0]] = sums * UNITS
    totals, users = products[..., :-1, -1], products[..., -1, -1]
    with np.errstate(divide="ignore", invalid="ignore"):
        exposure, demand = totals[..., 0] / totals[..., 1], totals[..., 2] / totals[..., 3]
        ratio = np.where(demand > 0, exposure / demand, np.nan)
        slopes = SIGNS / totals
        variance = np.einsum("...i,...ij,...j->...", slopes, products[..., :-1, :-1], slopes) * users / (users - 1)
        margin = np.exp(stdtrit(users - 1, 0.975) * np.sqrt(variance.clip(0)))
        low = np.where(ratio == 0, 0, ratio / margin)
        high = np.where(ratio == 0, UNSEEN_BOUND / users / demand, ratio * margin)
    sizes = np.array([*(marks.sum() for marks in groups.values()), 0], np.int64)
    catalogue = shares(group_members(owners, groups), np.ones(len(owners)))
    values = {"providers": sizes, "exposure": exposure, "catalogue": catalogue, "demand": demand}
    values |= {"ratio": ratio, "ratio_low": low, "ratio_high": high}
    return by_cell(cells, {"group": [*groups, NO_PROVIDER]}, values)


def provider_shares(owners: CSR, providers: pl.Series, demand: np.ndarray) -> pl.DataFrame:
    """provider_shares.parquet. `demand` counts each item's rows of truth."""
    holdings, items = as_matrix(owners), np.bincount(owners.columns, minlength=owners.width)
    columns = {"items": items, "catalogue": items / len(owners), "demand": shares(holdings, demand)}
    return pl.DataFrame({"provider": providers, **columns}).fill_nan(None)

"""The three ways to make FAR's lists agree with each other, and with the greedy rule taken literally."""

import itertools

import numpy as np
import pytest
import torch

from distfair.engine.bonus import greedy, lockstep, merge
from distfair.engine.bonus.changes import Changes
from distfair.engine.counters import SUMS
from distfair.engine.evaluator import Evaluator
from distfair.engine.noisy_rounds import draw_rounds
from distfair.engine.sources import GivenScores
from tests.support.worlds import plan_of, world

STRENGTHS = [0, 0, 1e-4, 0.003, 0.01, 0.02, 0.05, 0.11, 0.3, 1, 70]


def changes_by(method, users, rounds):
    shape = len(users), len(STRENGTHS)
    changes = Changes(
        torch.ones(*shape, SUMS, users.items.shape[1]).double(),
        torch.zeros(shape).double(),
        torch.zeros(*shape, len(rounds), users.k).int(),
        torch.arange(len(STRENGTHS)).flip(0).expand(shape).contiguous(),
    )
    method.count_changes(
        users, rounds, torch.tensor(STRENGTHS).double().expand(shape).contiguous(), changes, clear=True
    )
    return changes


def literal_list(p, owners, weights, strength, k):
    listed, covered = [], set()
    for _ in range(min(k, len(p))):
        values = [p[at] + strength * sum(weights[sorted(owners[at] - covered)]) for at in range(len(p))]
        listed.append(max((at for at in range(len(p)) if at not in listed), key=values.__getitem__))
        covered |= owners[listed[-1]]
    return listed


@pytest.mark.parametrize(
    ("providers", "most_owners", "weighted", "ties"),
    list(itertools.product([3, 40, 150], [1, 4], [False, True], [False, True])),
)
def test_all_methods_give_the_greedy_lists_and_the_same_sums(providers, most_owners, weighted, ties, monkeypatch):
    monkeypatch.setattr(lockstep, "SCRATCH_BYTES", 4000)  # So that it takes a few users at a time.
    case = world(providers + most_owners, 7, 70, providers, most_owners, weighted, ties)
    plan = plan_of([("gumbel", 1)], k=7, candidates=45, rounds=3)
    users = next(Evaluator(plan, GivenScores(), case.catalogue).batches(case.shard)).users
    rounds = users.noiseless if ties else next(draw_rounds(users, "gumbel", [1.0]))
    methods = [lockstep, greedy] if weighted or most_owners > 1 else [lockstep, greedy, merge]
    first, *others = (changes_by(method, users, rounds) for method in methods)
    for other in others:
        assert all(map(torch.equal, first, other))

    weights = case.catalogue.weights if weighted else np.ones(providers)
    for user, (step, strength) in itertools.product(range(len(users)), enumerate(torch.tensor(STRENGTHS).tolist())):
        order = rounds.order[user, 0, : users.count[user]].tolist()
        owners = [case.owners[item] for item in users.items[user, order].tolist()]
        listed = literal_list(rounds.probability[user, 0, : len(order)].tolist(), owners, weights, strength, plan.k)
        assert first.lists[user, -1 - step, 0, : len(listed)].tolist() == [order[rank] for rank in listed]

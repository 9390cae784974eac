"""The contract suite passes every built-in part, and catches each kind of broken one."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from distfair import components
from distfair.engine import protocols
from distfair.engine.sources import GivenScores
from distfair.testing import check_metric, check_noise, check_reranker, check_source
from tests.support.worlds import autoencoder

MODULES = {name: components.module_named(f"distfair.rerankers.{name}") for name in components.built_in("rerankers")[1:]}


@pytest.mark.parametrize("name", components.built_in("metrics"))
def test_built_in_metrics(name):
    assert isinstance(components.load("metrics", name), protocols.Metric | protocols.ListMetric)
    check_metric(name)


@pytest.mark.parametrize("name", [name for name, module in MODULES.items() if not hasattr(module, "configure")])
def test_built_in_rerankers_that_need_no_fitting(name):
    assert isinstance(MODULES[name], protocols.Reranker | protocols.BonusReranker)
    check_reranker(name)


@pytest.mark.parametrize("name", components.built_in("noise")[1:])
def test_built_in_noises(name):
    assert isinstance(components.load("noise", name), protocols.Noise)
    check_noise(name)


def test_built_in_sources():
    check_source(GivenScores(), 30)
    check_source(autoencoder(np.random.default_rng(0), 30), 30)


def metric(measure, **declared):
    return check_metric, SimpleNamespace(measure=measure, **{"BETTER": "higher"} | declared)


def reranker(lists):
    return check_reranker, SimpleNamespace(lists=lists)


def noise(epsilon):
    return check_noise, SimpleNamespace(epsilon=epsilon, LATENT=False)


def rotated(users, rounds, *_):
    turn = torch.arange(len(rounds))[:, None] + torch.arange(users.k)
    return rounds.order.gather(2, turn % users.count.clamp(min=1)[:, None, None])


class WithHistory(GivenScores):
    def scores(self, shard):
        return super().scores(shard).nan_to_num(neginf=0)


@pytest.mark.parametrize(
    ("check", "part", "words"),
    [
        (*metric(lambda tally, _: tally.providers[:, 0]), "returned shape"),
        (*metric(lambda tally, _: tally.providers, BETTER="more"), "BETTER"),
        (*metric(lambda tally, _: tally.providers, NEEDS="truth"), "NEEDS"),
        (*metric(lambda tally, _: tally.providers, lock=threading.Lock()), "cannot be sent"),
        (*metric(lambda tally, _: tally.providers - tally.providers.mean(0)), "other users"),
        (*metric(lambda tally, _: tally.providers - tally.providers[:, -1:]), "other cells"),
        (*metric(lambda tally, _: tally.attention.mul_(2).sum(2)), "overwrites"),
        (*metric(lambda tally, _: torch.rand_like(tally.providers)), "second run"),
        (*reranker(lambda users, rounds, *_: rounds.order * 0), "repeated a candidate"),
        (*reranker(lambda users, rounds, *_: rounds.order.flip(2)), "not there"),
        (*reranker(lambda users, rounds, *_: (rounds.gain.zero_(), rounds.order)[1]), "overwrites"),
        (*reranker(rotated), "REMEMBERS"),
        (*noise(lambda draws: torch.randn_like(draws)), "random numbers of its own"),
        (*noise(lambda draws: (draws - 0.5).log()), "not finite"),
        (lambda source: check_source(source, 30), WithHistory(), "scores the history"),
    ],
)
def test_a_broken_part_is_caught(check, part, words):
    with pytest.raises(AssertionError, match=words):
        check(part)

"""The check that each GPU worker makes, with a faulty or merely imprecise CPU in the GPU's place."""

from dataclasses import replace

import numpy as np
import pytest

from distfair.engine import exposure
from distfair.engine.evaluator import Evaluator
from distfair.engine.gpu_check import check_against_cpu
from distfair.errors import RunError
from tests.support.worlds import autoencoder, plan_of, world

PLAN = plan_of([("gaussian", 1), ("gumbel", 0.3)], [("far", 0.5), ("far", 3), ("equity", 0.5)], k=10, candidates=100)


def check(seed, error):
    """With the decoder's weights off by about this share."""
    rng, case = np.random.default_rng(seed), world(seed, users=40, items=400, most_owners=3)
    model, shard = autoencoder(rng, 400), replace(case.shard, scores=None)
    decoder = [(weight * (1 + rng.normal(0, error, weight.shape)).astype("f"), bias) for weight, bias in model.decoder]
    check_against_cpu(Evaluator(PLAN, replace(model, decoder=decoder), case.catalogue), model, case.catalogue, shard)


def test_errors_of_rounding_pass_and_larger_ones_stop_the_run():
    for seed in range(5):
        check(seed, 2e-6)
        with pytest.raises(RunError, match=r"disagree on \w+ under .*cluster.device"):
            check(seed, 0.03)


def test_a_fault_in_exposure_alone_stops_the_run(monkeypatch):
    factors, result = iter([0, 1]), exposure.ExposureCounter.result

    def faulty(counter):
        return result(counter)._replace(sums=result(counter).sums * next(factors))

    monkeypatch.setattr(exposure.ExposureCounter, "result", faulty)
    with pytest.raises(RunError, match="exposure"):
        check(0, 0)

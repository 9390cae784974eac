"""The GPU against the CPU. Written for unittest, so that it runs on a box without pytest."""

import dataclasses
import itertools
import unittest

import numpy as np
import torch

from distfair.compute import hardware
from distfair.compute.products import linear
from distfair.engine.evaluator import Evaluator
from distfair.engine.factors import Embeddings
from distfair.engine.gpu_check import check_against_cpu
from distfair.engine.sources import GivenScores
from distfair.engine.users import QUANTUM
from tests.benchmarks.workload import generate
from tests.support.worlds import plan_of, world


def dense(exposure, items):
    sums = np.zeros((items, *exposure.sums.shape[1:]), np.int64)
    sums[exposure.items] = exposure.sums
    return sums


@unittest.skipUnless(hardware.gpus() and hardware.can_compile_for_gpu(), "needs a GPU and numba-cuda")
class OnAGpu(unittest.TestCase):
    def test_awkward_inputs_give_what_the_cpu_gives(self):
        rerankers = [*itertools.product(["far", "pfar"], [0, 0.013, 0.11, 0.7, 53]), ("equity", 0.9)]
        cases = itertools.product([0, 3, 150], [1, 4], [False, True], [(30, 5), (400, 40)])
        for seed, (providers, most_owners, weighted, (items, k)) in enumerate(cases):
            case = world(seed, 9, items, providers, most_owners, weighted)
            plan = plan_of([("gumbel", 1)], rerankers, k=k, candidates=items * 3 // 4)
            cpu, gpu = (
                Evaluator(plan, GivenScores(), case.catalogue, device).measure(case.shard) for device in ("cpu", "cuda")
            )
            np.testing.assert_allclose(gpu.values, cpu.values, atol=1e-5, rtol=1e-5)
            np.testing.assert_array_equal(dense(gpu.exposure, items)[:, 0], dense(cpu.exposure, items)[:, 0])
            difference = dense(gpu.exposure, items)[:, 1] - dense(cpu.exposure, items)[:, 1]
            self.assertLess(abs(difference).max() * QUANTUM, 1e-5)

    def test_products_are_as_exact_as_float32_allows(self):
        torch.manual_seed(0)
        inputs, weight = torch.randn(300, 600, device="cuda"), torch.randn(1001, 600, device="cuda")
        exact = inputs.double() @ weight.double().T
        self.assertLessEqual((linear(inputs, weight) - exact).abs().mean(), (inputs @ weight.T - exact).abs().mean())

    def test_latent_noise_gives_what_the_cpu_gives(self):
        workload = generate(200, items=3000)
        setup = workload.setup("sweep")
        cpu, gpu = (Evaluator(*setup, device).measure(workload.shard) for device in ("cpu", "cuda"))
        # Rounding swaps a few near ties.
        self.assertGreater(np.isclose(gpu.values, cpu.values, atol=1e-5, equal_nan=True).mean(), 0.99)
        np.testing.assert_allclose(gpu.values.mean(1), cpu.values.mean(1), atol=1e-4)

    def test_embeddings_pass_a_workers_own_check(self):
        rng, case = np.random.default_rng(0), world(0, 40, 400, 30, 3)
        source = Embeddings(rng.standard_normal((390, 24), np.float32), rng.standard_normal(390, np.float32))
        shard = dataclasses.replace(case.shard, scores=None, vectors=rng.standard_normal((40, 24), np.float32))
        shard.vectors[3] = np.nan
        evaluator = Evaluator(plan_of([("gumbel", 1)], [("far", 0.5)]), source, case.catalogue, "cuda")
        check_against_cpu(evaluator, source, case.catalogue, shard)
        self.assertEqual(evaluator.scorer.candidates(shard, 5).count[3].item(), 0)

    def test_running_out_of_memory_halves_the_batch_and_changes_no_bit(self):
        workload = generate(3001, items=3000, providers=20, providers_per_item=2)
        for relevance in ("softmax", "minmax"):
            setup = workload.setup("sweep", noises=[("gaussian", 1.0), ("gumbel", 0.3)])
            plan = dataclasses.replace(setup.plan, relevance=relevance)
            evaluator = Evaluator(plan, setup.model, setup.catalogue, "cuda")
            evaluator.most_users = 4096
            whole = evaluator.measure(workload.shard)
            torch.cuda.empty_cache()
            torch.cuda.set_per_process_memory_fraction(1.5e9 / torch.cuda.mem_get_info()[1])
            try:
                halved = evaluator.measure(workload.shard)
            finally:
                torch.cuda.set_per_process_memory_fraction(1.0)
            self.assertLess(evaluator.most_users, 2048)
            np.testing.assert_array_equal(halved.values, whole.values)
            np.testing.assert_array_equal(dense(halved.exposure, 3000), dense(whole.exposure, 3000))

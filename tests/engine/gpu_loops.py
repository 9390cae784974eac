"""Every loop that a GPU runs, on a machine without one: python -m tests.engine.gpu_loops simulate|compile

Tiny jobs run on the CPU, and each kernel's arguments and results are recorded. `simulate` then gives the same
arguments to its GPU form under Numba's simulator, which checks how the work is spread over threads. `compile` makes
machine code of it, which needs numba-cuda but no card.
"""

import importlib
import os
import pkgutil
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

if sys.argv[1:] == ["simulate"]:
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numba
import numpy as np
import torch

import distfair
from distfair.compute import cuda, devices, kernels, sorting
from distfair.engine import bonus, candidates
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import GivenLists
from distfair.engine.sources import GivenScores
from tests.support.worlds import ALL_METRICS, autoencoder, plan_of, world

# Two warps, in blocks of their own. Scratch space is shared out to an odd number of workers.
BLOCKS, WORKERS = 2, 3
CAPABILITY = (8, 0)
RERANKERS = [("far", 0.05), ("far", 0.4), ("pfar", 9), ("equity", 0.7)]


def policies(seed, noise="gumbel", relevance="softmax", **owners):
    case = world(seed, 4, 70, **owners)
    plan = plan_of([(noise, 1)], RERANKERS, metrics=tuple(ALL_METRICS), candidates=37, rounds=2, relevance=relevance)
    catalogue = replace(case.catalogue, popularity=np.linspace(0.01, 0.9, 70))
    if noise == "gumbel":
        Evaluator(plan, GivenScores(), catalogue).measure(case.shard)
    else:
        model = autoencoder(np.random.default_rng(seed), 70, decoder=(35, 8))
        Evaluator(plan, model, catalogue).measure(replace(case.shard, scores=None))


def given_lists():
    case = world(0, 4, 70, providers=90, most_owners=2)
    scores = case.shard.scores
    sizes = scores.sizes.clip(max=3)
    items = np.concatenate([scores[user : user + 1].columns[:3] for user in range(4)])
    positions = np.concatenate([[0, 1, 3][:size] for size in sizes]).astype(np.int32)
    lists = GivenLists(np.arange(5), np.cumsum([0, *sizes]), items, positions)
    plan = plan_of(metrics=("ndcg", "apcr", "mrr"), candidates=70, given_lists=True)
    Evaluator(plan, GivenScores(), case.catalogue).measure(replace(case.shard, lists=lists))


def steps_of_a_gpu_alone():
    scores = torch.randn(3, 70, generator=torch.Generator().manual_seed(0)).round()
    candidates.best_on_gpu(candidates.hide(scores, world(0, 3, 70).shard.history), 9)
    sorting.sort_by_keys(scores, torch.empty_like(scores), *torch.empty(2, 3, 70, dtype=torch.int32))


def whole_run():
    rng, users, items = np.random.default_rng(0), range(24), range(12)
    rerank = [{"kind": "balance", "lambda": 0.1}, {"kind": "quota", "floors": {"tier=0": 0.6}}]
    providers = {"item": list(items), "provider": [item % 4 for item in items], "tier": [item % 2 for item in items]}
    job = {
        "data": {
            "truth": {"path": {user: [int(rng.integers(12))] for user in users}},
            "providers": {"path": providers, "groups": ["tier"]},
        },
        "model": {"scores": {"path": {user: {item: rng.random() + item / 9 for item in items} for user in users}}},
        "evaluate": {"k": 2, "optimum_users": 0},
        "sweep": {"rerank": rerank},
    }
    with tempfile.TemporaryDirectory() as folder:
        distfair.run(job, out=Path(folder) / "run", workers=0, track=False)


JOBS = {
    "one provider each": lambda: policies(0, relevance="minmax"),
    "many providers, one each": lambda: policies(1, providers=150),
    "several providers each": lambda: policies(2, "gaussian", providers=9, most_owners=3),
    "many weighted providers": lambda: policies(3, providers=150, most_owners=4, weighted=True),
    "given lists": given_lists,
    "steps of a GPU alone": steps_of_a_gpu_alone,
    "a whole run": whole_run,
}


def modules():
    """All that could hold a kernel."""
    for module in pkgutil.walk_packages(distfair.__path__, "distfair."):
        if "distfair.compute" in Path(module.module_finder.find_spec(module.name).origin).read_text():
            yield importlib.import_module(module.name)


def name_of(kernel):
    return f"{kernel.function.__module__}.{kernel.function.__name__}"


def copied(argument):
    if isinstance(argument, tuple):
        return tuple(map(copied, argument))
    assert not isinstance(argument, np.ndarray), "a GPU cannot read a NumPy array"
    if isinstance(argument, torch.Tensor):
        assert argument.is_contiguous() and argument.dtype in cuda.DTYPES, "cuda.launch could not pass this tensor"
        return argument.numpy().copy()
    return argument


def arrays_in(argument):
    if isinstance(argument, tuple):
        return [array for each in argument for array in arrays_in(each)]
    return [argument] if isinstance(argument, np.ndarray) else []


def record():
    """{(kernel, job): its last call's arguments, before and after}"""
    calls, run_on_cpu, everything = {}, kernels.Kernel.__call__, list(modules())

    def recording(kernel, *arguments):
        if not kernel.for_gpu:
            return run_on_cpu(kernel, *arguments)
        before = copied(arguments)
        run_on_cpu(kernel, *arguments)
        calls[kernel, job] = before, copied(arguments)
        return None

    kernels.Kernel.__call__, bonus.greedy = recording, bonus.lockstep
    for module in everything:
        if hasattr(module, "worker_count") and module is not devices:
            module.worker_count = lambda like, tasks, scratch: max(1, min(tasks, WORKERS))
    for job in JOBS:
        JOBS[job]()
    found = {each for module in everything for each in vars(module).values() if isinstance(each, kernels.Kernel)}
    missed = {name_of(kernel) for kernel in found - {kernel for kernel, _ in calls} if kernel.for_gpu}
    return calls, [f"{name}: no job here runs it. Add one, or make it a cpu_kernel." for name in sorted(missed)]


class SimulatedCuda:
    """Stands in for `numba.cuda`, whose simulator lacks `forceinline` and miscounts the bits of negative numbers."""

    def __getattr__(self, name):
        return getattr(numba.cuda.simulator.kernel._get_kernel_context(), name)

    def jit(self, function, **options):
        return function

    def popc(self, bits):
        return (int(bits) % 2**64).bit_count()


def simulate(kernel, before, after):
    function = cuda.for_gpu(kernel.function)
    # Within a tuple, arrays reach the kernel as they are.
    numba.cuda.jit(lambda arguments: function(*arguments))[BLOCKS, cuda.WARP](before)
    for found, expected in zip(arrays_in(before), arrays_in(after), strict=True):
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(found, expected)


def compile_for_gpu(kernel, before, _):
    numba.cuda.compile_ptx(cuda.for_gpu(kernel.function), tuple(map(numba.typeof, before)), cc=CAPABILITY)


def main(mode):
    calls, problems = record()
    if mode == "simulate":
        cuda.cuda = SimulatedCuda()
        warnings.simplefilter("ignore", RuntimeWarning)  # Integers wrap around, as they are meant to.
    else:
        # Helpers are compiled for the current card, so name one.
        numba.cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
        calls = {(kernel, "its last job"): call for (kernel, _), call in calls.items()}
    for (kernel, job), call in calls.items():
        try:
            (simulate if mode == "simulate" else compile_for_gpu)(kernel, *call)
        except Exception as error:
            problems.append(f"{name_of(kernel)}, in {job}: {error!r:.700}")
    print("\n".join(problems) or f"{len({kernel for kernel, _ in calls})} kernels passed")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))

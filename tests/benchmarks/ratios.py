"""Time for each user, beside the baseline on the same hardware."""

import numpy as np

from tests.benchmarks.baseline import Baseline
from tests.benchmarks.engine import Engine, in_turns
from tests.benchmarks.workload import JOBS, generate

# The baseline's time is linear in users, so it gets fewer of them on the slow job.
USERS = {
    "cpu": {"noise": (4096, 2048), "sweep": (4096, 512)},
    "cuda": {"noise": (262_144, 65_536), "sweep": (65_536, 8192)},
}


def main(device):
    workload = generate(max(users for users, _ in USERS[device].values()))
    print(f"{'job':8}{'baseline µs/user':>18}{'distfair µs/user':>18}{'ratio':>8}")
    for job in JOBS:
        (users, baseline_users), setup = USERS[device][job], workload.setup(job)
        engine, baseline = Engine(setup, workload.shard, device), Baseline(workload, setup.plan, device)
        check_agreement(engine.evaluate(baseline_users), baseline.evaluate(baseline_users))
        theirs, ours = in_turns((baseline, baseline_users), (engine, users))
        print(f"{job:8}{theirs * 1e6:18.1f}{ours * 1e6:18.1f}{theirs / ours:7.1f}x", flush=True)
    without = Engine(workload.setup(job, exposure=False), workload.shard, device)
    ours, less = in_turns((engine, users), (without, users), turns=7)
    print(f"exposure adds {ours / less - 1:.0%} to {job}", flush=True)


def check_agreement(means, baseline):
    """To rounding without noise. With noise the draws differ, so within the error of a mean over 100 rounds."""
    for (cell, metric), values in baseline.items():
        error = max(np.nanstd(values), 0.05) / np.sqrt(len(values))
        allowed = 1e-5 + 0.02 / len(values) if cell.noise == "none" else error
        if not abs(means[cell, metric] - np.nanmean(values)) <= allowed:
            raise SystemExit(f"{cell} {metric}: distfair has {means[cell, metric]}, the baseline {np.nanmean(values)}")

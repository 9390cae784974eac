"""Time and peak memory of the whole default command, as users grow tenfold."""

import tempfile
from pathlib import Path

from tests.benchmarks.commands import run
from tests.benchmarks.workload import generate


def main(device):
    for users in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            generate(users).write(Path(folder))
            (seconds, driver, worker), timings = run(folder, "sweep.yaml", "--set", f"cluster.device={device}")
        print(
            f"{users:,} users: {seconds:.0f} s, driver {driver / 1e9:.2f} GB, worker {worker / 1e9:.2f} GB; {timings}",
            flush=True,
        )

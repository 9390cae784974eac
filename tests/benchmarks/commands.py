"""The whole command, start-up and all."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from tests.benchmarks.baseline import Baseline
from tests.benchmarks.engine import timed
from tests.benchmarks.workload import generate


class Cost(NamedTuple):
    seconds: float
    driver_bytes: int
    worker_bytes: int


def measured(folder, *arguments, code=0):
    """The peaks are the kernel's high-water marks of resident memory, shared pages included."""
    start, peaks = time.perf_counter(), {"driver": 0, "worker": 0}
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while True:
        try:
            workers = [each for each in process.children(recursive=True) if each.name().startswith("ray::Shard")]
            for role, each in [("driver", process), *(("worker", worker) for worker in workers)]:
                status = Path(f"/proc/{each.pid}/status").read_text()
                peaks[role] = max(peaks[role], 1024 * int(status.partition("VmHWM:")[2].split()[0]))
        except (psutil.Error, OSError, IndexError):
            pass
        try:
            assert process.wait(1) == code, arguments
            return Cost(time.perf_counter() - start, *peaks.values())
        except psutil.TimeoutExpired:
            continue


def run(folder, *arguments):
    """Into a new folder, with a new MLflow store. Also returns the run's own timings."""
    with tempfile.TemporaryDirectory() as runs:
        spent = measured(folder, "-m", "distfair", "run", *arguments, "--out", f"{runs}/run", "--set", f"runs={runs}")
        return spent, json.loads(Path(runs, "run/run.json").read_text())["timings"]


def steady_seconds(folder, workers, users=8192):
    """For each user, from when every actor has finished a shard."""
    with tempfile.TemporaryDirectory() as out:
        options = "--no-track", "--workers", workers, "--set", f"evaluate.users={users}", "--out", out
        measured(folder, "-m", "distfair", "run", "sweep.yaml", *options)
        ends = sorted(file.stat().st_mtime for file in Path(out, "users").iterdir())
    return (ends[-1] - ends[workers - 1]) / (users * (1 - workers / len(ends)))


def main(device):
    with tempfile.TemporaryDirectory() as folder:
        workload = generate(10_000)
        workload.write(Path(folder))
        Path(folder, "bad.yaml").write_text("evalute: {}")
        generate(100).write(Path(folder, "small"))
        small = ("small/sweep.yaml", "--workers", 0, "--no-track")
        run(folder, *small)  # Compiles, if this is the first run ever.
        print(f"--help {measured(folder, '-m', 'distfair', '--help').seconds:.2f} s")
        print(f"a job-file error {measured(folder, '-m', 'distfair', 'run', 'bad.yaml', code=2).seconds:.2f} s")
        seconds = np.median([run(folder, *small)[0].seconds for _ in range(5)])
        print(f"sweep, 100 users, --workers 0 --no-track {seconds:.1f} s")

        theirs, _ = timed(Baseline(workload, workload.setup("sweep").plan, device).evaluate, 10_000)
        for workers in ("auto", 2):
            ours = np.median([run(folder, "sweep.yaml", "--workers", workers)[0].seconds for _ in range(3)])
            print(
                f"sweep, 10,000 users, workers {workers}: {ours:.1f} s; baseline {theirs:.0f} s: {theirs / ours:.1f}x"
            )

        one, two = np.median([[steady_seconds(folder, workers) for workers in (1, 2)] for _ in range(5)], 0)
        print(f"each further user {one * 1e6:.0f} µs on one actor, {two * 1e6:.0f} on two: {one / two:.2f}x")

"""What millions of users cost the driver, and all processes together. It needs about 25 GB of disk."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil
from safetensors.numpy import save_file

from tests.benchmarks import exports

MILLION = 1_000_000
DATA = {"truth": "truth", "history": "history", "providers": "brands.parquet"}


class Cost(NamedTuple):
    seconds: float
    core_seconds: float  # of all processes
    driver_seconds: float
    driver_bytes: int
    all_bytes: int  # the peak of their sum, with shared pages counted once


def measured(folder, *arguments):
    with tempfile.TemporaryDirectory(dir=folder) as runs:
        command = [sys.executable, "-m", "distfair", "run", "job.yaml", "--no-track", "--set", f"runs={runs}"]
        start, spent, driver_bytes, all_bytes = time.perf_counter(), {}, 0, 0
        driver = psutil.Popen([*command, *map(str, arguments)], cwd=folder, stdout=subprocess.DEVNULL)
        while driver.poll() is None:
            held = 0
            with suppress(psutil.Error, IndexError, OSError):
                status = Path(f"/proc/{driver.pid}/status").read_text()
                driver_bytes = 1024 * int(status.partition("VmHWM:")[2].split()[0])
                for process in [driver, *driver.children(recursive=True)]:
                    with suppress(psutil.Error):
                        spent[process.pid] = sum(process.cpu_times()[:2])
                        memory = process.memory_info()
                        held += memory.rss - memory.shared * (process is not driver)
            all_bytes = max(all_bytes, held + psutil.virtual_memory().shared)
            time.sleep(0.1)
        assert driver.returncode == 0
        return Cost(time.perf_counter() - start, sum(spent.values()), spent[driver.pid], driver_bytes, all_bytes)


def write_job(folder, model):
    Path(folder, "job.yaml").write_text(json.dumps({"data": DATA, "model": model, "sweep": {}}))


def write_small_mult_vae(folder, hidden=16):
    """The driver's work does not depend on the model's width, and a narrow one spares the workers' time."""
    rng, sizes = (
        np.random.default_rng(0),
        {"encoder.0": (hidden, exports.ITEMS), "decoder.0": (exports.ITEMS, hidden // 2)},
    )
    weights = {f"{name}.weight": rng.normal(0, 0.3, size).astype("f") for name, size in sizes.items()}
    weights |= {f"{name}.bias": np.zeros(size[0], "f") for name, size in sizes.items()}
    pl.DataFrame({"item": np.arange(exports.ITEMS)}).write_parquet(folder / "items.parquet", mkdir=True)
    save_file(weights, folder / "weights.safetensors")
    (folder / "model.json").write_text('{"format": 1, "kind": "mult-vae"}')


def growth(what, small, large, millions):
    seconds, size = (
        (getattr(large, name) - getattr(small, name)) / millions for name in ("driver_seconds", "driver_bytes")
    )
    print(
        f"{what}: each further million users cost the driver {seconds:.2f} CPU-seconds and {size / 1e6:.0f} MB",
        flush=True,
    )


def on_two_workers(millions, model):
    with tempfile.TemporaryDirectory() as folder:
        exports.write(Path(folder), int(millions * MILLION), 50)
        write_small_mult_vae(Path(folder, "model"))
        write_job(folder, model)
        cost = measured(folder, "--workers", 2)
    print(
        f"{millions} million users, {model}: {cost.seconds:.0f} s, {cost.all_bytes / 1e9:.1f} GB in all processes",
        flush=True,
    )
    return cost


def main(_):
    with tempfile.TemporaryDirectory() as folder:
        exports.write(Path(folder), MILLION, 100)
        write_job(folder, {"scores": "scores"})
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        seconds = measured(folder).seconds
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"a million users with 100 scores: {seconds:.1f} s, {spent:.1f} core-seconds", flush=True)
    growth("scores", *(on_two_workers(millions, {"scores": "scores"}) for millions in (1, 10)), 9)
    growth("Mult-VAE", *(on_two_workers(millions, {"path": "model"}) for millions in (1, 3)), 2)

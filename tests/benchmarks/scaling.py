"""A simulation: can one driver keep 64 H100s busy on the `sweep` job?

The workers are real Ray actors, but they only wait as long as an H100 would compute. It measures the scheduler and the
driver, not storage or a network. It needs about 8 GB of memory.
"""

import os
import time

import numpy as np

from distfair.execution.session import session_for
from distfair.execution.stage import Stage
from distfair.job.cluster import Cluster

WORKERS = 64
H100_SECONDS_PER_USER = 19.8e-6
SHARD_USERS = 4096
# Exposure of every item in each of 415 cells: the most that the job's sums can hold.
FULL_SUMS = (20_108, 2, 415)


class Waiting(Stage):
    def __init__(self, seconds, sums_shape=(1,)):
        self.seconds, self.sums_shape = seconds, sums_shape

    def start(self, worker):
        sums = np.zeros(self.sums_shape, np.int64)

        def wait(task):
            time.sleep(self.seconds)
            return {os.getpid()}, sums

        return wait

    def combine(self, one, other):
        return one[0] | other[0], one[1]


def measure(session, users, sums_shape):
    shards, seconds = users // SHARD_USERS, SHARD_USERS * H100_SECONDS_PER_USER
    total, done = np.ones(sums_shape, np.int64), []
    began, driver_began = time.perf_counter(), time.process_time()
    for tasks, (_, sums) in session.map(Waiting(seconds, sums_shape), range(shards)):
        total += sums
        done += tasks
    elapsed, driver = time.perf_counter() - began, time.process_time() - driver_began
    assert sorted(done) == list(range(shards))
    ideal = shards * seconds / WORKERS
    print(
        f"{users:,} users, sums of {total.nbytes / 1e6:.0f} MB: {elapsed:.1f} s, {ideal / elapsed:.1%} of ideal;"
        f" the driver took {driver / shards * 1e6:.0f} µs of CPU for each shard",
        flush=True,
    )


def main(device):
    with session_for(Cluster(workers=WORKERS, device="cpu")) as session:
        started = set()
        while len(started) < WORKERS:  # Start-up is not timed.
            started = {pid for _, (pids, _) in session.map(Waiting(0.5), range(4 * WORKERS)) for pid in pids}
        measure(session, 100_000_000, (1,))
        measure(session, 100_000_000, FULL_SUMS)
        measure(session, 400_000_000, FULL_SUMS)

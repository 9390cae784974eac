import math

import pytest

from distfair.compute import hardware
from distfair.execution.on_ray.embedded import GIB, MIB, object_store_bytes
from distfair.execution.on_ray.pool import place
from distfair.job.cluster import Cluster

V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "50000 100000"}, 0.5),
        ("0::/a.slice/b.service", {"a.slice/b.service/cpu.max": "300000 100000"}, 3),
        ("0::/a.slice/b.service", {"a.slice/cpu.max": "200000 100000", "a.slice/b.service/cpu.max": "max 100000"}, 2),
        ("5:memory:/docker/1\n4:cpu,cpuacct:/docker/1", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "400000"}, 4),
        ("4:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, math.inf),
    ],
)
def test_the_quota_of_a_container_or_a_systemd_unit_is_found(tmp_path, membership, files, cores):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert hardware.cpu_quota(tmp_path, tmp_path / "membership") == cores


def test_the_object_store_is_one_that_ray_accepts():
    assert object_store_bytes(12, 64 * GIB, None) == 2 * GIB  # a Mac
    assert 75 * MIB < object_store_bytes(192, 2048 * GIB, 64 * MIB) < 10**10  # a large container, as Docker makes it
    assert object_store_bytes(64, 2 * GIB, 100 * GIB) <= GIB // 2  # a small container on a large host


@pytest.mark.parametrize(
    ("settings", "share", "workers"),
    [({}, 1, 3), ({"workers": 6}, 0.5, 6), ({"workers": 9}, 0.3333, 9), ({"gpus_per_worker": 0.4}, 0.4, 6)],
)
def test_workers_share_gpus_evenly(settings, share, workers):
    nodes = [{"CPU": 0}, {"CPU": 8, "GPU": 1}, {"CPU": 8, "GPU": 2}]
    assert place(Cluster(**settings), nodes, on_gpus=True) == (share, workers)

"""What this machine offers to this process."""

import ctypes
import importlib.util
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
# Triton's float32 products need Ampere's tensor cores.
LEAST_CAPABILITY = (8, 0)
LEAST_DRIVER = {"12": 525, "13": 580}


def cores() -> int:
    """Those that this process may use: its affinity, and the quota of its container or systemd unit."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, cpu_quota(CGROUPS, OWN_CGROUPS)))


@cache
def memory_bytes() -> int:
    """The machine's memory, or the limit of this process's container or systemd unit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _control_groups(CGROUPS, OWN_CGROUPS, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # "max" is no limit
                limits.append(int((group / name).read_text()))
    return min(limits)


def ask_for_huge_pages() -> None:
    """For a process of our own, before torch's first tensor. Page faults would take a quarter of training's time."""
    with suppress(OSError):
        if "[madvise]" in HUGE_PAGES.read_text():
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@cache
def cpu_quota(mount: Path, membership: Path) -> float:
    """In cores: the least of this process's control groups, of version 1 or 2."""
    quotas = [math.inf]
    for group in _control_groups(mount, membership, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # "max" is no limit
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    quotas.append(quota / period)
    return min(quotas)


def _control_groups(mount: Path, membership: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, any of which may set a limit."""
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (mount / controllers / each for each in (group, *group.parents))


@cache
def has_gpu_driver() -> bool:
    """Most machines have none, and this finds out without the seconds that importing torch takes."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def gpus() -> int:
    if not has_gpu_driver():
        return 0
    import torch

    with warnings.catch_warnings(action="ignore"):  # gpu_problem says it better.
        return torch.cuda.device_count() if torch.cuda.is_available() else 0


def can_compile_for_gpu() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def gpu_problem() -> str | None:
    """Why this process cannot evaluate on a GPU, with the remedy. None if it can."""
    if not has_gpu_driver():
        return "no NVIDIA driver is found (libcuda.so.1); install one, or add its folder to LD_LIBRARY_PATH"
    import torch

    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA; install a CUDA build"
    if not gpus():
        driver = LEAST_DRIVER.get(torch.version.cuda.split(".")[0], "of the same age")
        return f"torch sees no GPU; its CUDA {torch.version.cuda} needs a visible card, and driver {driver} or later"
    if (capability := torch.cuda.get_device_capability()) < LEAST_CAPABILITY:
        card = "{} has compute capability {}.{}".format(torch.cuda.get_device_name(), *capability)
        return f"the {card}; use a card with 8.0 or more, such as an A100, A10, L4 or H100"
    if not can_compile_for_gpu():
        return "numba-cuda is not installed; add distfair's `cuda` extra"
    return None

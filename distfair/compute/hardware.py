"""What this machine offers."""

import importlib.util
import math
import os
from pathlib import Path


def cores() -> int:
    """Those that this process may use: its affinity, and its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return allowed if quota == "max" else min(allowed, math.ceil(int(quota) / int(period)))


def gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def can_compile_for_gpu() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None

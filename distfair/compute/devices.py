"""Moving arrays to a device and back."""

import importlib
import warnings
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

SCRATCH_BYTES, PINNED_BYTES = 2**28, 2**25

# Ray shares weights as read-only arrays, and nothing here writes to them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


def tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Shares the array's memory on the CPU."""
    array = np.ascontiguousarray(array.view(np.int64) if array.dtype == np.uint64 else array)
    if device.type == "cuda" and array.nbytes <= PINNED_BYTES:  # So that the host need not wait for the GPU.
        return torch.from_numpy(array).pin_memory().to(device, non_blocking=True)
    return torch.from_numpy(array).to(device)


def to_host(values: Tensor) -> np.ndarray:
    if values.is_cuda:
        values = torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values)
    return values.numpy()


def worker_count(like: Tensor, task_count: int, scratch_bytes: int) -> int:
    """How many workers a kernel may use when each needs its own scratch space."""
    return max(1, min(task_count, SCRATCH_BYTES // scratch_bytes)) if like.is_cuda else 1


def on_gpu() -> ModuleType:
    """Imported late, since Triton comes only with torch's CUDA build."""
    return importlib.import_module("distfair.compute.triton_kernels")

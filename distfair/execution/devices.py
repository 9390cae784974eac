"""Choose between this machine's CPU and its GPU."""

from distfair.compute import hardware
from distfair.display import console
from distfair.errors import InputError


def local_device(wanted: str) -> str:
    """`cpu` or `cuda`, for a setting of `cluster.device`."""
    if wanted == "cpu" or (wanted == "auto" and not hardware.has_gpu_driver()):
        return "cpu"
    problem = hardware.gpu_problem()
    if problem is None:
        return "cuda"
    if wanted == "cuda":
        raise InputError(f"cluster.device is cuda, but {problem}. Or set it to auto.")
    console.note(f"Evaluating on the CPU, as {problem}.")
    return "cpu"

"""Moved: see devices.py, products.py, sorting.py, sums.py and kernels.py."""

from distfair.compute.devices import on_gpu, tensor, to_host, worker_count
from distfair.compute.kernels import split
from distfair.compute.products import large_product, linear
from distfair.compute.sorting import descending
from distfair.compute.sums import distance, dot, squares

__all__ = [
    "descending",
    "distance",
    "dot",
    "large_product",
    "linear",
    "on_gpu",
    "split",
    "squares",
    "tensor",
    "to_host",
    "worker_count",
]

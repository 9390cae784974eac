"""Matrix products."""

import torch
from torch import Tensor

from distfair.compute.devices import on_gpu

# torch has no public way to ask for oneDNN's product. The private one is used only where it was checked.
HAS_ONEDNN_PRODUCT = torch.__version__.startswith("2.13.") and torch.backends.mkldnn.is_available()


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.mT`. On the CPU the weight may also be one for each user, [users, out, in]."""
    if inputs.is_cuda:
        return on_gpu().linear(inputs, weight)
    # oneDNN is the quicker with AVX-512, and NumPy's OpenBLAS without.
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        flat = inputs.flatten(0, -2) if weight.ndim == 2 else inputs
        return torch.from_numpy(flat.numpy() @ weight.mT.numpy()).view(*inputs.shape[:-1], -1)
    return large_product(inputs, weight) if weight.ndim == 2 else torch.stack(list(map(large_product, inputs, weight)))


def large_product(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T` on torch's threads. On AMD processors oneDNN is up to twice as fast as `torch.matmul`."""
    if inputs.is_cuda or not HAS_ONEDNN_PRODUCT:
        return inputs @ weight.T
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")

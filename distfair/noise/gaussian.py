"""Normal noise in the latent space (Borges and Stefanidis 2019). `scale` is a standard deviation, as in their code."""

import math

from torch import Tensor

LATENT = True


def epsilon(uniforms: Tensor) -> Tensor:
    return uniforms.mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))

"""Varies the model's picture of the user a little at each visit, so that other likely items get a turn.

Normal noise in the latent space (Borges and Stefanidis 2019). `scale` is a standard deviation, as in their code.
"""

import math

from torch import Tensor

LATENT = True
GOAL = "unfairness"
DEFAULT_SWEEP = (0.25, 0.5, 1, 2)
ORDER = 1


def epsilon(uniforms: Tensor) -> Tensor:
    return uniforms.mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))

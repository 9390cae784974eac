"""Shifts the model's picture of the user at random at each visit, so that other likely items get a turn.

Uniform noise in the latent space (Borges and Stefanidis 2019). It is not centred, as in their code.
"""

from torch import Tensor

LATENT = True
GOAL = "unfairness"
DEFAULT_SWEEP = (1,)
ORDER = 2


def epsilon(uniforms: Tensor) -> Tensor:
    return uniforms

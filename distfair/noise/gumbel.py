"""Shuffles each list a little, with better items more likely to stay near the top.

Gumbel noise on the scores, which samples lists from the Plackett-Luce model at temperature `scale`.
"""

from torch import Tensor

LATENT = False
GOAL = "unfairness"
DEFAULT_SWEEP = "auto"
ORDER = 3


def epsilon(uniforms: Tensor) -> Tensor:
    return uniforms.log_().neg_().log_().neg_()

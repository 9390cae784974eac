"""Gumbel noise on the scores, which samples lists from the Plackett-Luce model at temperature `scale`."""

from torch import Tensor

LATENT = False


def epsilon(uniforms: Tensor) -> Tensor:
    return uniforms.log_().neg_().log_().neg_()

"""Uniform noise in the latent space (Borges and Stefanidis 2019). It is not centred, as in their code."""

from torch import Tensor

LATENT = True


def epsilon(uniforms: Tensor) -> Tensor:
    return uniforms

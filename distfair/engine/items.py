"""The catalogue on a device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.engine.inputs import Catalogue
from distfair.engine.providers import Providers


class Items:
    def __init__(self, catalogue: Catalogue, device: torch.device) -> None:
        self.catalogue, self.device = catalogue, device
        self.providers, self.keys = Providers(catalogue, device), tensor(catalogue.keys, device)
        self._derived: dict[Callable[[Catalogue], np.ndarray], Tensor] = {}

    def derived(self, compute: Callable[[Catalogue], np.ndarray]) -> Tensor:
        """`compute(catalogue)` on the device. It is called once, and not for each batch."""
        if compute not in self._derived:
            values = tensor(compute(self.catalogue), self.device)
            if values.is_cuda:
                torch.cuda.synchronize()  # Other streams will read it.
            self._derived[compute] = values
        return self._derived[compute]

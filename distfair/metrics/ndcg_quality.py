"""How much of the model's own idea of a good list is kept; 1 is the unchanged list.

DCG@k with gain 2^minmax(noiseless score) − 1 ÷ that of the noiseless list (Borges and Stefanidis 2019, eq. 3 and 4)
"""

from torch import Tensor

from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("scores",)
ORDER = 3


def measure(tally: Tally, users: Users) -> Tensor:
    quality = dot(tally.discount, users.gain)
    return (quality / quality[:, :1]).clamp_(max=1)  # Rounding could pass 1.

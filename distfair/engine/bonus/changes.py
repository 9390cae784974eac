"""What every method of making the lists adds to. Each first sets the sums to 0 if it is told to `clear` them."""

from typing import NamedTuple

from torch import Tensor


class Changes(NamedTuple):
    """How each strength's lists differ from those of the next weaker one, or of the plain ranking."""

    sums: Tensor  # float64 [users, strengths, SUMS, candidates]
    providers: Tensor  # float64 [users, strengths]; the first counts from 0
    lists: Tensor  # int32 [users, cells, rounds, k]: the lists themselves. It has no users if they are not wanted.
    places: Tensor  # int64 [users, strengths]: each one's cell in `lists`

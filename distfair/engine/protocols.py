"""What a metric, a re-ranker or a noise defines. A module satisfies a protocol as well as an object does.

Each may also make the declarations that docs/extending.md lists. `distfair.testing` checks a part against its contract.
"""

from typing import Protocol, runtime_checkable

from torch import Tensor

from distfair.engine.lists import Lists
from distfair.engine.rounds import Rounds
from distfair.engine.tally import Tally
from distfair.engine.users import Users


@runtime_checkable
class Metric(Protocol):
    """A metric that follows from what each candidate received in a mean round."""

    @property
    def BETTER(self) -> str:
        """Either "higher" or "lower"."""

    def measure(self, tally: Tally, users: Users) -> Tensor:
        """[users, cells], with NaN where it is undefined."""


@runtime_checkable
class ListMetric(Protocol):
    """A metric that needs each list whole, or in order. A user's value is the mean over their lists."""

    @property
    def BETTER(self) -> str:
        """Either "higher" or "lower"."""

    def measure_lists(self, lists: Lists, users: Users) -> Tensor:
        """[lists], with NaN where it is undefined."""


@runtime_checkable
class Reranker(Protocol):
    def lists(self, users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
        """Candidates [users, rounds, k], each list's first `users.length` distinct and real.

        `received` is the attention [users, candidates] that earlier blocks of rounds gave.
        """


@runtime_checkable
class ReachingReranker(Reranker, Protocol):
    """One that may also list items beyond the candidates, where the model scores the whole catalogue."""

    def reach(self, users: Users, scores: Tensor) -> Tensor:
        """Further items [users, n], or −1, from `scores` [users, catalogue]. They are distinct and unseen."""


@runtime_checkable
class BonusReranker(Protocol):
    """One that, like FAR, adds a bonus for the providers that a list does not yet cover."""

    def bonus(self, users: Users, lambdas: Tensor) -> Tensor:
        """[users, lambdas]: the factor of that bonus."""


@runtime_checkable
class Noise(Protocol):
    @property
    def LATENT(self) -> bool:
        """Whether it perturbs the model's latent space, and not the scores."""

    def epsilon(self, uniforms: Tensor) -> Tensor:
        """The noise at scale 1, from uniform draws of the same shape, which it may overwrite."""


class TallyCounter(Protocol):
    """Sums something over users. Each pair of a user and a cell is in exactly one of the tallies that it gets."""

    def add(self, tally: Tally) -> None: ...

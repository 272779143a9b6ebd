"""A least share for every arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.model import Model
from bayesband.core.policy import Feedback
from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief
from bayesband.limits import is_number
from bayesband.numerics.kernels import kernel
from bayesband.policies.base import Strategy, strategy_of


@dataclass(frozen=True)
class Floor(Strategy):
    """Another policy, with every open action played with probability at least `share`.

    Actions below the floor are raised to it, and the others are scaled down in proportion.

    Parameters
    ----------
    share
        The least probability.
    policy
        A policy's name, or a policy.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), bb.Floor(0.1))
    >>> agent.update(["A", "B"], [90, 10], trials=100)
    >>> agent.allocation().values
    array([0.9, 0.1])
    """

    name = "floor"
    share: float
    policy: Any = "thompson"

    def __post_init__(self) -> None:
        if not (is_number(self.share) and 0 <= self.share <= 1):
            raise BayesbandError(f"share={self.share!r} must be from 0 to 1")
        object.__setattr__(self, "share", float(self.share))

    def allocation(self, belief: Belief) -> np.ndarray:
        self._require_room(len(belief), belief.is_complete)
        shares = np.array(self.inner.allocation(belief), float)
        raise_to(self.share, shares)
        return shares

    def allocations(self, beliefs: Belief) -> np.ndarray:
        self._require_room(len(beliefs), beliefs.is_complete)
        shares = np.array(self.inner.allocations(beliefs), float)
        for row in shares:
            raise_to(self.share, row)
        return shares

    def has_room(self, actions: int) -> bool:
        return self.share * actions <= 1 + 1e-12

    def _require_room(self, actions: int, are_listed: bool) -> None:
        if not are_listed:
            raise BayesbandError(
                "a floor needs sets that are few enough to list; pass actions= as a 0/1 matrix"
            )
        if not self.has_room(actions):
            raise BayesbandError(
                f"a floor of {self.share:g} does not fit {actions:,} actions; use 1/{actions} at most"
            )

    @property
    def inner(self) -> Strategy:
        return strategy_of(self.policy)

    @property
    def serves_many_runs(self) -> bool:
        return self.inner.serves_many_runs

    @property
    def plays_the_highest(self) -> bool:
        return self.inner.plays_the_highest

    @property
    def uses_rewards(self) -> bool:
        return self.inner.uses_rewards

    def require_fit(self, model: Model, actions: Actions) -> None:
        self.inner.require_fit(model, actions)

    def observers(self) -> list[Callable[[Feedback], None]]:
        return self.inner.observers()

    def settings(self) -> dict | None:
        inner = self.inner.settings()
        return inner and {"name": self.name, "share": self.share, "policy": inner}

    def describe(self) -> str:
        return f"{self.inner.describe()} with a floor of {self.share:g}"


@kernel(allocates=False, entry=True)
def raise_to(floor: float, shares: np.ndarray) -> None:
    """Make each share max(floor, c·share), with the c at which they sum to 1.

    Raising some shares lowers c, which may put more of them under the floor.
    """
    scale = 1.0
    raised = -1
    while True:
        count = 0
        rest = 0.0
        for share in shares:
            if scale * share < floor:
                count += 1
            else:
                rest += share
        if count <= raised or rest == 0:
            break
        raised = count
        scale = (1 - floor * count) / rest
    for action in range(len(shares)):
        shares[action] = max(scale * shares[action], floor)

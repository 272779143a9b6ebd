"""A least share for every arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesband.core.policy import Feedback
from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief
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
        if not (isinstance(self.share, int | float | np.floating) and 0 <= self.share <= 1):
            raise BayesbandError(f"share={self.share!r} must be from 0 to 1")
        object.__setattr__(self, "share", float(self.share))

    def allocation(self, belief: Belief) -> np.ndarray:
        if not belief.is_complete:
            raise BayesbandError(
                "a floor needs sets that are few enough to list; pass actions= as a 0/1 matrix"
            )
        if self.share * len(belief) > 1 + 1e-12:
            raise BayesbandError(
                f"a floor of {self.share:g} does not fit {len(belief):,} actions; use 1/{len(belief)} at most"
            )
        wanted = strategy_of(self.policy).allocation(belief)
        raised = np.zeros(len(wanted), bool)
        while not raised.all():
            shares = np.where(
                raised, self.share, wanted * (1 - self.share * raised.sum()) / wanted[~raised].sum()
            )
            if (shares >= self.share).all():
                return shares
            raised |= shares < self.share
        return np.full(len(wanted), 1 / len(wanted))

    @property
    def plays_the_highest(self) -> bool:
        return strategy_of(self.policy).plays_the_highest

    def observers(self) -> list[Callable[[Feedback], None]]:
        return strategy_of(self.policy).observers()

    def settings(self) -> dict | None:
        inner = strategy_of(self.policy).settings()
        return inner and {"name": self.name, "share": self.share, "policy": inner}

    def describe(self) -> str:
        return f"{strategy_of(self.policy).describe()} with a floor of {self.share:g}"

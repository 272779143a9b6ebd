"""Softened allocation (Thall and Wathen, 2007): π(a) ∝ α(a)^c, for another policy's probabilities α."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief
from bayesband.limits import is_number
from bayesband.policies.base import LEAST_CHANCE, Wrapper
from bayesband.policies.floor import Floor


@dataclass(frozen=True)
class Soften(Wrapper):
    """Another policy, with its probabilities raised to a `power` and scaled to sum to 1.

    A power of 1 leaves them as they are, and 0 makes them equal. Trials often take 1/2, so that an early run of luck
    moves the split less. A probability below 1e-8 counts as 1e-8. It goes inside a `Floor`, as in
    ``Floor(0.1, Soften(0.5))``.

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), bb.Soften(0.5))
    >>> agent.update("A", 1)
    >>> agent.allocation().values.round(3)
    array([0.586, 0.414])
    """

    name = "soften"
    power: float
    policy: Any = "thompson"

    def __post_init__(self) -> None:
        if not (is_number(self.power) and 0 <= self.power < math.inf):
            raise BayesbandError(f"power={self.power!r} must be a number from 0 up")
        object.__setattr__(self, "power", float(self.power))
        if isinstance(self.policy, Floor):
            raise BayesbandError(
                "softening would undo the floors; put it inside, as in Floor(0.1, Soften(0.5))"
            )

    def reshaped(self, shares: np.ndarray, belief: Belief) -> np.ndarray:
        if not belief.is_complete:
            raise BayesbandError(
                "Soften needs sets that are few enough to list; pass actions= as a 0/1 matrix"
            )
        raised = (np.maximum(shares, LEAST_CHANCE) / shares.max(axis=1, keepdims=True)) ** self.power
        return raised / raised.sum(axis=1, keepdims=True)

    def describe(self) -> str:
        return f"{self.inner.describe()} to the power {self.power:g}"

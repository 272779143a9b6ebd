"""What a policy is."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from bayesband import ties
from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief


class Policy(Protocol):
    """Any object with this method is a policy, for `Agent` and `simulate` alike.

    It should depend on the belief alone, and leave the random choice to its caller: the information gain
    is computed from the probabilities.
    """

    def allocation(self, belief: Belief) -> ArrayLike:
        """The probability of playing each of the ``len(belief)`` actions."""


def checked_allocation(policy: Any, belief: Belief) -> np.ndarray:
    given = policy.allocation(belief)
    try:
        shares = np.array(given, float)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != (len(belief),) or not (shares.min() >= 0 and abs(shares.sum() - 1) < 1e-6):
        raise BayesbandError(
            f"{type(policy).__name__}.allocation must return {len(belief)} probabilities that sum to 1, "
            f"not {str(given)[:80]}"
        )
    return shares / shares.sum()


def certain(scores: np.ndarray) -> np.ndarray:
    """All the probability on the highest score, in equal shares if it is tied."""
    best = ties.are_highest(scores)
    return best / best.sum()

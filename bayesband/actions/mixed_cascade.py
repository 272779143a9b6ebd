"""A cascade's lists, judged by their mean reward over contexts: Σ_x w_x·(1 - Π_i (1 - μ_i(x))).

That is no function of the items' averages, since two items that suit different contexts make a better list than two
that suit the same. So the best list has no short cut, and every set of items is weighed.
"""

import itertools
import math
from typing import Any

import numpy as np

from bayesband.actions.cascade import Cascade, ListedCascade
from bayesband.core.actions import Listed
from bayesband.errors import LimitError
from bayesband.numerics.stream import Stream

_MOST_CELLS = 20_000  # Sets times contexts.


class MixedCascade(ListedCascade):
    """Its `means` are each item's average, and then the items' means at each context in turn."""

    def __init__(self, cascade: Cascade, shares: np.ndarray) -> None:
        sets = math.comb(len(cascade.open), cascade.largest)
        if sets * len(shares) > _MOST_CELLS:
            raise LimitError(
                f"to average a cascade, each of {sets:,} sets of items is weighed at each of {len(shares):,} contexts, "
                f"and at most {_MOST_CELLS:,} such pairs are taken; leave items out with among=, or give context="
            )
        lists = np.array(list(itertools.combinations(cascade.open, cascade.largest)))
        super().__init__(lists, cascade.items, cascade.open)
        self._shares = shares

    def _by_context(self, means: np.ndarray) -> zip:
        return zip(self._shares, np.split(means[..., self.items :], len(self._shares), axis=-1), strict=True)

    def values(self, means: np.ndarray) -> np.ndarray:
        return np.asarray(
            sum(share * ListedCascade.values(self, own) for share, own in self._by_context(means))
        )

    def reward(self, action: Any, means: np.ndarray) -> np.ndarray:
        return np.asarray(
            sum(share * Cascade.reward(self, action, own) for share, own in self._by_context(means))
        )

    def outcome_chances(self, arms: np.ndarray, means: np.ndarray) -> np.ndarray:
        """A round shows its context too."""
        return np.hstack(
            [share * Cascade.outcome_chances(self, arms, own) for share, own in self._by_context(means)]
        )

    def best(self, means: np.ndarray, stream: Stream) -> np.ndarray:
        return Listed.best(self, means, stream)

    def best_of_each(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return Listed.best_of_each(self, means, rng)

    def at_random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return Listed.at_random(self, count, rng)

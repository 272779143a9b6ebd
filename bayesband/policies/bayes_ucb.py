"""Bayes-UCB (Kaufmann, Cappé and Garivier, 2012)."""

from dataclasses import dataclass

import numpy as np

from bayesband.information.belief import Belief
from bayesband.policies.base import Strategy, on_the_highest


@dataclass(frozen=True)
class BayesUCB(Strategy):
    """Play the largest 1 - 1/t quantile of the mean reward. S draws cannot show a level past 1 - 1/S."""

    name = "bayes_ucb"
    plays_the_highest = True

    def allocation(self, belief: Belief) -> np.ndarray:
        return on_the_highest(belief.quantile(1 - 1 / belief.round))

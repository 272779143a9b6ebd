"""Thompson sampling, and the two baselines."""

from dataclasses import dataclass

import numpy as np

from bayesband.information.belief import Belief
from bayesband.policies.protocol import certain


@dataclass(frozen=True)
class Thompson:
    """Play the best action under one posterior draw, so π = P(A*) (Thompson, 1933)."""

    name = "thompson"

    def allocation(self, belief: Belief) -> np.ndarray:
        return belief.prob_best


@dataclass(frozen=True)
class Greedy:
    """Play the highest posterior mean. It can stay on a wrong arm for ever."""

    name = "greedy"

    def allocation(self, belief: Belief) -> np.ndarray:
        return certain(belief.mean)


@dataclass(frozen=True)
class Uniform:
    """Play every action equally often, as a classic A/B test does."""

    name = "uniform"

    def allocation(self, belief: Belief) -> np.ndarray:
        return np.full(len(belief), 1 / len(belief))

"""Bayes-UCB (Kaufmann, Cappé and Garivier, 2012)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.model import Model
from bayesband.information.belief import Belief
from bayesband.numerics.kernels import kernel, methods
from bayesband.numerics.samplers import pick
from bayesband.numerics.ties import least_tie
from bayesband.policies.base import Strategy, Turn, on_the_highest, share_the_highest
from bayesband.posteriors.conjugate import families, shapes

_AHEAD = 1.1  # A waiting arm's ceiling is its quantile when this many times the rounds have been played.


@kernel(allocates=False)
def _share_the_highest_quantile(policy: Any, turn: Turn) -> None:
    """Quantiles are costly, and rise with the round. So an arm's is found only if its ceiling could be the highest."""
    state, design, sign = turn.arms
    level = 1 - 1 / turn.round
    highest = -np.inf
    for arm in range(len(design)):
        shape = policy.shapes[arm]
        before = shape[0], shape[1], shape[2]
        policy.means[arm] = families.marginal(state)(state.table, design[arm], sign, shape)
        has_changed = before != (shape[0], shape[1], shape[2])
        if has_changed or not turn.round <= policy.until[arm] <= _AHEAD * turn.round:
            policy.until[arm] = turn.round if has_changed else _AHEAD * turn.round
            policy.ceilings[arm] = shapes.quantile(shape, policy.means[arm], 1 - 1 / policy.until[arm])
        turn.means[arm] = policy.ceilings[arm]
        if policy.until[arm] == turn.round:
            highest = max(highest, turn.means[arm])
    for arm in range(len(design)):
        if policy.until[arm] > turn.round and turn.means[arm] >= least_tie(highest):
            turn.means[arm] = shapes.quantile(policy.shapes[arm], policy.means[arm], level)
            highest = max(highest, turn.means[arm])
    share_the_highest(turn.means, turn.shares)


@kernel(allocates=False, inline=True)
def _choose(policy: Any, turn: Turn) -> int:
    _share_the_highest_quantile(policy, turn)
    return pick(turn.random, turn.shares)


@kernel(allocates=False)
def _allocate(policy: Any, tracker: Any, turn: Turn) -> None:
    _share_the_highest_quantile(policy, turn)


@methods(choose=_choose, allocate=_allocate)
class QuantileKernels(NamedTuple):
    """For each arm: its latest shape and mean, and a ceiling on its quantile that holds `until` some round."""

    shapes: np.ndarray
    means: np.ndarray
    ceilings: np.ndarray
    until: np.ndarray


@dataclass(frozen=True)
class BayesUCB(Strategy):
    """Play the largest 1 - 1/t quantile of the mean reward. S draws cannot show a level past 1 - 1/S."""

    name = "bayes_ucb"
    plays_the_highest = True
    kernels_need_marginals = True

    def kernels_for(self, model: Model) -> QuantileKernels:
        arms = len(model.arms)
        return QuantileKernels(np.zeros((arms, 4)), np.zeros(arms), np.zeros(arms), np.zeros(arms))

    def allocation(self, belief: Belief) -> np.ndarray:
        return on_the_highest(belief.quantile(1 - 1 / belief.round))

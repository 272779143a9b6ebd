"""The greedy baseline."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.policy import Choice
from bayesband.core.samplers import pick_highest
from bayesband.information.belief import Belief
from bayesband.kernels import kernel, methods
from bayesband.policies.base import Knowledge, Strategy, Turn, on_the_highest, share_the_highest
from bayesband.posteriors.conjugate import families


@kernel(allocates=False, inline=True)
def _choose(turn: Turn) -> int:
    families.posterior_means(turn.arms, turn.cells, turn.means)
    return pick_highest(turn.random, turn.means)


@kernel(allocates=False)
def _allocate(tracker: Any, turn: Turn) -> None:
    share_the_highest(tracker.figures.mean, turn.shares)


@methods(choose=_choose, allocate=_allocate)
class GreedyKernels(NamedTuple):
    """The same policy in the compiled loop."""


@dataclass(frozen=True)
class Greedy(Strategy):
    """Play the highest posterior mean. It can stay on a wrong arm for ever."""

    name = "greedy"
    plays_the_highest = True
    kernels = GreedyKernels()

    def allocation(self, belief: Belief) -> np.ndarray:
        return on_the_highest(belief.mean)

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        """Only a tie takes a random number."""
        allocation = knowledge.allocate(actions, context)
        return allocation.choice(pick_highest(knowledge.stream.state, allocation.shares))

"""The greedy baseline."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core import action_kernels
from bayesband.core.actions import Actions, Listed
from bayesband.core.policy import Choice
from bayesband.information.belief import Belief
from bayesband.numerics.kernels import kernel, methods
from bayesband.numerics.samplers import pick_highest
from bayesband.policies.base import Knowledge, Turn, on_the_highest, share_the_highest
from bayesband.policies.scored import Scored
from bayesband.posteriors.conjugate import families


@kernel(allocates=False, inline=True)
def _choose(policy: Any, turn: Turn) -> int:
    families.posterior_means(turn.arms, turn.cells, turn.means)
    return action_kernels.best(turn.actions)(turn.actions, turn.means, turn.random)


@kernel(allocates=False)
def _allocate(policy: Any, tracker: Any, turn: Turn) -> None:
    share_the_highest(tracker.figures.mean, turn.shares)


@methods(choose=_choose, allocate=_allocate)
class GreedyKernels(NamedTuple):
    """The same policy in the compiled loop."""


@dataclass(frozen=True)
class Greedy(Scored):
    """Play the highest posterior mean. It can stay on a wrong arm for ever."""

    name = "greedy"
    plays_the_highest = True
    kernels = GreedyKernels()

    def kernels_take(self, actions: Actions) -> bool:
        return actions.is_linear

    def allocation(self, belief: Belief) -> np.ndarray:
        return on_the_highest(belief.mean)

    def scores(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> np.ndarray | None:
        """The arms' exact means, where the actions are not listed and their mean rewards follow from those."""
        posterior = knowledge.posterior
        if isinstance(actions, Listed) or not (actions.is_linear or posterior.independent_arms(context)):
            return None
        marginals = posterior.marginals(context)
        return marginals.means if marginals else None

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        """Only a tie takes a random number."""
        if (scores := self.scores(knowledge, actions, context)) is not None:
            return self.choose_by(scores, actions, knowledge.stream)
        allocation = knowledge.allocate(actions, context)
        return allocation.choice(pick_highest(knowledge.stream.state, allocation.shares))

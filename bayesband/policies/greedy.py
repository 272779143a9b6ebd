"""The greedy baseline."""

from dataclasses import dataclass

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.policy import Choice
from bayesband.information.belief import Belief
from bayesband.numerics.samplers import pick_highest
from bayesband.policies.base import Knowledge, on_the_highest
from bayesband.policies.scored import Scored


@dataclass(frozen=True)
class Greedy(Scored):
    """Play the highest posterior mean. It can stay on a wrong arm for ever."""

    name = "greedy"
    reads_the_round = False
    plays_the_highest = True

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

"""Thompson sampling (Thompson, 1933): draw θ from the posterior, and play the action that is best under it.

So each action is played with its chance of being the best, π(a) = P(A* = a), though that is never worked out.
"""

from dataclasses import dataclass

import numpy as np

from bayesband.actions.sets import AnySet
from bayesband.core.actions import Actions, Listed
from bayesband.core.policy import Choice
from bayesband.information.belief import Belief
from bayesband.information.exact.best_sets import chances_of_being_best
from bayesband.policies.base import Knowledge, Strategy

_CELLS = 1 << 20  # Draws times arms, at one time.
_DRAWS = 4000


@dataclass(frozen=True)
class Thompson(Strategy):
    """Play the best action under one draw from the posterior."""

    name = "thompson"
    needs_belief = False
    reads_the_round = False
    plays_prob_best = True

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        means = knowledge.posterior.draw_means(context, knowledge.stream)
        best = actions.best(means, knowledge.stream)
        return Choice(best)

    def allocation(self, belief: Belief) -> np.ndarray:
        return belief.prob_best

    def choose_many(
        self, knowledge: Knowledge, actions: Actions, contexts: np.ndarray, count: int
    ) -> np.ndarray:
        step = max(_CELLS // max(actions.items * max(contexts.shape[1], 1), 256), 1)
        chosen = []
        for start in range(0, count, step):
            some = contexts[start : start + step] if len(contexts) > 1 else contexts
            means = knowledge.posterior.draw_many_means(min(step, count - start), some, knowledge.stream)
            chosen.append(actions.best_of_each(means, knowledge.stream.rng))
        return np.concatenate(chosen)

    def choose_with_chances(
        self, knowledge: Knowledge, actions: Actions, context: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where the actions are not listed, the chance is exact for the best m of independent arms.

        Otherwise the choice is made among a fixed population of draws, and its chance is its share of those.
        """
        if isinstance(actions, Listed):
            return super().choose_with_chances(knowledge, actions, context, count)
        posterior = knowledge.posterior
        rng = knowledge.stream.rng
        is_top_few = isinstance(actions, AnySet)
        if is_top_few and posterior.independent_arms(context) and (marginals := posterior.marginals(context)):
            chosen = self.choose_many(knowledge, actions, context, count)
            return chosen, chances_of_being_best(marginals, actions.open, chosen)
        points, weights, *_ = posterior.population(_DRAWS, knowledge.stream)
        winners, which = np.unique(
            actions.best_of_each(points.means(context), rng), axis=0, return_inverse=True
        )
        shares = np.bincount(which.ravel(), weights)
        drawn = rng.choice(len(shares), count, p=shares)
        return winners[drawn], np.minimum(shares[drawn], 1.0)

    def allocations(self, beliefs: Belief) -> np.ndarray:
        return beliefs.prob_best

    def inclusion(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> np.ndarray:
        return knowledge.allocate(actions, context).assessment.replicated_inclusion()[0]

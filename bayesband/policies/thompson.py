"""Thompson sampling (Thompson, 1933): draw θ from the posterior, and play the action that is best under it.

So each action is played with its chance of being the best, π(a) = P(A* = a), though that is never worked out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.policy import Choice
from bayesband.core.samplers import pick_highest
from bayesband.information.belief import Belief
from bayesband.kernels import kernel, methods
from bayesband.policies.base import Allocation, Knowledge, Strategy, Turn
from bayesband.posteriors.conjugate import families

_CELLS = 1 << 20  # Draws times arms, at one time.


@kernel(allocates=False, inline=True)
def _choose(turn: Turn) -> int:
    state, design, sign = turn.arms
    families.draw_means(state, design, sign, turn.random, turn.cells, turn.means)
    return pick_highest(turn.random, turn.means)


@kernel(allocates=False)
def _allocate(tracker: Any, turn: Turn) -> None:
    for arm in range(len(turn.shares)):
        turn.shares[arm] = tracker.figures.prob_best[arm]


@methods(choose=_choose, allocate=_allocate)
class ThompsonKernels(NamedTuple):
    """The same policy in the compiled loop."""


@dataclass(frozen=True)
class Thompson(Strategy):
    """Play the best action under one draw from the posterior."""

    name = "thompson"
    needs_belief = False
    plays_prob_best = True
    kernels = ThompsonKernels()

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        means = knowledge.posterior.draw_means(context, knowledge.stream)
        best = actions.best(means, knowledge.stream)
        return Choice(best)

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

    def allocation(self, belief: Belief) -> np.ndarray:
        return belief.prob_best

    def inclusion(self, allocation: Allocation) -> np.ndarray:
        return allocation.assessment.replicated_inclusion()[0]

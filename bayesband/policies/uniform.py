"""The uniform baseline."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.policy import Choice
from bayesband.core.samplers import pick_evenly
from bayesband.core.stream import Stream
from bayesband.information.belief import Belief
from bayesband.kernels import kernel, methods
from bayesband.policies.base import Allocation, Knowledge, Strategy, Turn

_CANDIDATES = 16


@kernel(allocates=False, inline=True)
def _choose(turn: Turn) -> int:
    return pick_evenly(turn.random, len(turn.means))


@kernel(allocates=False)
def _allocate(tracker: Any, turn: Turn) -> None:
    for arm in range(len(turn.shares)):
        turn.shares[arm] = 1 / len(turn.shares)


@methods(choose=_choose, allocate=_allocate)
class UniformKernels(NamedTuple):
    """The same policy in the compiled loop."""


@dataclass(frozen=True)
class Uniform(Strategy):
    """Play every action equally often, as a classic A/B test does."""

    name = "uniform"
    needs_belief = False
    kernels = UniformKernels()

    def allocation(self, belief: Belief) -> np.ndarray:
        return np.full(len(belief), 1 / len(belief))

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        return Choice(actions.one_at_random(knowledge.stream), 1 / actions.count)

    def choose_many(
        self, knowledge: Knowledge, actions: Actions, contexts: np.ndarray, count: int
    ) -> np.ndarray:
        return actions.at_random(count, knowledge.stream.rng)

    def candidates(self, actions: Actions, stream: Stream) -> Listed:
        if isinstance(actions, Listed):
            return actions
        return actions.listing(np.unique(actions.at_random(_CANDIDATES, stream.rng), axis=0))

    def inclusion(self, allocation: Allocation) -> np.ndarray:
        return allocation.assessment.actions.even_inclusion()

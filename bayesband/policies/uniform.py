"""The uniform baseline."""

from dataclasses import dataclass

import numpy as np

from bayesband.core.actions import Actions, Listed
from bayesband.core.policy import Choice
from bayesband.information.belief import Belief
from bayesband.numerics.stream import Stream
from bayesband.policies.base import Knowledge, Plays, Strategy

_CANDIDATES = 16


@dataclass(frozen=True)
class Uniform(Strategy):
    """Play every action equally often, as a classic A/B test does."""

    name = "uniform"
    reads_the_round = False
    needs_belief = False

    def allocation(self, belief: Belief) -> np.ndarray:
        return np.full(len(belief), 1 / len(belief))

    def choose(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> Choice:
        return Choice(actions.one_at_random(knowledge.stream), 1 / actions.size)

    def choose_many(
        self, knowledge: Knowledge, actions: Actions, contexts: np.ndarray, count: int
    ) -> np.ndarray:
        return actions.at_random(count, knowledge.stream.rng)

    def choose_with_chances(
        self, knowledge: Knowledge, actions: Actions, context: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(actions, Listed):
            return super().choose_with_chances(knowledge, actions, context, count)
        return self.choose_many(knowledge, actions, context, count), np.full(count, 1 / actions.size)

    def plays(
        self, knowledge: Knowledge, actions: Actions, context: np.ndarray, stream: Stream
    ) -> Plays | None:
        if isinstance(actions, Listed):
            return None
        return Plays.of(actions, actions.at_random(_CANDIDATES, stream.rng), np.ones(_CANDIDATES))

    def inclusion(self, knowledge: Knowledge, actions: Actions, context: np.ndarray) -> np.ndarray:
        return actions.even_inclusion()

"""A simulated learner under drift or forgetting, where time passes with the rounds."""

from collections.abc import Callable, Sequence
from typing import Any

from bayesband.agent.learner import Learner
from bayesband.core.events import Event, Events
from bayesband.core.posterior import Posterior
from bayesband.numerics.stream import Stream


class AgeingLearner(Learner):
    """Events arrive in order, though perhaps late. It acts on their filter, predicted to its batch's first round."""

    pools_exchangeable_arms = False

    def __init__(
        self, age: Callable[[Posterior, range, Stream], None], *arguments: Any, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._age = age
        self._filtered = self.posterior
        self._seen = self._played = 0  # In rounds.
        self._batch = self.memory.rounds

    def learn(self, events: Sequence[Event]) -> None:
        """It is called once in every round."""
        self._played += 1
        for event in events:
            self._filtered.observe(event, self.stream)
            self._age(self._filtered, range(self._seen, self._seen + 1), self.stream)
            self._seen += 1
            self.memory.add_event(event)
        if events and self.observers:
            self.tell_the_policy(Events.of(events, self.actions))
        if self._seen < self._played and self._batch != self.memory.rounds:
            self.posterior = self._filtered.copy()
            self._age(self.posterior, range(self._seen, self._played), self.stream)
        self._batch = self.memory.rounds

"""A simulated learner under drift or forgetting, where each round is a step of time."""

from collections.abc import Callable, Sequence
from typing import Any

from bayesband.agent.learner import Learner
from bayesband.core.events import Event, Events
from bayesband.core.posterior import Posterior
from bayesband.core.stream import Stream


class AgeingLearner(Learner):
    """Events arrive in order, though perhaps late. It acts on their filter, predicted to its batch's first round."""

    pools_twins = False

    def __init__(
        self, age: Callable[[Posterior, int, Stream], None], *arguments: Any, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._age = age
        self._filtered = self.posterior
        self._awaited = 0  # Rounds that are played, and not yet seen.
        self._batch = self.memory.rounds

    def learn(self, events: Sequence[Event]) -> None:
        """It is called once in every round."""
        self._awaited += 1 - len(events)
        for event in events:
            self._filtered.observe(event, self.stream)
            self._age(self._filtered, 1, self.stream)
            self.memory.add_event(event)
        if events and self._observers:
            self.tell_the_policy(Events.of(events, self.actions))
        if self._awaited and self._batch != self.memory.rounds:
            self.posterior = self._filtered.copy()
            self._age(self.posterior, self._awaited, self.stream)
        self._batch = self.memory.rounds

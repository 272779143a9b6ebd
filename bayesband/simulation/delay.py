"""When a run's events reach its learner, and what the learner keeps of them."""

from collections import deque
from collections.abc import Callable

import numpy as np

from bayesband.core.events import Event, Events
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.history.rewards import record_of
from bayesband.simulation.plan import Start


class Delay:
    """Events arrive only at the start of a batch, once they are `rounds` old. The horizon counts as such a start.

    Attributes
    ----------
    played, batch_start
        The rounds played so far, and those played before the present batch.
    """

    def __init__(self, batch_size: int, rounds: int, horizon: int) -> None:
        self._batch_size = batch_size
        self._rounds = rounds
        self._horizon = horizon
        self._waiting: deque[Event] = deque()
        self.played = 0
        self.batch_start = 0

    def arrivals(self, event: Event) -> list[Event]:
        """Take the latest event, and give those that arrive before the next round."""
        self._waiting.append(event)
        self.played += 1
        if self.played % self._batch_size and self.played < self._horizon:
            return []
        self.batch_start = self.played
        return [self._waiting.popleft() for _ in range(len(self._waiting) - self._rounds)]


class Tally:
    """A run's `Memory`: how often each arm has been `seen`. `exchangeable_of` is that of `model.symmetry`."""

    def __init__(
        self, model: Model, start: Start, delay: Delay, exchangeable_of: Callable, counts_rewards: bool
    ) -> None:
        self.model = model
        self.seen = start.seen.copy()
        self._earned = start.earned.copy()
        self._counts_rewards = counts_rewards
        self._played_before = start.played
        self._delay = delay
        self._exchangeable_of = exchangeable_of

    @property
    def rounds(self) -> int:
        return self._delay.batch_start

    def played(self) -> int:
        return self._played_before + self._delay.played

    def exchangeable(self) -> np.ndarray:
        """With no history, only the arms that were never seen are known to have the same data."""
        return self._exchangeable_of(np.where(self.seen == 0, -1, np.arange(len(self.seen))))

    def add_event(self, event: Event) -> None:
        for arm in event.arms:
            self.seen[arm] += 1
        if self._counts_rewards:
            self._earned += record_of(self.model, event.rows())[1]

    def record(self) -> tuple[np.ndarray, np.ndarray]:
        return self.seen, self._earned

    def add(self, events: Events) -> None:
        self._count(events.rows())

    def skip_to(self, played: int, arrived: Rows | None) -> None:
        """A batch begins after so many rounds, which were not played one by one."""
        self._delay.played = self._delay.batch_start = played
        if arrived is not None:
            self._count(arrived)

    def _count(self, rows: Rows) -> None:
        self.seen += np.bincount(rows.arms, rows.weights, len(self.seen))
        if self._counts_rewards:
            self._earned += record_of(self.model, rows)[1]

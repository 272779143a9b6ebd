"""When a run's events reach its learner, and what the learner keeps of them."""

import dataclasses
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesband.core.events import Event, Events
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.history.rewards import record_of
from bayesband.simulation.plan import Start
from bayesband.simulation.schedule import Schedule


class Parts(NamedTuple):
    """Rounds that were seen in part, as they were; and the same with the outcomes that have now arrived too."""

    earlier: list[Event]
    now: list[Event]


Arrived = tuple[list[Event], Parts | None]
"""The rounds that are first heard of, and any later parts of others."""


class Delay:
    """Outcomes arrive only at the start of a batch, once they are old enough.

    `rounds` has that age for each entry of a pull's outcomes.

    Attributes
    ----------
    played, batch_start
        The rounds played so far, and the time at which the present batch started.
    """

    def __init__(self, schedule: Schedule, rounds: Sequence[int]) -> None:
        self._schedule = schedule
        self._next_start = schedule.next_start(0)
        self._rounds = np.array(rounds)
        self._least, self._most = min(rounds), max(rounds)
        self._waiting: deque[Event] = deque()
        self.played = 0
        self.batch_start = 0

    def arrivals(self, event: Event) -> Arrived:
        """Take the latest event, and give what arrives before the next one."""
        self._waiting.append(event)
        self.played += 1
        return self.by(self.played) if self.played == self._next_start else ([], None)

    def by(self, time: int) -> Arrived:
        """Start a batch. The time may be past the last pull."""
        since, self.batch_start = time - self.batch_start, time
        self._next_start = self._schedule.next_start(time)
        idle = time - self.played
        found = None if self._least == self._most else self._in_parts(since, idle)
        whole = [self._waiting.popleft() for _ in range(len(self._waiting) - max(self._most - idle, 0))]
        return found or (whole, None)

    def the_rest(self) -> Arrived:
        return self.by(max(self.played + self._most, self.batch_start))

    def _in_parts(self, since: int, idle: int) -> tuple[list[Event], Parts]:
        """For a batch that starts so many rounds after the last. The latest event has the age `idle`."""
        ages = idle + np.arange(len(self._waiting))[::-1, None]
        was_due, is_due = ages - since >= self._rounds, ages >= self._rounds
        first: list[Event] = []
        parts = Parts([], [])
        for position in np.flatnonzero((is_due != was_due).any(axis=1)).tolist():
            event = self._waiting[position]
            before, now = (
                dataclasses.replace(event, values=np.where(mask[position], event.values, np.nan))
                for mask in (was_due, is_due)
            )
            if was_due[position].any():
                parts.earlier.append(before)
                parts.now.append(now)
            else:
                first.append(now)
        return first, parts


class Tally:
    """A run's `Memory`: how often each arm has been `seen`; or its reward, if it `counts_rewards`.

    `exchangeable_of` is that of `model.symmetry`.
    """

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
        if self._counts_rewards:
            return self._count(event.rows())
        for arm in event.arms:
            self.seen[arm] += 1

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
        if not self._counts_rewards:
            self.seen += np.bincount(rows.arms, rows.weights, len(self.seen))
            return
        seen, earned = record_of(self.model, rows)
        self.seen += seen
        self._earned += earned

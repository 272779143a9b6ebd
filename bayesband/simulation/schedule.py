"""When a run's batches start: then outcomes arrive, the allocation changes, and the rule looks.

Time counts rounds. It goes on past the horizon, with no more pulls, for a look that waits for delayed outcomes.
"""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesband.errors import BayesbandError

NEVER = 1 << 62


class Schedule(NamedTuple):
    """Every `batch_size` rounds and at the horizon; or, if a rule has them, at the times of its `looks`."""

    horizon: int
    batch_size: int = 1
    looks: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, horizon: int, batch_size: int, looks: Sequence[int] | None, played: int, delay: int
    ) -> "Schedule":
        """`looks` are numbers of outcomes, of which the start has already `played` some."""
        if not looks:
            return cls(horizon, batch_size)
        earlier = f", with the {played:,} outcomes that it starts from," * bool(played)
        if batch_size > 1:
            raise BayesbandError(
                "a rule's looks= already say when the allocation changes, so leave batch_size= out"
            )
        if looks[-1] > played + horizon:
            raise BayesbandError(
                f"the last look is at {looks[-1]:,} outcomes, but a horizon of {horizon:,}{earlier} never reaches it"
            )
        if looks[-1] <= played:
            raise BayesbandError(f"the last look is at {looks[-1]:,} outcomes, and {played:,} are already in")
        return cls(
            horizon, 1, tuple(look - played + delay * (look > played) for look in looks if look >= played)
        )

    def is_look(self, time: Any) -> Any:
        if self.looks:
            return np.isin(time, self.looks)
        return (time % self.batch_size == 0) | (time == self.horizon)

    def starts(self, time: Any) -> Any:
        return self.is_look(time) | (time == 0) if self.looks else self.is_look(time)

    def next_start(self, time: int) -> int:
        if self.looks:
            position = bisect.bisect(self.looks, time)
            return self.looks[position] if position < len(self.looks) else NEVER
        return (
            min(time + self.batch_size - time % self.batch_size, self.horizon)
            if time < self.horizon
            else NEVER
        )

    def number(self, time: np.ndarray) -> np.ndarray:
        """Of a look, from 0."""
        return np.searchsorted(self.looks, time) if self.looks else -(-time // self.batch_size)

    @property
    def number_of_looks(self) -> int:
        return len(self.looks) or 1 - (-self.horizon // self.batch_size)

    @property
    def after_the_last_pull(self) -> list[int]:
        """The looks that come then."""
        return [time for time in self.looks or (self.horizon,) if time >= self.horizon]

    @property
    def longest_batch(self) -> int:
        if not self.looks:
            return self.batch_size
        return int(np.diff([0, *self.looks, max(self.horizon, self.looks[-1])]).max())

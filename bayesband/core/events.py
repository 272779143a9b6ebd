"""The table of events: what was played, and what was seen."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.rows import Rows
from bayesband.core.times import Times

_MISSING = {"f": np.nan, "M": np.datetime64("NaT", "ns"), "O": ""}


@dataclass(slots=True)
class Event:
    """One round, in a form that is cheap to make.

    Attributes
    ----------
    action
        What was played.
    context
        The round's context, with the shape (1, entry).
    arms, values
        The arms that were seen, and the outcomes of each, with the axes (arm, entry).
    probability
        The chance with which the action was chosen, or NaN if that is not known.
    """

    action: Any
    context: np.ndarray
    arms: Sequence[int] | np.ndarray
    values: Sequence[Sequence[float]] | np.ndarray
    probability: float = math.nan

    def rows(self) -> Rows:
        return Rows.once(np.asarray(self.arms, np.int64), np.asarray(self.values, float), self.context)


class Events(NamedTuple):
    """Many rounds, with a row for each arm that was seen in each. An arm that was not seen has no row.

    Attributes
    ----------
    rounds
        The row's round, from 0.
    arms, chosen
        The arm's position, and whether it was played. A round's chosen arms are its action.
    values, contexts
        The arm's outcomes and the round's context, each with the axes (row, entry).
    trials
        The row's weight: how many pulls it sums up, so that its value counts successes. NaN for a single pull.
    probabilities, times, ids
        Of the row's round: the chance of its action, when it was played, and the integer or text that names it. Each
        is None until some round has one.
    offsets
        With `times`, as in `Times`.
    noted_times
        The local times in a log's column of dates that was not named. Only warnings rest on them.
    """

    rounds: np.ndarray
    arms: np.ndarray
    chosen: np.ndarray
    values: np.ndarray
    trials: np.ndarray
    contexts: np.ndarray
    probabilities: np.ndarray | None = None
    times: np.ndarray | None = None
    ids: np.ndarray | None = None
    offsets: np.ndarray | None = None
    noted_times: np.ndarray | None = None

    @classmethod
    def of_pulls(cls, rows: Rows, trials: np.ndarray | None = None) -> "Events":
        """Rows that were each played in a round of their own."""
        return cls(
            rounds=np.arange(rows.size),
            arms=rows.arms,
            chosen=np.ones(rows.size, bool),
            values=rows.values,
            trials=np.full(rows.size, np.nan) if trials is None else trials,
            contexts=rows.contexts,
        )

    @classmethod
    def of(cls, events: Sequence[Event], actions: Actions) -> "Events":
        """Single rounds as a table."""
        rounds = np.arange(len(events)).repeat([len(event.arms) for event in events])
        played = [set(actions.played(event.action)) for event in events]
        arms = np.array([arm for event in events for arm in event.arms], np.int64)
        probabilities = np.array([event.probability for event in events])
        return cls(
            rounds=rounds,
            arms=arms,
            chosen=np.array(
                [arm in played[t] for t, arm in zip(rounds.tolist(), arms.tolist(), strict=True)]
            ),
            values=np.array([values for event in events for values in event.values], float),
            trials=np.full(len(arms), np.nan),
            contexts=np.concatenate([event.context for event in events])[rounds],
            probabilities=None if np.isnan(probabilities).all() else probabilities[rounds],
        )

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        """One table after another. A column that only some have is missing in the others' rows."""
        parts = [part for part in parts if part.size] or parts[:1]
        sizes = [part.size for part in parts]
        return cls(*(_joined(columns, sizes) for columns in zip(*parts, strict=True)))  # type: ignore[arg-type]

    @property
    def size(self) -> int:
        return len(self.arms)

    def columns(self) -> dict[str, np.ndarray]:
        """The columns that are in use, by name."""
        return {name: column for name, column in self._asdict().items() if column is not None}

    def take(self, which: np.ndarray | slice) -> "Events":
        return Events(**{name: column[which] for name, column in self.columns().items()})

    def renumbered(self) -> "Events":
        """With its rounds counted from 0 in the order that they stand in."""
        return self._replace(rounds=np.cumsum(self.opens_a_round) - 1)

    @property
    def opens_a_round(self) -> np.ndarray:
        return np.diff(self.rounds, prepend=-1) != 0

    @property
    def when(self) -> Times | None:
        """None unless some row has a time."""
        if self.times is None or np.isnan(self.times).all():
            return None
        return Times(self.times, self.offsets)

    def local_times(self) -> np.ndarray | None:
        """The local time of each row, as named or else as noted."""
        when = self.when
        if when is None:
            return self.noted_times
        if self.noted_times is None or not when.are_dates:
            return when.local
        return np.where(when.known, when.local, self.noted_times)

    def at(self, times: Times | None) -> "Events":
        """With these times, one for each row."""
        return self if times is None else self._replace(times=times.values, offsets=times.offsets)

    def by_round(self) -> Iterator["Events"]:
        starts = np.flatnonzero(self.opens_a_round)
        return (self.take(slice(*span)) for span in itertools.pairwise([*starts, self.size]))

    @property
    def pulls(self) -> np.ndarray:
        """How many pulls each row stands for."""
        return np.where(np.isnan(self.trials), 1.0, self.trials)

    @property
    def has_counts(self) -> bool:
        return not np.isnan(self.trials).all()

    def rows(self, weights: np.ndarray | None = None) -> Rows:
        """All that the likelihood needs: single pulls with weights. By default, each pull has the weight 1."""
        rows = Rows.once(self.arms, self.values, self.contexts)
        rows = rows if weights is None else rows.scaled(weights)
        counted = ~np.isnan(self.trials)
        if not counted.any():
            return rows
        return Rows.joined([rows.take(~counted), rows.take(counted).as_trials(self.trials[counted])])


def _joined(columns: Sequence[np.ndarray | None], sizes: Sequence[int]) -> np.ndarray | None:
    dtype = next((column.dtype for column in columns if column is not None), None)
    if dtype is None:
        return None
    return np.concatenate(
        [
            np.full(size, _MISSING[dtype.kind], dtype) if column is None else column
            for column, size in zip(columns, sizes, strict=True)
        ]
    )

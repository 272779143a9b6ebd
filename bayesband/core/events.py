"""The table of events: what was played, and what was seen."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesband.core import sums
from bayesband.core.actions import Actions
from bayesband.core.rows import Rows
from bayesband.core.times import Moment, Times

_PIECE = 1 << 16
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
    id
        What names the round, or the empty text.
    time
        When it was played, if that is known.
    inputs
        What the likelihood takes in place of the context, where the action is a part of that.
    """

    action: Any
    context: np.ndarray
    arms: Sequence[int] | np.ndarray
    values: Sequence[Sequence[float]] | np.ndarray
    probability: float = math.nan
    id: int | str = ""
    inputs: np.ndarray | None = None
    time: Moment | None = None

    @property
    def row_context(self) -> np.ndarray:
        return self.context if self.inputs is None else self.inputs

    def rows(self) -> Rows:
        return Rows.once(np.asarray(self.arms, np.int64), np.asarray(self.values, float), self.row_context)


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
        How many pulls the row sums up, so that its values are totals. NaN for a single pull.
    probabilities, times, ids
        Of the row's round: the chance of its action, when it was played, and the integer or text that names it. Each
        is None until some round has one.
    offsets
        With `times`, as in `Times`.
    strata
        The label of the row's stratum, such as its device, or the empty text.
    simultaneous
        1 for undated counts that were played side by side with the row before, and otherwise NaN.
    forms, squares, conversions
        For totals that are not counts of successes, each with the axes (row, entry): their form in `sums`, the sum of
        the squares, and how many of the pulls were not 0.
    repeats
        How many equal pulls the row stands for.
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
    strata: np.ndarray | None = None
    simultaneous: np.ndarray | None = None
    forms: np.ndarray | None = None
    squares: np.ndarray | None = None
    conversions: np.ndarray | None = None
    repeats: np.ndarray | None = None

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
    def of_rows(cls, rows: Rows) -> "Events":
        """Pulls that are each repeated as often as their weight says."""
        return cls.of_pulls(rows)._replace(repeats=rows.weights)

    @classmethod
    def of(cls, events: Sequence[Event], actions: Actions) -> "Events":
        """Single rounds as a table."""
        rounds = np.arange(len(events)).repeat([len(event.arms) for event in events])
        played = [set(actions.played(event.action)) for event in events]
        arms = np.array([arm for event in events for arm in event.arms], np.int64)
        probabilities = np.array([event.probability for event in events])
        ids = np.array([event.id for event in events], object)
        times = Times.of([event.time for event in events])
        return cls(
            rounds=rounds,
            arms=arms,
            chosen=np.array(
                [arm in played[t] for t, arm in zip(rounds.tolist(), arms.tolist(), strict=True)]
            ),
            values=np.array([values for event in events for values in event.values], float),
            trials=np.full(len(arms), np.nan),
            contexts=np.concatenate([event.row_context for event in events])[rounds],
            probabilities=None if np.isnan(probabilities).all() else probabilities[rounds],
            ids=None if (ids == "").all() else ids[rounds],
        ).at(times and times.take(rounds))

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        """One table after another. A column that only some have is missing in the others' rows."""
        parts = [part for part in parts if part.size] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        sizes = [part.size for part in parts]
        return cls(*(_joined(columns, sizes) for columns in zip(*parts, strict=True)))  # type: ignore[arg-type]

    @classmethod
    def in_turn(cls, parts: Sequence["Events"]) -> "Events":
        """The same, with the rounds counted from 0 through all of them."""
        opens = np.concatenate([part.opens_a_round for part in parts])
        return cls.joined(parts)._replace(rounds=np.cumsum(opens) - 1)

    @property
    def size(self) -> int:
        return len(self.arms)

    def take(self, which: np.ndarray | slice) -> "Events":
        return Events._make([column if column is None else column[which] for column in self])

    def renumbered(self) -> "Events":
        """With its rounds counted from 0 in the order that they stand in."""
        return self._replace(rounds=np.cumsum(self.opens_a_round) - 1)

    def in_order(self) -> "Events":
        """Sorted by round."""
        return self.take(np.argsort(self.rounds, kind="stable"))

    @property
    def opens_a_round(self) -> np.ndarray:
        opens = np.ones(self.size, bool)
        opens[1:] = self.rounds[1:] != self.rounds[:-1]
        return opens

    @property
    def when(self) -> Times | None:
        """None unless some row has a time."""
        if self.times is None or np.isnan(self.times).all():
            return None
        return Times(self.times, self.offsets)

    def cells(self) -> np.ndarray:
        """A number for each row, shared by rows of one arm and context; and of one stratum, if every row has one."""
        codes = Rows.once(self.arms, self.values, self.contexts).cells()
        if self.strata is None or (self.strata == "").any():
            return codes
        strata, labels = pd.factorize(self.strata)
        return pd.factorize(codes * len(labels) + strata)[0]

    def at(self, times: Times | None) -> "Events":
        """With these times, one for each row."""
        return self if times is None else self._replace(times=times.values, offsets=times.offsets)

    def pieces(self) -> Iterator["Events"]:
        """So that what is worked out from a long table takes little memory."""
        return (self.take(slice(start, start + _PIECE)) for start in range(0, self.size, _PIECE))

    def by_round(self) -> Iterator["Events"]:
        starts = np.flatnonzero(self.opens_a_round)
        return (self.take(slice(*span)) for span in itertools.pairwise([*starts, self.size]))

    @property
    def pulls(self) -> np.ndarray:
        """How many pulls each row stands for."""
        pulls = np.where(np.isnan(self.trials), 1.0, self.trials)
        return pulls if self.repeats is None else np.where(np.isnan(self.repeats), pulls, self.repeats)

    @property
    def has_counts(self) -> bool:
        return not np.isnan(self.trials).all()

    @property
    def hides_its_pulls(self) -> np.ndarray:
        """A mask of the sums whose pulls are unknown. A count of successes shows its pulls, but for their order."""
        return np.zeros(self.size, bool) if self.forms is None else ~np.isnan(self.trials)

    def rows(self, weights: np.ndarray | None = None) -> Rows:
        """All that the likelihood needs: single pulls with weights. By default, each pull has the weight 1."""
        rows = Rows.once(self.arms, self.values, self.contexts)
        rows = rows if weights is None else rows.scaled(weights)
        if self.repeats is not None:
            rows = rows.scaled(np.nan_to_num(self.repeats, nan=1.0))
        counted = ~np.isnan(self.trials)
        if not counted.any():
            return rows
        return Rows.joined([rows.take(~counted), self.take(counted)._as_pulls(rows.take(counted))])

    def _as_pulls(self, totals: Rows) -> Rows:
        if self.forms is None:
            return totals.as_trials(self.trials)
        return sums.stand_ins(totals, self.trials, self.forms, self.squares, self.conversions)

    def tallies(self) -> np.ndarray:
        """All that adds up over rows of sums, as columns: the trials, totals, squares and conversions."""
        unknown = np.full(self.values.shape, np.nan)
        others = (unknown if each is None else each for each in (self.squares, self.conversions))
        return np.column_stack([self.pulls, self.values, *others])

    def with_tallies(self, tallies: np.ndarray) -> "Events":
        values, *others = np.hsplit(tallies[:, 1:], 3)
        squares, conversions = (None if np.isnan(each).all() else each for each in others)
        return self._replace(trials=tallies[:, 0], values=values, squares=squares, conversions=conversions)


def is_missing(column: np.ndarray) -> np.ndarray:
    return column == "" if column.dtype == object else np.isnan(column)


def _joined(columns: Sequence[np.ndarray | None], sizes: Sequence[int]) -> np.ndarray | None:
    given = [column for column in columns if column is not None]
    if len(given) in (0, len(columns)):
        return np.concatenate(given) if given else None
    like = given[0]
    return np.concatenate(
        [
            np.full((size, *like.shape[1:]), _MISSING[like.dtype.kind], like.dtype)
            if column is None
            else column
            for column, size in zip(columns, sizes, strict=True)
        ]
    )

"""Events with a known id: a retry, a correction, or one that could be either.

Events are judged one at a time in the order given, so the result does not depend on how they were batched.
"""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesband.core.events import Event, Events, is_missing
from bayesband.core.labels import shown
from bayesband.core.rows import Rows
from bayesband.core.times import Times
from bayesband.errors import DataError
from bayesband.history import parts
from bayesband.history.history import Change, History, Revision
from bayesband.history.ids import keys_of, numbered
from bayesband.model.problem import Problem

OnRetry = Literal["skip", "replace"] | None
_INHERITED = ("times", "offsets", "probabilities", "strata")
_FEW = 200  # Rows. Up to here, plain Python is faster than pandas.


class _Versions(NamedTuple):
    """Rounds with ids, as numbers that are equal where they are. An id's rounds stand together, the oldest first.

    `rounds` says which each is, and `is_new` whether it has just been given. `shown` is for its arms, outcomes and
    context. `given` has a column for each of `_INHERITED`, which keeps their order, with -1 for one that is missing.
    """

    rounds: np.ndarray
    is_new: np.ndarray
    ids: np.ndarray
    shown: np.ndarray
    given: np.ndarray

    @classmethod
    def of(cls, events: Events, first_new: int, is_ordered: bool) -> "_Versions":
        assert events.ids is not None
        opens = events.opens_a_round
        rounds = events.rounds[opens]
        given = np.full((len(rounds), len(_INHERITED)), -1)
        for codes, name in zip(given.T, _INHERITED, strict=True):
            if (column := getattr(events, name)) is not None:
                codes[:] = pd.factorize(column[opens], sort=True)[0]
                codes[is_missing(column[opens])] = -1
        ids = numbered(keys_of(events.ids[opens]))
        shown = _shown(events if is_ordered else events.take(np.lexsort([events.arms, events.rounds])))
        return cls(rounds, rounds >= first_new, ids, shown, given).take(np.argsort(ids, kind="stable"))

    def take(self, which: np.ndarray) -> "_Versions":
        return _Versions(*(column[which] for column in self))

    @property
    def follows(self) -> np.ndarray:
        """A mask of the new ones that come after another of their id."""
        return self.is_new & (np.diff(self.ids, prepend=-1) == 0)

    def sources(self) -> np.ndarray:
        """For each entry of `given`, the version that it comes from: this one, or the latest that had one."""
        is_inherited = self.follows[:, None] & (self.given < 0)
        return np.maximum.accumulate(np.where(is_inherited, 0, np.arange(len(self.ids))[:, None]))

    def completed(self) -> np.ndarray:
        """A row for each: its id, what it shows, and what it was given or inherits."""
        return np.column_stack([self.ids, self.shown, np.take_along_axis(self.given, self.sources(), 0)])

    def without_retries(self) -> "_Versions":
        return self.take(~self.follows | np.diff(self.completed(), axis=0, prepend=-1).any(axis=1))

    def ambiguities(self) -> tuple[np.ndarray, np.ndarray]:
        """Masks of those that restore an earlier version, and of those that are dated before the present one.

        A retry may be stamped with a new time, so to go back to an earlier outcome is enough.
        """
        table = self.completed()
        _, outcome, time = np.diff(table[:, :3], axis=0, prepend=-1).T
        restores = _are_repeats(table) | ((outcome != 0) & _are_repeats(table[:, :2]))
        return self.follows & restores, self.follows & (time < 0)


def _codes(table: np.ndarray) -> np.ndarray:
    """A number for each row, shared by equal rows, and counted up as they first appear."""
    if len(table) > _FEW:
        return Rows.once(np.zeros(len(table), int), table, table[:, :0]).codes()
    numbers: dict[tuple, int] = {}
    rows = np.where(np.isnan(table), np.inf, table).tolist()
    return np.array([numbers.setdefault(tuple(row), len(numbers)) for row in rows])


def _are_repeats(table: np.ndarray) -> np.ndarray:
    """Rows are numbered as they first appear, so one that sets no record has come before."""
    return np.diff(np.maximum.accumulate(_codes(table)), prepend=-1) == 0


def _shown(events: Events) -> np.ndarray:
    sums = events.trials, events.repeats, events.squares, events.conversions
    columns = [
        each
        for each in (events.arms, events.chosen, events.values, events.contexts, *sums)
        if each is not None
    ]
    codes = _codes(np.column_stack(columns))
    if events.opens_a_round.all():
        return codes
    by_round = np.split(codes, np.flatnonzero(events.opens_a_round)[1:])
    return pd.factorize(np.array([each.tobytes() for each in by_round], object))[0]


def _accepted(
    problem: Problem, given: Events, first_new: int, is_stored: bool, seen: OnRetry
) -> tuple[Events, _Versions]:
    """The events, each with the outcomes that it inherits; and the versions that change something.

    Only the first ambiguity about an id is sure, since skipping it changes what the next one follows.
    """
    has_parts = not is_stored and np.isnan(given.values).any()
    is_kept = np.ones(given.size, bool)
    while True:
        events = parts.with_earlier_parts(problem, given, is_kept) if has_parts else given
        versions = _Versions.of(events, first_new, is_stored or problem.actions.is_ordered)
        changes = versions.take(is_kept[given.opens_a_round][versions.rounds]).without_retries()
        if seen == "replace":
            return events, changes
        restores, is_earlier = changes.ambiguities()
        if has_parts:
            restoring = given.rounds[
                parts.restore_a_part(given, events, is_kept, problem.actions.shows_several)
            ]
            restores |= changes.is_new & np.isin(changes.rounds, restoring)
        if not len(ambiguous := np.flatnonzero(restores | is_earlier)):
            return events, changes
        if seen is None:
            first = ambiguous[changes.rounds[ambiguous].argmin()]
            cause = (
                "restores an earlier version" if restores[first] else "is dated before the present version"
            )
            id = keys_of(events.take(events.rounds == changes.rounds[first]).ids)[0]
            raise DataError(
                f"the event with id {shown(id)} {cause}, so it could be a late "
                'retry or a reversal. Pass seen="skip" to keep the present version, or seen="replace" to take this one'
            )
        skipped = changes.take(ambiguous)
        is_kept &= ~np.isin(given.rounds, skipped.rounds[np.diff(skipped.ids, prepend=-1) != 0])


def _with_inherited(events: Events, versions: _Versions) -> Events:
    """`simultaneous` is about an event's place in the history, so it comes from the version that took that place."""
    places = np.maximum.accumulate(np.where(versions.follows, 0, np.arange(len(versions.ids))))
    first_rows = np.flatnonzero(events.opens_a_round)
    for name, sources in zip((*_INHERITED, "simultaneous"), (*versions.sources().T, places), strict=True):
        if (column := getattr(events, name)) is not None:
            rows = first_rows.copy()
            rows[versions.rounds] = first_rows[versions.rounds[sources]]
            events = events._replace(**{name: column[rows[events.rounds]]})
    return events


def by_id(history: History, events: Events, seen: OnRetry, is_stored: bool = False) -> Revision:
    """What these events change, under the `seen` of `Agent.update`.

    A new version takes its id's place in the history, and keeps the outcomes, time, probability and stratum that it
    lacks. A set is the same in any order, but one that `is_stored` is just as its writer has it.
    """
    if events.when:
        events.when.require_like(history.latest)
    if events.ids is None or not events.size:
        return Revision.adding(events)
    known = history.rounds_named(events.ids)
    if seen != "replace" and (is_counted := history.have_left(events.ids, known)).any():
        if seen is None:
            raise DataError(
                f"the event with id {shown(events.ids[is_counted.argmax()])} has since been replaced by counts, so it "
                'would count twice. Pass seen="skip" to leave it out, or seen="replace" to add it'
            )
        return by_id(history, events.take(~is_counted), seen)
    is_restated = (known >= 0) | repeated_ids(events, False)
    if not is_restated.any():
        return Revision.adding(events.renumbered())

    # Each has the round that it would have in the history, where the new events come last.
    events = events._replace(rounds=events.renumbered().rounds + history.rounds)
    present = history.of_rounds(known[known >= 0])
    former = history.nothing() if seen == "replace" else history.superseded_of(set(keys_of(present.ids)))
    pieces = [former, present, events.take(is_restated)]
    places = np.concatenate([part.rounds[part.opens_a_round] for part in pieces])
    every = Events.in_turn(pieces)
    first_new = len(places) - pieces[-1].opens_a_round.sum()
    every, versions = _accepted(history.problem, every, first_new, is_stored, seen)
    every = _with_inherited(every, versions)

    is_last = np.diff(versions.ids, append=-1) != 0
    is_first = ~versions.follows & (versions.rounds >= former.opens_a_round.sum())
    targets = np.full(len(places), -1)
    targets[versions.rounds[is_last]] = np.where(
        versions.is_new[is_last], places[versions.rounds[is_first]], -1
    )
    placed = every._replace(rounds=targets[every.rounds])
    new = Events.joined([events.take(~is_restated), placed.take(placed.rounds >= 0)]).in_order()
    corrected = new.take(new.rounds < history.rounds)
    return Revision(
        added=new.take(new.rounds >= history.rounds).renumbered(),
        retracted=present.take(np.isin(present.rounds, corrected.rounds)),
        corrected=corrected,
        superseded=every.take(np.isin(every.rounds, versions.rounds[versions.is_new & ~is_last])),
    )


def of_one_round(history: History, event: Event, seen: OnRetry) -> Change:
    """The event itself, if it can simply come last."""
    if history.is_followed_by(event):
        return event
    return by_id(history, Events.of([event], history.actions), seen)


def repeated_ids(events: Events, keep: Literal["first", "last", False]) -> np.ndarray:
    """A mask of the rows whose id another of these rounds has too, besides any "first" or "last" in time."""
    assert events.ids is not None
    opens = events.opens_a_round
    keys = keys_of(events.ids[opens])
    if len(set(keys)) == len(keys):
        return np.zeros(events.size, bool)
    ids = pd.Series(numbered(keys))
    in_order = ids if events.times is None else ids.iloc[np.argsort(events.times[opens], kind="stable")]
    return in_order.duplicated(keep).sort_index().to_numpy()[np.cumsum(opens) - 1] & (events.ids != "")


def times_for_periods(
    problem: Problem, history: History, times: Times | None, ids: np.ndarray | None
) -> Times | None:
    """Corrections that bring no times are in the periods of the events that they correct."""
    if times or ids is None or not (len(ids) and problem.contexts.periods):
        return times
    if ((rounds := history.rounds_named(ids)) < 0).any():
        return None
    earlier = history.of_rounds(rounds)
    return earlier.take(np.searchsorted(earlier.rounds, rounds)).when

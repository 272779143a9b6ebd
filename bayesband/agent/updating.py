"""How a live posterior follows its history: for fixed parameters, with forgetting, or under drift."""

import math
from collections.abc import Callable

import numpy as np

from bayesband.core.events import Events
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.core.times import Duration, Times, duration_text
from bayesband.errors import DataError
from bayesband.history import clock, periods
from bayesband.history.history import History, Revision
from bayesband.numerics.stream import Stream

_LEAST_DISCOUNT = 1e-300


class Updater:
    """Fixed parameters, and every event at its full weight. `fresh` makes the posterior of no events.

    A method that is given the history finds the change already made there. Attributes are replaced, and never changed
    in place, so a shallow copy keeps all but the posterior's own state.
    """

    is_timeless = True
    kept: tuple[tuple[float, Posterior], ...] = ()  # Earlier posteriors, if it goes back to them.

    def __init__(self, posterior: Posterior, fresh: Callable[[Stream], Posterior]) -> None:
        self.posterior = posterior
        self._fresh = fresh

    @property
    def unit(self) -> Duration | None:
        """The half-life, or the step of drift."""
        return None

    def learn(self, events: Events, history: History, stream: Stream) -> None:
        self.posterior.update(events, stream)

    def revise(self, revision: Revision, history: History, stream: Stream) -> None:
        if revision.only_adds_parts:
            self.posterior.add_parts(revision.retracted.rows(), revision.corrected.rows(), stream)
            self.posterior.update(revision.added, stream)
        elif not self._exchange(revision.net_rows(), stream):
            self.posterior = self._fresh(stream)
            self.posterior.condition(history.rows(), stream)

    def _exchange(self, net: Rows, stream: Stream) -> bool:
        """Take out the rows whose weight is below 0, and take in the others. False if that needs a new fit."""
        gone = net.take(net.weights < 0).scaled(-1.0)
        if gone.size and not self.posterior.retract(gone, stream):
            return False
        self.posterior.condition(net.take(net.weights > 0), stream)
        return True

    def resume(self, events: Events) -> None:
        """Carry on from a stored posterior that has seen these events."""

    def steps_to(self, time: Times) -> float:
        """How far this time is past the present."""
        return 0.0

    def ahead(self, steps: float, stream: Stream) -> Posterior:
        """The posterior so far past the present. Its own stays as it is."""
        return self.posterior

    def weights(self, events: Events) -> np.ndarray | None:
        """How much each row of the whole history is a sample from the present θ. None if all are, fully."""
        return None

    def require_times(self, revision: Revision, history: History) -> None:
        """Refuse a user's new events that it could place only by a guess, or whose time cannot be right."""

    def can_place(self, times: Times) -> bool:
        """Whether it could take events at these dates."""
        return True


class _Timed(Updater):
    """Its posterior is for the `present`, which is None until the first event."""

    is_timeless = False
    present: float | None = None
    _by_time: Times | None = None  # One of the times, if they and not the rounds place the events.

    def _uses(self, times: Times | None) -> bool:
        raise NotImplementedError

    def _positions(self, times: Times) -> np.ndarray:
        raise NotImplementedError

    def _move(self, posterior: Posterior, steps: float, stream: Stream) -> None:
        raise NotImplementedError

    def _placed(self, events: Events) -> clock.Placed:
        """For events that follow those seen so far."""
        times = events.when
        by_time = self._uses(times)
        if (self.present is not None and by_time != bool(self._by_time)) or (
            by_time and times and not times.known.all()
        ):
            raise DataError(
                "under drift or forgetting, either every event has a time or none has; these would mix the two"
            )
        if not (by_time and times):
            return clock.by_rounds(events, self.present or 0.0)
        self._by_time = times.take([0])
        positions = self._positions(times)
        present = positions.max() if self.present is None else max(positions.max(), self.present)
        return clock.Placed(positions, np.zeros(events.size), float(present))

    def _placed_afresh(self, events: Events) -> clock.Placed:
        """For the whole history."""
        if self._by_time and events.when:
            positions = self._positions(events.when)
            return clock.Placed(positions, np.zeros(events.size), float(positions.max()))
        return clock.by_rounds(events, 0.0)

    def resume(self, events: Events) -> None:
        if events.size:
            self.present = self._placed(events).present

    def require_times(self, revision: Revision, history: History) -> None:
        latest = history.latest
        for times in filter(None, (revision.added.when, revision.corrected.when)):
            if stray := clock.far_ahead(times, latest, self.unit):
                raise DataError(
                    f"time {stray.shown()} is over a day ahead of this machine's clock, and far beyond the other "
                    "events, which would all fade; correct it"
                )
        added = revision.added
        # Nothing showed that a first date was wrong, until now.
        if added.when and latest and clock.is_ahead(latest).all() and not clock.is_ahead(added.when).all():
            every = Events.joined([history.everything(), added]).when
            if every and not revision.retracted.size and (stray := clock.far_ahead(every, None, self.unit)):
                raise DataError(clock.STRAY.format(stray.shown()))

    def steps_to(self, time: Times) -> float:
        if self.present is None:
            return 0.0
        if self._by_time:
            time.require_like(self._by_time)
            steps = float(self._positions(time)[0]) - self.present
        else:
            steps = 0.0 if time.are_dates else math.floor(time.values[0]) - 1 - self.present
        if steps < -self._slack():
            raise DataError(
                f"time {time.shown()} is before the latest event, and a decision cannot leave out what is known; "
                "timeline() shows how things stood"
            )
        return max(steps, 0.0)

    def _slack(self) -> float:
        """By how much a time may lag, as two machines' clocks do."""
        return 0.0

    def ahead(self, steps: float, stream: Stream) -> Posterior:
        copied = self.posterior.copy()
        self._move(copied, steps, stream)
        return copied


class Forgetting(_Timed):
    """An event's weight in the likelihood is 2^(-age / half-life)."""

    def __init__(
        self, posterior: Posterior, fresh: Callable[[Stream], Posterior], half_life: Duration
    ) -> None:
        super().__init__(posterior, fresh)
        self._half_life = half_life
        self._latest: Times | None = None
        self._is_by_number = True  # Whether every row's position is the number of its round.

    @property
    def unit(self) -> Duration:
        return self._half_life

    @property
    def _length(self) -> float:
        """The half-life, on the scale of positions."""
        return 1.0 if self._by_time else float(self._half_life)

    def _uses(self, times: Times | None) -> bool:
        if not isinstance(self._half_life, np.timedelta64):
            return times is not None and not times.are_dates
        if times is None:
            raise DataError(
                f"the half-life is {duration_text(self._half_life)}, so every event needs its time="
            )
        clock.require_unit(times, self._half_life, "half_life=")
        return True

    def _positions(self, times: Times) -> np.ndarray:
        return clock.in_units(times, self._half_life)

    def _slack(self) -> float:
        return 0.01 * self._length

    def _move(self, posterior: Posterior, steps: float, stream: Stream) -> None:
        if steps:
            posterior.forget(0.5 ** (steps / self._length), stream)

    def _discounts(self, placed: clock.Placed) -> np.ndarray:
        """A row that spans rounds has their mean weight."""
        rate = math.log(2) / self._length
        spans = np.maximum(placed.spans, 1)
        age_of_last = placed.present - (placed.positions + spans - 1)
        return np.exp(-rate * age_of_last) * np.expm1(-rate * spans) / (spans * math.expm1(-rate))

    def _discounted(self, events: Events, placed: clock.Placed) -> Rows:
        rows = events.rows(np.maximum(self._discounts(placed), _LEAST_DISCOUNT))
        return rows.take(rows.weights > self.posterior.negligible_weight)

    def _arrive(self, present: float, stream: Stream) -> None:
        if self.present is not None:
            self._move(self.posterior, present - self.present, stream)
        self.present = present

    def learn(self, events: Events, history: History, stream: Stream) -> None:
        placed = self._placed(events)
        if not self._by_time and events.when and self._latest:
            # A late event makes every earlier one a round older, and counts share the rounds of their time.
            is_beside = clock.are_counts(events) & (events.when.values == self._latest.values)
            if (is_beside | (events.when.values < self._latest.values)).any():
                return self._refit(history, stream)
        self._latest = history.latest
        self._is_by_number &= _is_by_number(events, placed, history.rounds - events.rounds[-1] - 1)
        self._arrive(placed.present, stream)
        self.posterior.condition(self._discounted(events, placed), stream)

    def revise(self, revision: Revision, history: History, stream: Stream) -> None:
        """Where the other events keep their places, only the weights of those that go and come are needed."""
        self._placed(revision.new)
        if not self._others_stay(revision, history):
            return self._refit(history, stream)
        self._arrive(self._in_place(revision.corrected).present, stream)
        old, new = (
            self._discounted(each, self._in_place(each)) for each in (revision.retracted, revision.corrected)
        )
        if revision.only_adds_parts and np.array_equal(old.weights, new.weights):
            self.posterior.add_parts(old, new, stream)
        elif not self._exchange(Rows.joined([new, old.scaled(-1.0)]).distinct(), stream):
            return self._refit(history, stream)
        if revision.added.size:
            self.learn(revision.added, history, stream)

    def _others_stay(self, revision: Revision, history: History) -> bool:
        old, new = revision.retracted, revision.corrected
        if self._by_time:
            return history.latest is not None and self._positions(history.latest)[0] >= self.present
        times = [each.when.values.tobytes() if each.when else None for each in (old, new)]
        is_alike = revision.only_corrects and not clock.are_counts(new).any() and times[0] == times[1]
        return self._is_by_number and is_alike

    def _in_place(self, events: Events) -> clock.Placed:
        """For rows within the history."""
        assert self.present is not None
        if self._by_time and events.size:
            return self._placed(events)
        return clock.Placed(events.rounds * 1.0, np.ones(events.size), self.present)

    def resume(self, events: Events) -> None:
        super().resume(events)
        self._latest = events.when and events.when.latest()
        self._is_by_number = _is_by_number(events, self._placed_afresh(events), 0)

    def _refit(self, history: History, stream: Stream) -> None:
        events = history.everything()
        placed = self._placed_afresh(events)
        self._latest = history.latest
        self._is_by_number = _is_by_number(events, placed, 0)
        self.present = placed.present
        self.posterior = self._fresh(stream)
        self.posterior.condition(self._discounted(events, placed), stream)

    def weights(self, events: Events) -> np.ndarray:
        return self._discounts(self._placed_afresh(events))


def _is_by_number(events: Events, placed: clock.Placed, first: int) -> bool:
    return bool(((placed.positions == first + events.rounds) & (placed.spans == 1)).all())


class Filter(_Timed):
    """Under drift, events are taken in the order of their times, and the posterior is predicted across each gap.

    A late event or a correction sends it back. So some earlier posteriors are `kept`, ever sparser into the past. Each
    has seen just the events before its position.
    """

    @property
    def unit(self) -> Duration | None:
        drift = self.posterior.model.drift
        return drift.every if drift else None

    def _uses(self, times: Times | None) -> bool:
        if times:
            clock.require_unit(times, self.unit, "the bandit's drift_every=")
        return times is not None

    def require_times(self, revision: Revision, history: History) -> None:
        super().require_times(revision, history)
        events = revision.added
        if events.size and not events.when and isinstance(self.unit, np.timedelta64):
            raise DataError(
                f"a step of drift lasts {duration_text(self.unit)}, so every event needs its time=. For a step at "
                "every round, leave drift_every= out"
            )

    def can_place(self, times: Times) -> bool:
        return isinstance(self.unit, np.timedelta64) and (self.present is None or bool(self._by_time))

    def _positions(self, times: Times) -> np.ndarray:
        return clock.in_whole_steps(times, 1.0 if self.unit is None else self.unit)

    def _move(self, posterior: Posterior, steps: float, stream: Stream) -> None:
        posterior.advance(int(steps), stream)

    def learn(self, events: Events, history: History, stream: Stream) -> None:
        placed = self._placed(events)
        if self.present is not None and placed.positions.min() < self.present:
            self._go_back(placed.positions.min(), history.everything(), stream)
        else:
            self._filter(events, placed, stream)
        self._try_harder(history, stream)

    def revise(self, revision: Revision, history: History, stream: Stream) -> None:
        changed = self._placed(Events.joined([revision.new, revision.retracted])).positions
        events = history.everything()
        if not self._by_time:
            changed = self._placed_afresh(events).positions[events.rounds >= revision.retracted.rounds.min()]
        self._go_back(changed.min(initial=np.inf), events, stream)
        self._try_harder(history, stream)

    def _try_harder(self, history: History, stream: Stream) -> None:
        """A filter that has failed goes over the whole history again, as long as it can afford more effort."""
        while self.posterior.findings and (fresh := self.posterior.with_more_effort(history.rounds, stream)):
            self._go_back(-np.inf, history.everything(), stream, fresh)

    def _go_back(
        self, position: float, events: Events, stream: Stream, fresh: Posterior | None = None
    ) -> None:
        self.kept = tuple(each for each in self.kept if each[0] <= position)
        positions, spans, present = self._placed_afresh(events)
        if self.kept:
            self.present, kept = self.kept[-1]
            self.posterior = kept.copy()
        else:
            self.present = float(positions.min())
            self.posterior = fresh or self._fresh(stream)
        later = positions >= self.present
        self._filter(events.take(later), clock.Placed(positions[later], spans[later], present), stream)

    def _filter(self, events: Events, placed: clock.Placed, stream: Stream) -> None:
        may_change = events.times is not None or events.ids is not None
        for rows in periods.in_turn(placed.positions):
            self._arrive(float(placed.positions[rows[0]]), may_change, stream)
            self.posterior.update(events.take(rows), stream)
        self._arrive(placed.present, may_change, stream)

    def _arrive(self, position: float, keep: bool, stream: Stream) -> None:
        if self.present is not None and position > self.present:
            self._move(self.posterior, position - self.present, stream)
            if keep:
                self.kept = _thinned([*self.kept, (position, self.posterior.copy())])
        self.present = position

    def ages(self, events: Events) -> np.ndarray:
        """How many steps before the present each row of the whole history is."""
        placed = self._placed_afresh(events)
        return placed.present - placed.positions

    def weights(self, events: Events) -> np.ndarray:
        return 1.0 * (self._placed_afresh(events).positions == self.present)


def _thinned(kept: list[tuple[float, Posterior]]) -> tuple[tuple[float, Posterior], ...]:
    """Drop one wherever the gap that this leaves is no longer than its age. So about 2·log₂(steps) stay."""
    present = kept[-1][0]
    for middle in range(len(kept) - 2, 0, -1):
        before, after = kept[middle - 1][0], kept[middle + 1][0]
        if after - before <= present - after:
            del kept[middle]
    return tuple(kept)

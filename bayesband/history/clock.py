"""Where events stand on the scale that drift or forgetting runs on."""

import time
from typing import NamedTuple

import numpy as np

from bayesband.core.events import Events
from bayesband.core.times import A_MONDAY, DAY, Duration, Times
from bayesband.errors import DataError

_SECOND = np.timedelta64(1, "s")
STRAY = (
    "an event in the history is dated {}, ahead of this machine's clock and so far beyond the others that they all "
    'fade. Send it again with its id, the right time and seen="replace"; or leave it out of a new agent'
)


class Placed(NamedTuple):
    """Each row's `position`, how many rounds it spans from there (0 by time), and the present once all are seen."""

    positions: np.ndarray
    spans: np.ndarray
    present: float


def by_rounds(events: Events, played: float) -> Placed:
    """The first round is at 0, and the present is the next round. Each trial of a count is a round.

    Dated rounds are counted in the order of their times, in the places that the others leave. Counts that were played
    side by side share their rounds.
    """
    opens = events.opens_a_round
    times = events.times[opens] if events.times is not None else np.empty(0)
    times = times[dated := np.flatnonzero(~np.isnan(times))]
    if (times[1:] < times[:-1]).any():
        places = np.arange(opens.sum())
        places[dated[np.argsort(times, kind="stable")]] = dated
        order = np.argsort(places[np.cumsum(opens) - 1], kind="stable")
        positions, spans, present = by_rounds(events.take(order), played)
        back = np.argsort(order)
        return Placed(positions[back], spans[back], present)
    batches = np.cumsum(opens & ~_is_beside_the_last(events)) - 1
    sizes = np.bincount(batches, events.pulls * opens)
    ends = played + np.cumsum(sizes)
    return Placed((ends - sizes)[batches], sizes[batches], float(ends[-1]) if events.size else played)


def are_counts(events: Events) -> np.ndarray:
    """A mask of the rows that sum up pulls, and so do not show their order."""
    return ~np.isnan(events.trials if events.repeats is None else np.fmax(events.trials, events.repeats))


def _is_beside_the_last(events: Events) -> np.ndarray:
    found = np.zeros(events.size, bool) if events.simultaneous is None else events.simultaneous == 1
    if events.times is not None:
        found[1:] |= events.times[1:] == events.times[:-1]
    is_count = are_counts(events)
    found[1:] &= is_count[1:] & is_count[:-1]
    found[:1] = False
    return found


def side_by_side(events: Events, batches: np.ndarray | None = None) -> Events:
    """Undated counts, marked as played side by side: all of them, or the neighbours in each of the `batches`."""
    if events.size < 2 or events.when or not are_counts(events).all():
        return events
    follows = np.diff(np.zeros(events.size) if batches is None else batches, prepend=np.nan) == 0
    return events._replace(simultaneous=np.where(follows, 1.0, np.nan))


def batches_in_a_log(events: Events) -> np.ndarray | None:
    """A new batch begins where an arm comes again. A log that is sorted by arm shows no order in time."""
    cells = events.cells()
    if not events.has_counts or np.count_nonzero(np.diff(events.arms)) < len(np.unique(events.arms)):
        return None
    batches = np.zeros(events.size)
    present: set[int] = set()
    for row, cell in enumerate(cells.tolist()):
        if cell in present:
            batches[row] = 1
            present.clear()
        present.add(cell)
    return np.cumsum(batches)


def in_units(times: Times, unit: Duration) -> np.ndarray:
    if isinstance(unit, np.timedelta64):
        return (times.values - A_MONDAY) / unit
    return times.values / unit


def in_whole_steps(times: Times, step: Duration) -> np.ndarray:
    """Steps follow the calendar: a day begins at local midnight, and a week on Monday."""
    if isinstance(step, np.timedelta64):
        return (((times.local if step >= DAY else times.values) - A_MONDAY) // step).astype(float)
    return np.floor(times.values / step + 1e-9)


def require_unit(times: Times, unit: Duration | None, name: str) -> None:
    if times.are_dates and not isinstance(unit, np.timedelta64):
        raise DataError(f'these times are dates, so {name} must be a length of time, such as "1D"')
    if isinstance(unit, np.timedelta64) and not times.are_dates:
        raise DataError(f"{name} is a length of time, so the times must be dates, not numbers")


def _tomorrow() -> np.datetime64:
    return np.datetime64(time.time_ns(), "ns") + DAY


def is_ahead(times: Times) -> np.ndarray:
    """A mask of the dates that are over a day ahead of the clock."""
    return times.values > _tomorrow() if times.are_dates else np.zeros(len(times.values), bool)


def far_ahead(times: Times, latest: Times | None, unit: Duration | None) -> Times | None:
    """The first date that is over a day ahead of the clock, and far beyond the one before it or the `latest`.

    Far is three half-lives or steps of drift, but at least a day and at most 300. So a wrong year is always far, and a
    history may still run on into the future, as a simulated one does.
    """
    if not is_ahead(times).any():
        return None
    # In seconds, since three long half-lives or a gap of centuries would overflow in nanoseconds.
    far = np.clip(3 * (unit / _SECOND) if isinstance(unit, np.timedelta64) else np.inf, 86_400, 300 * 86_400)
    beyond = times.values[times.values > latest.values] if latest else times.values[times.known]
    dates = np.unique(np.concatenate([latest.values, beyond]) if latest else beyond)
    is_stray = (np.diff(dates.astype("M8[s]")) / _SECOND > far) & (dates[1:] > _tomorrow())
    return times.take(times.values == dates[1:][is_stray][0]) if is_stray.any() else None

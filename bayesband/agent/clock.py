"""Where events stand on the scale that drift or forgetting runs on."""

from typing import NamedTuple

import numpy as np

from bayesband.core.events import Events
from bayesband.core.times import A_MONDAY, DAY, Duration, Times
from bayesband.errors import DataError


class Placed(NamedTuple):
    """Each row's `position`, how many rounds it spans from there (0 by time), and the present once all are seen."""

    positions: np.ndarray
    spans: np.ndarray
    present: float


def by_rounds(events: Events, played: float) -> Placed:
    """The first round is at 0, and the present is the next round. Each trial of a count is a round.

    Events that all have times are counted in that order.
    """
    if events.when and events.when.known.all() and (events.when.values[1:] < events.when.values[:-1]).any():
        order = np.argsort(events.when.values, kind="stable")
        positions, spans, present = by_rounds(events.take(order), played)
        back = np.argsort(order)
        return Placed(positions[back], spans[back], present)
    opens = events.opens_a_round
    ends = played + np.cumsum(events.pulls[opens])[np.cumsum(opens) - 1]
    return Placed(ends - events.pulls, events.pulls, float(ends[-1]) if events.size else played)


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

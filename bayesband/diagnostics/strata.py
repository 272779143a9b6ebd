"""Which rows of a history were played under like conditions. Each function gives a number for each row."""

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.rows import earlier_equals
from bayesband.core.times import DAY
from bayesband.history import periods

MOST_PERIODS = 400
MOST_CONTEXTS = 32  # That are checked one by one. With more, an arm's contexts are judged together.
UNKNOWN = np.iinfo(np.int32).min


def periods_of(events: Events, most: int) -> np.ndarray:
    """At most so many periods, in order. Rows with no time have a number of their own."""
    numbers = np.full(events.size, UNKNOWN, np.int64)
    if when := events.when:
        numbers[when.known] = periods.at_most(when.local[when.known], most)
    return numbers


def calendar(events: Events) -> dict[str, np.ndarray]:
    """The ways to divide a history's time, by name. The first is the finest, and the last is the days.

    Short periods are later merged with those next in number, which blurs a daily cycle. So one way numbers each hour
    next to the same hour of the next day.
    """
    when = events.when
    if not (when and when.are_dates):
        return {"periods" if when else "": periods_of(events, MOST_PERIODS)}
    hours = periods.of_length(when.local[when.known], periods.HOUR)
    days, of_the_day = np.divmod(hours, DAY // periods.HOUR)
    ways: dict[str, np.ndarray] = {}
    if len(pd.unique(hours)) > len(pd.unique(days)):
        ways = {"hours": hours} if np.ptp(hours) <= MOST_PERIODS else {"parts of days": hours // 3}
        ways["hours of the day"] = of_the_day * (np.ptp(days) + 1) + days
    ways["days"] = days
    numbers = np.full((len(ways), events.size), UNKNOWN, np.int64)
    numbers[:, when.known] = list(ways.values())
    return dict(zip(ways, numbers, strict=True))


def labels_of(events: Events) -> np.ndarray:
    return np.zeros(events.size, np.int64) if events.strata is None else pd.factorize(events.strata)[0]


def turns(events: Events, within: np.ndarray) -> np.ndarray:
    """k for the k-th row of sums of an arm and context in its stratum, and 0 for single pulls."""
    found = np.zeros(events.size, np.int64)
    if (is_sum := ~np.isnan(events.trials)).any():
        cells = crossed(events.take(is_sum).cells(), within[is_sum])
        found[is_sum] = earlier_equals(cells) + 1
    return found


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number from 0 for each pair."""
    codes, levels = pd.factorize(second)
    return pd.factorize(pd.factorize(first)[0] * len(levels) + codes)[0]


def merged(numbers: np.ndarray, pulls: np.ndarray, least: float) -> np.ndarray:
    """Periods from 0, with neighbours joined until each has `least` pulls. Rows with no time stay apart."""
    ranks, distinct = pd.factorize(numbers, sort=True)
    is_known = distinct != UNKNOWN
    joined = []
    period, gathered = 0, 0.0
    for size in np.bincount(ranks, pulls)[is_known].tolist():
        joined.append(period)
        gathered += size
        if gathered >= least:
            period, gathered = period + 1, 0.0
    found = np.zeros(len(distinct), np.int64)
    found[is_known] = np.minimum(joined, max(period - 1, 0)) + (not is_known.all())
    return found[ranks]

"""Times, gathered into periods that are few enough to compare or to list."""

import numpy as np

from bayesband.core.times import A_MONDAY, DAY

HOUR = DAY // 24
_LENGTHS = (HOUR // 60, HOUR, DAY, 7 * DAY)


def of_length(local: np.ndarray, length: np.timedelta64) -> np.ndarray:
    """A number for each date, which rises by 1 from each period to the next."""
    return (local - A_MONDAY) // length


def at_most(local: np.ndarray, most: int) -> np.ndarray:
    """A rising number for each time: its own, or that of its minute, hour, day or week, or of an equal part."""
    distinct, own = np.unique(local, return_inverse=True)
    if len(distinct) <= most:
        return own
    for length in _LENGTHS if local.dtype.kind == "M" else ():
        if len(np.unique(found := of_length(distinct, length))) <= most:
            return found[own]
    shares = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    return np.minimum(shares * most, most - 1).astype(np.int64)[own]


def in_turn(numbers: np.ndarray) -> list[np.ndarray]:
    """The rows that have each number, from the lowest up."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []

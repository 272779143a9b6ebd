"""A column's cells as times."""

import contextlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.core.dates import compact_dates, read_times
from bayesband.core.times import DAY, Times
from bayesband.errors import DataError
from bayesband.logs.questions import Question, if_
from bayesband.logs.values.cells import first_cells
from bayesband.logs.values.labels import as_written, groups, texts_of
from bayesband.logs.values.numbers import is_number, to_numbers

_OF_DATES = r"(?i)day|date|time|week|month|when|(\b|_)(ts|at)\b|(?-i:[a-z]At$)"
_SERIALS = 36526, 54789  # A spreadsheet's day numbers for the years 2000 to 2049.
_SERIAL_ZERO = np.datetime64("1899-12-30", "ns")
_EPOCH_SECONDS = 946_684_800, 2_524_608_000  # The same years.


def times_of(column: pd.Series, place: Callable, dayfirst: bool | None, decimal: str | None) -> Times:
    first = first_cells(column)
    if column.dtype.kind not in "Mb" and first and all(map(is_number, first)):
        return _of_numbers(to_numbers(column, place, decimal, "."), str(column.name))
    try:
        return read_times(column, lambda row: f' in column "{column.name}" ({place(row)})', dayfirst)
    except DataError as error:
        orders = if_("the day is first", dayfirst=True), if_("the month is", dayfirst=False)
        raise Question(str(error), *orders * ("swapped" in str(error))) from None


def _of_numbers(numbers: np.ndarray, name: str) -> Times:
    """Numbers that all lie where a usual coding puts this century's dates are those dates."""

    def within(low: float, high: float) -> bool:
        return bool(low <= numbers.min() and numbers.max() < high)

    if dates := compact_dates(numbers):
        return dates
    if within(*_SERIALS) and re.search(_OF_DATES, name):
        seconds = np.rint(numbers * (DAY / np.timedelta64(1, "s")))
        return Times(_SERIAL_ZERO + seconds.astype("m8[s]"))
    for unit in (1, 10**3, 10**6, 10**9):
        if within(*(unit * end for end in _EPOCH_SECONDS)):
            instants = np.rint(numbers * (10**6 / unit)).astype("M8[us]")
            return Times(instants.astype("M8[ns]"), np.zeros(len(numbers)))
    return Times(numbers)


def times_if_any(column: pd.Series, *dayfirst: bool | None) -> Times | None:
    """In the first of these orders that reads the column. Either order of day and month groups the rows alike."""
    for order in dayfirst:
        with contextlib.suppress(DataError, TypeError):
            times = times_of(column, str, order, None)
            return times if times.known.any() else None
    return None


def joined(day: pd.Series, clock: pd.Series | None = None) -> pd.Series:
    """A column of dates and one of hours or times of day, as one."""
    if clock is None:
        return day
    labels = as_written(day), as_written(clock)
    pairs = groups([each.codes for each in labels])
    firsts = np.unique(pairs, return_index=True)[1]
    days, clocks = (pd.Series(texts_of(each[firsts]), dtype=object) for each in labels)
    clocks = clocks.str.replace(r"^(\d\d?)(\.0)?$", r"\1:00", regex=True)
    both = pd.Categorical((days + " " + clocks).where(clocks != "", ""))
    return pd.Series(both.take(pairs), name=f"{day.name} and {clock.name}")

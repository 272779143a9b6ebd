"""A log's columns of times, ids and probabilities. They are used only when named, but likely ones are suggested."""

import contextlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.core.dates import read_times
from bayesband.core.times import DAY, Times
from bayesband.errors import DataError
from bayesband.io.columns import Columns, is_id, is_time, phrase
from bayesband.io.numbers import MISSING, distinct_text, is_number, matches, to_numbers

_PROBABILITY = r"((action|choice|assignment|selection) )?(probability|prob|propensity( score)?|pscore)"
_OF_DATES = r".*\b(day|date|datetime|time|timestamp|ts|at|week|month|when)\b.*"
_SERIALS = 36526, 54789  # A spreadsheet's day numbers for the years 2000 to 2049.
_SERIAL_ZERO = np.datetime64("1899-12-30", "ns")
_EPOCH_SECONDS = 946_684_800, 2_524_608_000  # The same years.
_MOST_NOTED = 200_000  # Distinct texts that are not ISO dates, in a column that nobody asked for.


def are_blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind != "O":
        return column.isna().to_numpy()
    return matches(
        column, lambda cells: (cells == "") | ((cells.str.len() < 8) & cells.str.lower().isin(MISSING))
    )


def times_of(
    column: pd.Series, place: Callable[[int], str], dayfirst: bool | None, decimal: str | None
) -> Times:
    first = column.head(20).astype("str").str.strip()
    if column.dtype.kind not in "Mb" and len(column) and first.map(is_number).all():
        return _of_numbers(to_numbers(column, place, decimal, ".")[0], column.name)
    return read_times(column, lambda row: f' in column "{column.name}" ({place(row)})', dayfirst)


def _of_numbers(numbers: np.ndarray, name: object) -> Times:
    """Numbers that all lie where a usual coding puts this century's dates are those dates."""

    def within(low: float, high: float) -> bool:
        return bool(low <= numbers.min() and numbers.max() < high)

    if within(20000101, 20500101):
        dates = pd.to_datetime(
            pd.Series(numbers).astype(np.int64).astype("str"), format="%Y%m%d", errors="coerce"
        )
        if dates.notna().all():
            return Times(dates.to_numpy("M8[ns]"))
    if within(*_SERIALS) and re.fullmatch(_OF_DATES, phrase(name)):
        seconds = np.rint(numbers * (DAY / np.timedelta64(1, "s")))
        return Times(_SERIAL_ZERO + seconds.astype("m8[s]"))
    for unit in (1, 10**3, 10**6, 10**9):
        if within(*(unit * end for end in _EPOCH_SECONDS)):
            return Times(
                np.rint(numbers * (10**6 / unit)).astype("M8[us]").astype("M8[ns]"), np.zeros(len(numbers))
            )
    return Times(numbers)


def ids_of(column: pd.Series) -> np.ndarray:
    """A file's ids are text, so that 007 is not 7. A blank is the empty text."""
    if column.dtype.kind in "iuf" or column.dtype == object:
        values = column.to_numpy(object, na_value="")
    else:
        cells, spread = distinct_text(column)
        values = cells.to_numpy(object)[spread]
    return np.where(are_blank(column), "", values)


def likely_columns(pool: Columns, are_events: bool) -> dict[str, pd.Series]:
    """For each of the three roles, an unused column that looks right for it."""
    times = [column for column in pool.free if len(column) and is_time(column)]
    dated = [column for column in times if _dates_in(column.head(50)) is not None]
    found = {
        "time": dated or [column for column in times if not is_number(str(column.iloc[0]).strip())],
        "id": [column for column in pool.free if are_events and is_id(column.name)],
        "probability": [column for column in pool.free if re.fullmatch(_PROBABILITY, phrase(column.name))],
    }
    return {role: columns[0] for role, columns in found.items() if columns}


def _dates_in(column: pd.Series, dayfirst: bool | None = None) -> Times | None:
    with contextlib.suppress(DataError):
        times = times_of(column, str, dayfirst, None)
        return times if times.are_dates and times.known.any() else None
    return None


def has_dates(column: pd.Series) -> bool:
    """Even if their day and month could be swapped."""
    return any(_dates_in(column.head(50), dayfirst) for dayfirst in (True, False))


def noted_times(column: pd.Series, dayfirst: bool | None) -> np.ndarray | None:
    """The local times in a column that was not named, if they are clearly dates."""
    is_slow = column.dtype.kind == "O" and column.dtype != "category" and len(column) > _MOST_NOTED
    if is_slow:
        if not re.match(r"\d{4}-\d\d-\d\d[T ]\d\d", str(column.iloc[0])):
            return None
        column = (
            column.astype("str").str.slice(0, 13).astype("category").cat.rename_categories("{}:00".format)
        )
    times = _dates_in(column, dayfirst) if has_dates(column) else None
    return times and times.local

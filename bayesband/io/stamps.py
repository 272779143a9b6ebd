"""A log's columns of times, ids and probabilities. They are used only when named, but likely ones are suggested."""

import contextlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.core.dates import compact_dates, read_times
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
    first = column.head(200).dropna().astype("str").str.strip()
    if column.dtype.kind not in "Mb" and len(first) and first.map(is_number).all():
        return _of_numbers(to_numbers(column, place, decimal, ".")[0], column.name)
    return read_times(column, lambda row: f' in column "{column.name}" ({place(row)})', dayfirst)


def _of_numbers(numbers: np.ndarray, name: object) -> Times:
    """Numbers that all lie where a usual coding puts this century's dates are those dates."""

    def within(low: float, high: float) -> bool:
        return bool(low <= numbers.min() and numbers.max() < high)

    if dates := compact_dates(numbers):
        return dates
    if within(*_SERIALS) and re.fullmatch(_OF_DATES, phrase(name)):
        seconds = np.rint(numbers * (DAY / np.timedelta64(1, "s")))
        return Times(_SERIAL_ZERO + seconds.astype("m8[s]"))
    for unit in (1, 10**3, 10**6, 10**9):
        if within(*(unit * end for end in _EPOCH_SECONDS)):
            return Times(
                np.rint(numbers * (10**6 / unit)).astype("M8[us]").astype("M8[ns]"), np.zeros(len(numbers))
            )
    return Times(numbers)


def ids_of(column: pd.Series, place: Callable[[int], str]) -> np.ndarray:
    """A file's ids are text, so that 007 is not 7. A blank is the empty text."""
    if column.dtype.kind in "iuf" or column.dtype == object:
        values = column.to_numpy(object, na_value="")
    else:
        cells, spread = distinct_text(column)
        if (
            rounded := matches(column, lambda cells: cells.str.fullmatch(r"\d[.,]\d+E\+\d+", case=False))
        ).any():
            row = int(rounded.argmax())
            raise DataError(
                f'id "{column.iloc[row]}" ({place(row)}) has lost digits, as when a spreadsheet takes an id for a '
                "number; export that column as text"
            )
        # pandas writes 101.0 for 101 once any id is blank.
        values = cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True).to_numpy(object)[spread]
    return np.where(are_blank(column), "", values)


def joined_time(day: pd.Series, clock: pd.Series) -> pd.Series:
    """A column of dates and one of hours or times of day, as one."""
    days, times = (cells.to_numpy(object)[spread] for cells, spread in map(distinct_text, (day, clock)))
    days = pd.Series(days).str.removesuffix(" 00:00:00")
    times = pd.Series(times).str.replace(r"^(\d\d?)(\.0)?$", r"\1:00", regex=True)
    return (
        (days + " " + times)
        .where(times != "", days.where(~days.str.contains(r"\d"), ""))
        .rename(f"{day.name} and {clock.name}")
    )


def other_time(pool: Columns) -> str | None:
    """A warning, if a column that was not named holds the day or the hour that the named one lacks."""
    named = pool.stamps["time"]
    for column in pool.free:
        if re.fullmatch(r"date|day|hour( of day)?|time( of day)?", phrase(column.name)):
            pairs = (
                pd.DataFrame({"named": named.to_numpy(), "other": column.to_numpy()})
                .astype("str")
                .drop_duplicates()
            )
            is_finer = (
                pairs["named"].duplicated().any()
                or phrase(named.name) == "hour"
                or phrase(column.name).startswith("hour")
            )
            if is_finer:
                return (
                    f'column "{column.name}" also says when a row was played, so "{named.name}" alone may match other '
                    'counts than are meant; name both, as in time=["date", "hour"] (--time twice)'
                )
    return None


def likely_columns(pool: Columns, are_events: bool) -> dict[str, pd.Series]:
    """For each of the three roles, an unused column that looks right for it."""
    times = [column for column in pool.free if len(column) and is_time(column)]
    # A date of export is the same in every row, and one of conversion is often blank.
    dated = sorted(filter(has_dates, times), key=_uselessness)
    found = {
        "time": dated or [column for column in times if not is_number(str(column.iloc[0]).strip())],
        "id": [column for column in pool.free if are_events and is_id(column.name)],
        "probability": [column for column in pool.free if re.fullmatch(_PROBABILITY, phrase(column.name))],
    }
    return {role: columns[0] for role, columns in found.items() if columns}


def _uselessness(column: pd.Series) -> tuple[bool, bool]:
    some = column.iloc[:: max(len(column) // 1000, 1)]
    return some.nunique() < 2, bool(are_blank(some).any())


def _dates_in(column: pd.Series, dayfirst: bool | None = None) -> Times | None:
    with contextlib.suppress(DataError, TypeError):
        times = times_of(column, str, dayfirst, None)
        return times if times.are_dates and times.known.any() else None
    return None


def has_dates(column: pd.Series) -> bool:
    """Even if their day and month could be swapped."""
    return any(_dates_in(column.head(50), dayfirst) for dayfirst in (True, False))


def noted_times(column: pd.Series, dayfirst: bool | None) -> np.ndarray | None:
    """The local times in a column that was not named, if they are dates. Of two readings it takes the shorter."""
    is_slow = column.dtype.kind == "O" and column.dtype.name != "category" and len(column) > _MOST_NOTED
    if is_slow:
        if not re.match(r"\d{4}-\d\d-\d\d[T ]\d\d", str(column.iloc[0])):
            return None
        column = (
            column.astype("str").str.slice(0, 13).astype("category").cat.rename_categories("{}:00".format)
        )
    if times := _dates_in(column, dayfirst):
        return times.local
    readings = [times.local for times in (_dates_in(column, order) for order in (True, False)) if times]
    return min(readings, key=lambda local: np.nanmax(local) - np.nanmin(local), default=None)

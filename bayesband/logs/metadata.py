"""A log's columns of times, ids and probabilities. One clear column of dates is used without being named."""

import contextlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.core.dates import compact_dates, read_times
from bayesband.core.labels import stratum_text
from bayesband.core.times import DAY, Times
from bayesband.errors import DataError
from bayesband.logs.cells import labels_as_written
from bayesband.logs.columns import Columns, is_id, is_time, phrase
from bayesband.logs.numbers import MISSING, distinct_text, is_number, matches, to_numbers

_PROBABILITY = r"((action|choice|assignment|selection) )?(probability|prob|propensity( score)?|pscore)"
_OF_DATES = r".*\b(day|date|datetime|time|timestamp|ts|at|week|month|when)\b.*"
_SERIALS = 36526, 54789  # A spreadsheet's day numbers for the years 2000 to 2049.
_SERIAL_ZERO = np.datetime64("1899-12-30", "ns")
_EPOCH_SECONDS = 946_684_800, 2_524_608_000  # The same years.
_PLAIN_DATE = (
    r"((event|visit|session|exposure|assignment|report) )?(day|date|datetime|time|timestamp|ts|week|month)"
)
_MOST_BLANKS = 0.2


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


def finer_time(named: pd.Series, pool: Columns) -> pd.Series | None:
    """A column that holds the day or the hour that the `named` one lacks."""
    for column in pool.free:
        if column is not named and re.fullmatch(
            r"date|day|hour( of day)?|time( of day)?", phrase(column.name)
        ):
            pairs = pd.DataFrame({"named": named.to_numpy(), "other": column.to_numpy()}).astype("str")
            if (
                pairs.drop_duplicates()["named"].duplicated().any()
                or phrase(named.name) == "hour"
                or phrase(column.name).startswith("hour")
            ):
                return column
    return None


def likely_columns(pool: Columns, are_events: bool) -> dict[str, pd.Series]:
    """For each of the three roles, an unused column that looks right for it."""
    times = [column for column in pool.free if len(column) and is_time(column)]
    found = {
        "time": list(filter(has_dates, times))
        or [each for each in times if not is_number(str(each.iloc[0]).strip())],
        "id": [column for column in pool.free if are_events and is_id(column.name)],
        "probability": [column for column in pool.free if re.fullmatch(_PROBABILITY, phrase(column.name))],
    }
    return {role: columns[0] for role, columns in found.items() if columns}


def dates_in(column: pd.Series, dayfirst: bool | None = None) -> Times | None:
    with contextlib.suppress(DataError, TypeError):
        times = times_of(column, str, dayfirst, None)
        return times if times.are_dates and times.known.any() else None
    return None


def has_dates(column: pd.Series) -> bool:
    """Even if their day and month could be swapped."""
    return any(dates_in(column.head(50), dayfirst) for dayfirst in (True, False))


def may_be_the_time(column: pd.Series, arms: pd.Categorical) -> bool:
    """A date of conversion is mostly blank. One of export, or of an arm's launch, is the same in all an arm's rows."""
    if not (len(column) and has_dates(column)):
        return False
    step = max(len(column) // 5000, 1)
    some = column.iloc[::step]
    varies = (some.groupby(arms.codes[::step]).nunique() > 1).any()
    is_plain = re.fullmatch(_PLAIN_DATE, phrase(column.name))
    return bool((varies or is_plain) and are_blank(some).mean() <= _MOST_BLANKS)


def days_of(times: Times) -> np.ndarray:
    codes, days = pd.factorize(times.local.astype("M8[D]").view(np.int64))
    return days.view("M8[D]").astype(str).astype(object)[codes]


def strata_of(columns: list[pd.Series]) -> pd.Series:
    """The labels in one column or several, as text."""
    texts = []
    for column in columns:
        codes, labels = labels_as_written(column)
        texts.append(pd.Series(np.array([*map(stratum_text, labels), ""], object)[codes], column.index))
    joined = texts[0].str.cat(texts[1:], sep=", ") if texts[1:] else texts[0]
    return joined.astype("category").rename(" and ".join(str(column.name) for column in columns))

"""Times as people, spreadsheets and programs write them. What could be read in two ways is refused.

`pd.to_datetime` does the reading. This file adds the test of day order, and the spellings that pandas lacks.
"""

import datetime
import functools
import re
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesband.core.times import Moment, Times
from bayesband.errors import DataError

_YEARS = range(1700, 2262)  # What datetime64[ns] holds.
_ISO = r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?"
# An offset after a time with no seconds could be the end of a span.
_ONE_ISO = re.compile(_ISO + r"(?:(?:(?<=:\d\d:\d\d)|(?<=\d{3}))(?:Z|[-+](?:0\d|1[0-3]):[0-5]\d))?")
_PARTS = (
    r"(?is)^(?P<day>.*?)"
    r"(?:(?:T|,?\s+(?:at |- )?)(?P<clock>\d\d?(?=:|\s?[ap]\.?m)(?::[\d:.,]*\d)?(?:\s?[ap]\.?m\.?)?)"
    r"\s?(?P<zone>[a-z]+(?:/[a-z_]+)*)?\s?(?P<offset>[-+]\d\d?:?(?:\d\d)?)?"
    r"(?: \(.*\)|\[.*\]| [a-z]{2,5})?(?P<year> \d{4})?)?$"
)
_RESPELLINGS = {  # Into forms that `_PARTS` reads.
    r"\s+": " ",
    "−": "-",
    r"^(\d{8}T\d\d)(\d\d)(\d\d)": r"\1:\2:\3",
    r"^(\d{4}-\d\d-\d\d[T ]\d\d)$": r"\1:00",
    r"(/\d{4}):(\d\d:)": r"\1 \2",
    r"(?i)Etc/GMT\+": "-",  # These names have the opposite sign.
    r"(?i)Etc/GMT-": "+",
    r"(?i)Etc/": "",
}
_OF_DAYS = {
    r"(?i)[ ,]*\(?\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b\)?[., ]*": "",
    r"^(\d{1,4}) ?[-/. _年] ?(\d\d?) ?[-/. _月] ?(\d{1,4})[.日]?$": r"\1/\2/\3",
    r"^(\d{4})-?W(\d\d)-?(\d)$": r"\1-W\2-\3",
    r"^(\d{4})-?W(\d\d)$": r"\1-W\2-1",
}
_CLOSED_DAY = r"\d{4}/\d+/\d+|\d{4}-\d\d|\d{8}|(?=.*[A-Za-z]{3})(?=.*(?:\d{4}|\d\D+\d))[^:]*"
_OPEN_DAY = r"(\d\d?)/(\d\d?)/(\d+)"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_OFFSETS = {"Z": "+0", "UTC": "+0", "GMT": "+0", "WET": "+0", "WEST": "+1", "CET": "+1", "CEST": "+2"}
_OFFSETS |= {"EET": "+2", "EEST": "+3", "JST": "+9", "AEST": "+10", "AEDT": "+11"}
_OFFSETS |= {"EDT": "-4", "EST": "-5", "MDT": "-6", "MST": "-7", "PDT": "-7", "PST": "-8"}
_EPOCH = np.datetime64("1970-01-01", "ns")
_AS_ISO = "write dates as 2026-03-31"


class _Cells(NamedTuple):
    """Distinct texts, and a function that says where the one at a position stands."""

    texts: pd.Series
    where: Callable[[int], str]

    def name(self, position: int) -> str:
        return f'"{self.texts.iloc[position]}"{self.where(position)}'

    def refuse(self, is_bad: Any, problem: str) -> None:
        if is_bad.any():
            raise DataError(f"time {self.name(int(is_bad.argmax()))} {problem}")


def read_times(given: Any, where: Callable[[int], str], dayfirst: bool | None = None) -> Times:
    """A sequence of dates, of their texts, or of numbers. `where` gives a row's place, after a space."""
    if isinstance(given, list) and len(given) == 1 and (one := Times.of([read_moment(given[0])])):
        return one
    cells = pd.Series(given)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.DatetimeTZDtype | np.dtypes.DateTime64DType):
        return _of_timestamps(cells, where)
    if cells.dtype == object:  # One instant in two zones is one value to pandas, but two texts.
        cells = cells.map(lambda cell: str(cell) if isinstance(cell, datetime.date) else cell)
        cells = cells.mask(cells == "NaT")
    codes, distinct = pd.factorize(cells)
    if cells.dtype.kind in "iuf" or (cells.dtype.kind == "O" and all(map(_is_number, distinct))):
        times = Times(np.append(np.asarray(distinct, float), np.nan))
        if np.isinf(times.values).any():
            raise DataError(f"a time is infinite{where(int(np.isinf(times.values[codes]).argmax()))}")
        return (compact_dates(times.values) or times).take(codes)
    texts = pd.Series(distinct.astype("str"), dtype="str").str.strip()
    found = _of_texts(_Cells(texts, lambda position: where(int((codes == position).argmax()))), dayfirst)
    offsets = None if found.offsets is None else np.append(found.offsets, np.nan)
    return Times(np.append(found.values, np.datetime64("NaT", "ns")), offsets).take(codes)


def compact_dates(numbers: np.ndarray) -> Times | None:
    """The dates, if every number that is known spells one in this century, as 20260331 and 2026033114 do."""
    known = ~np.isnan(numbers)
    for digits, form in _COMPACT.items() if known.any() and not (numbers[known] % 1).any() else ():
        years = numbers[known] / 10 ** (digits - 4)
        if years.min() >= 2000 and years.max() < 2050:
            texts = pd.Series(numbers).astype("Int64").astype("str")
            dates = pd.to_datetime(texts, format=form, errors="coerce").to_numpy("M8[ns]")
            return None if np.isnat(dates[known]).any() else Times(dates)
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def read_moment(value: Any) -> Moment | None:
    """One time in a usual form, without the cost of a table. None for any other, which `read_times` may still read."""
    if isinstance(value, np.datetime64) or (isinstance(value, str) and _ONE_ISO.fullmatch(value)):
        try:
            value = pd.Timestamp(value)
        except ValueError:
            return None
    if isinstance(value, datetime.date) and value.year in _YEARS:
        stamp = pd.Timestamp(value)
        return Moment(stamp.value, None if stamp.tzinfo is None else stamp.utcoffset().total_seconds())
    if _is_number(value) and abs(value) < 1e300:
        number = float(value)
        return (
            _compact_date(number)
            if number.is_integer() and number > 2e7 and f"{number:f}"[:2] == "20"
            else Moment(number)
        )
    return None


@functools.lru_cache(maxsize=16)
def _compact_date(number: float) -> Moment:
    return Moment.latest_of(compact_dates(np.array([number]))) or Moment(number)


def _of_timestamps(cells: pd.Series, where: Callable[[int], str]) -> Times:
    local = cells.dt.tz_localize(None)
    if (far := (local < pd.Timestamp(_YEARS.start, 1, 1)) | (local >= pd.Timestamp(_YEARS.stop, 1, 1))).any():
        row = int(far.argmax())
        raise DataError(
            f"time {cells.iloc[row]}{where(row)} is not between the years {_YEARS[0]} and {_YEARS[-1]}"
        )
    if cells.dt.tz is None:
        return Times(local.to_numpy("M8[ns]"))
    utc = cells.dt.tz_convert(None)
    return Times(utc.to_numpy("M8[ns]"), (local - utc).dt.total_seconds().to_numpy())


def _of_texts(cells: _Cells, dayfirst: bool | None) -> Times:
    texts = cells.texts
    for zone in ("", "(?:Z|[+]00:00| UTC)"):
        if texts.head(1).str.fullmatch(_ISO + zone).all() and texts.str.fullmatch(_ISO + zone).all():
            stamps = pd.to_datetime(
                texts.str.removesuffix(" UTC"), format="ISO8601", errors="coerce", utc=bool(zone)
            )
            if stamps.notna().all():
                return _of_timestamps(stamps, cells.where)

    parts = _respelled(texts, _RESPELLINGS).str.extract(_PARTS).fillna("").astype(object)
    codes, days = pd.factorize(parts["day"] + parts["year"])
    firsts = np.unique(codes, return_index=True)[1]
    of_days = _Cells(texts.iloc[firsts], lambda position: cells.where(firsts[position]))
    clocks = _respelled(
        "1970-01-01 " + parts["clock"], {",": ".", r"\.?([mM])\.?$": r"\1", "01 24:": "02 00:"}
    )
    since_midnight = _parsed(clocks) - _EPOCH
    cells.refuse(np.isnat(since_midnight), "is not a time of day")
    local = _days(pd.Series(days), of_days, dayfirst)[codes] + since_midnight
    offsets = _offsets(parts, cells)
    return Times(local) if offsets is None else Times(local - np.nan_to_num(offsets).astype("m8[s]"), offsets)


def _respelled(texts: pd.Series, spellings: dict[str, str]) -> pd.Series:
    for pattern, replacement in spellings.items():
        texts = texts.astype(object).str.replace(pattern, replacement, regex=True)
    return texts


def _parsed(texts: pd.Series, form: str = "mixed", yearfirst: bool = False) -> np.ndarray:
    """In UTC, with NaT for a text that is no time."""
    codes, distinct = pd.factorize(texts, use_na_sentinel=False)
    found = pd.to_datetime(distinct, format=form, errors="coerce", utc=True, yearfirst=yearfirst)
    return found.where(found.year.isin(_YEARS)).tz_convert(None).to_numpy("M8[ns]")[codes]


def _offsets(parts: pd.DataFrame, cells: _Cells) -> np.ndarray | None:
    """A name such as CST stands for several zones. If all the times share one, they are read as its local times."""
    names = parts["zone"].str.upper()
    offsets = parts["offset"].where(parts["offset"] != "", names.map(lambda name: _OFFSETS.get(name, "")))
    has_offset = (offsets != "").to_numpy()
    zones = np.where(has_offset, "UTC", names)
    filled = np.flatnonzero(parts["day"] != "")
    if len(others := filled[zones[filled] != zones[filled[:1]]]):
        pair = f"times {cells.name(filled[0])} and {cells.name(others[0])}"
        if "" in (zones[filled[0]], zones[others[0]]):
            raise DataError(
                f"{pair} mix a time zone with a naive time, which has none; give all a zone, or none"
            )
        raise DataError(f"{pair} name different time zones; write each as an offset, such as +01:00")
    if not has_offset.any():
        return None
    hours = (_EPOCH - _parsed(("1970-01-01 00:00 " + offsets).where(has_offset))) / np.timedelta64(1, "h")
    cells.refuse(has_offset & ~(np.abs(hours) <= 14), "has an offset from UTC that no time zone has")
    spans = cells.texts.str.extract(r" (\d\d?):\d\d(?:-| - )(\d\d?):\d\d$").astype(float)
    is_a_span = (spans[1] - spans[0]).isin([0, 1]).all()
    cells.refuse(
        is_a_span, "could be a span of time, or a time with its zone; give just the start, with its seconds"
    )
    return np.rint(3600 * hours)


def _days(written: pd.Series, cells: _Cells, dayfirst: bool | None) -> np.ndarray:
    """A month alone stands for its first day."""
    texts = _respelled(written, _OF_DAYS)
    is_filled = (written != "").to_numpy()
    cells.refuse(
        is_filled & (texts == ""),
        "is a weekday, which does not say when; give dates, or make the weekday a context",
    )
    days = np.fmax(_parsed(texts.where(texts.str.fullmatch(_CLOSED_DAY))), _parsed(texts, "%G-W%V-%u"))
    is_open = texts.str.fullmatch(_OPEN_DAY).to_numpy(bool)
    if is_open.any():
        days = np.where(is_open, _in_one_order(texts.where(is_open), cells, dayfirst), days)
    is_a_day = days == days.astype("M8[D]")
    cells.refuse(is_filled & ~is_a_day, f"is not a date with a day, a month and a year; {_AS_ISO}")
    if dayfirst is None and is_filled.any() and not texts.str.contains(r"\d{4}").any():
        # 26-03-01 and 26-03-02 are more likely two days than two years.
        year_first = _parsed(texts[is_filled], yearfirst=True)
        cells.refuse(
            is_filled & (np.ptp(year_first) < np.ptp(days[is_filled])),
            f"could have its year first or last; {_AS_ISO}, with four digits for the year",
        )
    return days


def _in_one_order(texts: pd.Series, cells: _Cells, dayfirst: bool | None) -> np.ndarray:
    """Dates of three numbers, such as 03/04/2026. One order of day and month must fit them all."""
    day_first, month_first = (
        np.fmax(_parsed(texts, f"{order}/%Y"), _parsed(texts, f"{order}/%y")) for order in ("%d/%m", "%m/%d")
    )
    not_day_first, not_month_first = (np.isnat(each) & texts.notna() for each in (day_first, month_first))
    if dayfirst is not None:
        order = "day" if dayfirst else "month"
        cells.refuse(not_day_first if dayfirst else not_month_first, f"is not a date with the {order} first")
        return day_first if dayfirst else month_first
    cells.refuse(not_day_first & not_month_first, f"is not a date; {_AS_ISO}")
    if not_day_first.any() and not_month_first.any():
        days, months = (cells.name(int(each.argmax())) for each in (not_month_first, not_day_first))
        raise DataError(f"time {days} has the day first, but {months} has the month first; {_AS_ISO}")
    if not_day_first.any():
        return month_first
    # No convention puts the month first with points.
    has_points = cells.texts[texts.notna().to_numpy()].str.contains(r"\d\. ?\d\d?\. ?\d").all()
    differs = (day_first != month_first) & texts.notna()
    if not (has_points or not_month_first.any()):
        one, other = (pd.Timestamp(each[differs.argmax()]) for each in (day_first, month_first))
        spelled = " or ".join(f"{day.day} {day.month_name()} {day.year}" for day in (one, other))
        cells.refuse(differs, f"could be {spelled}, as the day and the month could be swapped; {_AS_ISO}")
    return day_first

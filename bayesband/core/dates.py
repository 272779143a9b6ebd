"""Times as people, spreadsheets and programs write them. What could be read in two ways is refused."""

import contextlib
import datetime
import functools
import re
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import dateutil.parser
import numpy as np
import pandas as pd

from bayesband.core.times import Moment, Times
from bayesband.errors import DataError

_YEARS = range(1700, 2262)  # What datetime64[ns] holds.
_ISO = r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?"
# An offset after a time with no seconds could be the end of a span.
_ONE_ISO = re.compile(_ISO + r"(?:(?:(?<=:\d\d:\d\d)|(?<=\d{3}))(?:Z|[-+](?:0\d|1[0-3]):[0-5]\d))?")
_PARTS = re.compile(
    r"^(?P<day>.*?)"
    r"(?:(?:T|,?\s+(?:at |- )?)(?P<hour>\d\d?)(?=:|\s?[ap]\.?m)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?"
    r"\s?(?P<zone>[a-z]+(?:/[a-z_]+)*)?\s?(?:(?P<sign>[-+−])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: \(.*\)|\[.*\]| [a-z]{2,5})?(?P<year> \d{4})?)?$",
    re.IGNORECASE | re.DOTALL,
)
_RESPELLINGS = {  # Into forms that `_PARTS` reads.
    r"\s+": " ",
    r"^(\d{8}T\d\d)(\d\d)(\d\d)": r"\1:\2:\3",
    r"^(\d{4}-\d\d-\d\d[T ]\d\d)$": r"\1:00",
    r"(/\d{4}):(\d\d:)": r"\1 \2",
}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SHORT_YEAR = r"(\d\d)[-/. ]([a-z]{3,9})[-/. ](\d\d)"
_WEEKDAY = r"\(?\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b\)?[.,]?"
_THREE_NUMBERS = r"(\d{1,4})\s?([-/. _年])\s?(\d\d?)\s?[-/. _月]\s?(\d{1,4})[.日]?"
_HOURS_EAST = {
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "JST": 9,
}
_HOURS_EAST |= {"EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AEST": 10, "AEDT": 11}
_AS_ISO = "write dates as 2026-03-31"
_YEAR_IN_DOUBT = f"could have its year first or last; {_AS_ISO}, with four digits for the year"


class _Cells(NamedTuple):
    """Distinct texts, and a function that says where the one at a position stands."""

    texts: pd.Series
    where: Callable[[int], str]

    def name(self, position: int) -> str:
        return f'"{self.texts.iloc[position]}"{self.where(position)}'

    def refuse(self, position: int, problem: str) -> NoReturn:
        raise DataError(f"time {self.name(position)} {problem}")


def read_times(given: Any, where: Callable[[int], str], dayfirst: bool | None = None) -> Times:
    """A sequence of dates, of their texts, or of numbers. `where` gives a row's place, after a space."""
    if isinstance(given, list) and len(given) == 1 and (one := Times.of([read_moment(given[0])])):
        return one
    cells = pd.Series(given)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.DatetimeTZDtype | np.dtypes.DateTime64DType):
        return _of_timestamps(cells, where)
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

    texts = texts.astype(object)
    for pattern, replacement in _RESPELLINGS.items():
        texts = texts.str.replace(pattern, replacement, regex=True)
    parts = texts.str.extract(_PARTS).fillna("")
    codes, days = pd.factorize(parts["day"] + parts["year"])
    firsts = np.unique(codes, return_index=True)[1]
    of_days = _Cells(cells.texts.iloc[firsts], lambda position: cells.where(firsts[position]))
    local = _days(list(days), of_days, dayfirst)[codes] + _clock(parts, cells)
    offsets = _offsets(parts, cells)
    return Times(local) if offsets is None else Times(local - np.nan_to_num(offsets).astype("m8[s]"), offsets)


def _numbers(parts: pd.DataFrame, *names: str) -> list[np.ndarray]:
    return [("0" + parts[name].str.replace(",", ".")).to_numpy().astype(float) for name in names]


def _clock(parts: pd.DataFrame, cells: _Cells) -> np.ndarray:
    """The time since midnight."""
    hour, minute, second = _numbers(parts, "hour", "minute", "second")
    half = parts["half"].str.lower().to_numpy()
    if (bad := (hour > np.where(half == "", 24, 12)) | (minute > 59) | (second >= 61)).any():
        cells.refuse(int(bad.argmax()), "is not a time of day")
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    return np.rint((3600 * hour + 60 * minute + second) * 1e9).astype("m8[ns]")


def _offsets(parts: pd.DataFrame, cells: _Cells) -> np.ndarray | None:
    """A name such as CST stands for several zones. If all the times share one, they are read as its local times."""
    names = parts["zone"].str.upper()
    has_offset = ((parts["sign"] != "") | names.isin(_HOURS_EAST)).to_numpy()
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
    hours, minutes = _numbers(parts, "hours", "minutes")
    if (bad := (hours > 14) | (minutes > 59)).any():
        cells.refuse(int(bad.argmax()), "has an offset from UTC that no time zone has")
    is_bare = cells.texts.str.contains(r" \d\d?:\d\d(?:-| - )\d\d?:\d\d$")
    if (is_bare & np.isin(hours - _numbers(parts, "hour")[0], (0, 1))).all():
        cells.refuse(
            0, "could be a span of time, or a time with its zone; give just the start, with its seconds"
        )
    written = np.where(parts["sign"] == "+", 1, -1) * (3600 * hours + 60 * minutes)
    return np.where(parts["sign"] != "", written, 3600 * names.map(_HOURS_EAST).astype(float))


def _days(texts: list[str], cells: _Cells, dayfirst: bool | None) -> np.ndarray:
    days = np.full(len(texts), np.datetime64("NaT", "ns"))
    in_doubt = {}
    for position, written in enumerate(texts):
        text = re.sub(_WEEKDAY, "", written, flags=re.IGNORECASE).strip(" ,")
        numbers = re.fullmatch(_THREE_NUMBERS, text)
        if numbers and len(numbers[1]) < 3:
            in_doubt[position] = numbers
        elif written and not text:
            cells.refuse(
                position, "is a weekday, which does not say when; give dates, or make the weekday a context"
            )
        elif written:
            day = _date(*map(int, numbers.group(1, 3, 4))) if numbers else _in_words(text)
            if day is None:
                cells.refuse(position, f"is not a date with a day, a month and a year; {_AS_ISO}")
            days[position] = day
    _require_the_year_last(texts, days, cells)
    if in_doubt:
        days[list(in_doubt)] = _in_one_order(in_doubt, cells, dayfirst)
    return days


def _require_the_year_last(texts: list[str], days: np.ndarray, cells: _Cells) -> None:
    """26-Mar-01 and 26-Mar-02 are more likely two days than two years."""
    found = [re.fullmatch(_SHORT_YEAR, text, re.IGNORECASE) for text in texts]
    reversed_days = [each and _in_words(f"{each[3]} {each[2]} {_full_year(each[1])}") for each in found]
    if texts and all(reversed_days) and _span(reversed_days) < _span(days.astype("M8[D]").tolist()):
        cells.refuse(0, _YEAR_IN_DOUBT)


def _date(year: int, month: int, day: int) -> datetime.date | None:
    try:
        return datetime.date(year, month, day) if year in _YEARS else None
    except ValueError:
        return None


def _in_words(text: str) -> datetime.date | None:
    """A date that names its month, or one of ISO's other forms. A month alone stands for its first day."""
    with contextlib.suppress(ValueError):
        return _date(
            *datetime.date.fromisoformat(text + "-01" * bool(re.fullmatch(r"\d{4}-\d\d", text))).timetuple()[
                :3
            ]
        )
    if not re.search("[a-z]{3}", text, re.IGNORECASE) or ":" in text:
        return None
    with contextlib.suppress(ValueError, OverflowError):
        # A part that the text lacks comes from the default, so two defaults show it.
        defaults = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1)
        first, second = (dateutil.parser.parse(text, default=each, ignoretz=True) for each in defaults)
        has_its_day = len(re.findall(r"\d+", text)) > 1 or re.search(r"\d{4}", text)
        if first == second and has_its_day and first.time() == datetime.time():
            return _date(first.year, first.month, first.day)
    return None


def _full_year(digits: str) -> int:
    return datetime.datetime.strptime(digits, "%y").year if len(digits) == 2 else int(digits)


def _in_one_order(numbers: dict[int, re.Match], cells: _Cells, dayfirst: bool | None) -> list:
    """Dates of three numbers, such as 03/04/2026. One order of day, month and year must fit them all."""
    positions = list(numbers)
    triples = [each.group(1, 3, 4) for each in numbers.values()]
    day_first = [_date(_full_year(c), int(b), int(a)) for a, b, c in triples]
    month_first = [_date(_full_year(c), int(a), int(b)) for a, b, c in triples]
    if dayfirst is not None:
        chosen = day_first if dayfirst else month_first
        if None in chosen:
            cells.refuse(
                positions[chosen.index(None)],
                f"is not a date with the {'day' if dayfirst else 'month'} first",
            )
        return chosen
    for position, one, other in zip(positions, day_first, month_first, strict=True):
        if not (one or other):
            cells.refuse(position, f"is not a date; {_AS_ISO}")
    if None in day_first and None in month_first:
        days, months = (cells.name(positions[each.index(None)]) for each in (month_first, day_first))
        raise DataError(f"time {days} has the day first, but {months} has the month first; {_AS_ISO}")

    chosen = month_first if None in day_first else day_first
    # No convention puts the month first with points.
    has_points = all(each[2] == "." for each in numbers.values())
    if None not in month_first and chosen != month_first and not has_points:
        row = next(row for row, day in enumerate(chosen) if day != month_first[row])
        cells.refuse(
            positions[row],
            f"could be {_spelled(day_first[row])} or {_spelled(month_first[row])}, as the day and the month could be "
            f"swapped; {_AS_ISO}, or for a log pass dayfirst=True or False (--dayfirst, --monthfirst)",
        )
    year_first = [_date(_full_year(a), int(b), int(c)) for a, b, c in triples]
    if None not in year_first and _span(year_first) < _span(chosen):
        cells.refuse(positions[0], _YEAR_IN_DOUBT)
    return chosen


def _spelled(day: Any) -> str:
    return f"{day.day} {day:%B %Y}"


def _span(days: list) -> datetime.timedelta:
    return max(days) - min(days)

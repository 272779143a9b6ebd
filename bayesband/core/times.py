"""When things happened: as dates, or as numbers on a scale of the user's own."""

import datetime
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesband.errors import BayesbandError, DataError

DAY = np.timedelta64(1, "D").astype("m8[ns]")
A_MONDAY = np.datetime64("1970-01-05", "ns")
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_SPELLINGS = {
    "W": "w week weeks",
    "D": "d day days",
    "h": "h hr hrs hour hours",
    "min": "min mins minute minutes",
    "s": "s sec secs second seconds",
    "ms": "ms milli millis millisecond milliseconds",
    "us": "us µs micro micros microsecond microseconds",
    "ns": "ns nano nanos nanosecond nanoseconds",
}
_UNITS = {word: pd.Timedelta(1, unit) for unit, words in _SPELLINGS.items() for word in words.split()}

Duration = float | np.timedelta64


class Times(NamedTuple):
    """`values` are floats or datetime64[ns], with NaN or NaT where a time is not known.

    Dates that have a time zone are held in UTC, and `offsets` are then their own zones' seconds east of it.
    """

    values: np.ndarray
    offsets: np.ndarray | None = None

    @classmethod
    def of(cls, moments: Sequence["Moment | None"]) -> "Times | None":
        """Of moments that are alike. None unless one is known."""
        if not (first := next(filter(None, moments), None)):
            return None
        missing = Moment(pd.NaT.value if isinstance(first.value, int) else np.nan, np.nan)
        values, offsets = zip(*(each or missing for each in moments), strict=True)
        found = np.array(values).view("M8[ns]" if isinstance(first.value, int) else float)
        return cls(found, None if first.offset is None else np.array(offsets))

    @property
    def are_dates(self) -> bool:
        return self.values.dtype.kind == "M"

    @property
    def kind(self) -> str:
        if not self.are_dates:
            return "numbers"
        return "dates with no time zone" if self.offsets is None else "dates with a time zone"

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def local(self) -> np.ndarray:
        """As the clock on the wall showed them, which decides the day."""
        if self.offsets is None:
            return self.values
        return self.values + np.nan_to_num(self.offsets).astype("m8[s]")

    def take(self, which: Any) -> "Times":
        return Times(self.values[which], None if self.offsets is None else self.offsets[which])

    def latest(self) -> "Times | None":
        (known,) = self.known.nonzero()
        return self.take(known[self.values[known].argmax(keepdims=True)]) if len(known) else None

    def as_index(self) -> pd.Index:
        """As pandas holds them. Times with several offsets are objects, since UTC would change their days."""
        if not self.are_dates:
            are_whole = (self.values % 1 == 0).all() and (np.abs(self.values) < 2**53).all()
            return pd.Index(self.values.astype(np.int64) if are_whole else self.values)
        if self.offsets is None:
            return pd.DatetimeIndex(self.values)
        utc = pd.DatetimeIndex(self.values, tz="UTC")
        zones = {
            each: datetime.timezone(datetime.timedelta(seconds=each))
            for each in set(self.offsets[self.known])
        }
        if len(zones) == 1:
            return utc.tz_convert(*zones.values())
        stamps = np.full(len(utc), pd.NaT, object)
        for offset, zone in zones.items():
            stamps[self.offsets == offset] = utc[self.offsets == offset].tz_convert(zone).astype(object)
        return pd.Index(stamps, object)

    def shown(self, row: int = 0) -> str:
        return str(self.take([row]).as_index()[0]).removesuffix(" 00:00:00")

    def require_like(self, history: "Times | None") -> None:
        if history is None or history.kind == self.kind:
            return
        advice = "give every time a zone, or none" if self.are_dates and history.are_dates else "keep to one"
        raise DataError(f"these times are {self.kind}, but the history's are {history.kind}; {advice}")


class Moment(NamedTuple):
    """One time, in a form that is cheap to make: a float, or for a date an integer of nanoseconds since 1970."""

    value: float
    offset: float | None = None

    @classmethod
    def latest_of(cls, times: Times | None) -> "Moment | None":
        if not (times := times and times.latest()):
            return None
        return cls(times.values.item(), None if times.offsets is None else times.offsets.item())

    def is_like(self, other: "Moment") -> bool:
        """Whether they are of one `Times.kind`."""
        return type(self.value) is type(other.value) and (self.offset is None) == (other.offset is None)

    @property
    def day(self) -> int | None:
        """The local day since 1970, of a date."""
        return (
            (self.value // 10**9 + int(self.offset or 0)) // 86_400 if isinstance(self.value, int) else None
        )


def read_duration(name: str, value: Any) -> Duration:
    """A positive number, or a length of time such as "7D"."""
    found: Any = None
    if isinstance(value, str | datetime.timedelta | np.timedelta64):
        found = _length_of_time(name, value)
    elif isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool):
        found = float(value)
    if found is None or not 0 < np.asarray(found).astype(float) < np.inf:
        raise BayesbandError(
            f'{name}={value!r} must be a number above 0, or a length of time such as "7D" or "12h"'
        )
    return found


def _length_of_time(name: str, value: Any) -> Duration | None:
    if isinstance(value, str) and re.fullmatch(_NUMBER, value.strip()):
        return float(value)
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] == "generic":
        return None
    try:
        length = _from_text(name, value) if isinstance(value, str) else pd.Timedelta(value)
        return None if length is None else length.as_unit("ns").to_timedelta64()
    except BayesbandError:
        raise
    except (ValueError, AttributeError, OverflowError):
        return None


def _from_text(name: str, given: str) -> pd.Timedelta | None:
    """pandas skips what it does not know, so that "1,5D" is 15 days. Here every character must have a meaning."""
    text = given.strip()
    if re.search(r"\d,\d", text):
        raise BayesbandError(
            f'{name}="{given}" has a comma in a number; write a fraction as "1.5D", and a thousand as "1000D"'
        )
    if iso := re.fullmatch(r"P([\d.YMWD]*)(?:T([\d.HMS]+))?", text):  # Only after the T is M a minute.
        text = iso[1] + (iso[2] or "").replace("M", "min")
    text = re.sub(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)$", r"\1h \2min \3s", text)
    # Beside hours or seconds, as in "1h30m", m is no month.
    text = re.sub(r"(?<=h)(\s*\d+)m\b|(\d+)m(?=\s*[\d.]+s)", r"\1\2min", text)
    text = f"1{text}" if text.isalpha() else text
    term = rf"({_NUMBER})\s*([^\W\d_]+)[\s,]*"
    if not re.fullmatch(f"(?:{term})+", text):
        return None
    total = pd.Timedelta(0)
    for number, unit in re.findall(term, text):
        # To pandas, "MS" is the start of a month.
        if unit == "MS" or re.fullmatch(r"[mqy]e?|[qy]s|(mo|month|quarter|yr|year)s?", unit.lower()):
            raise BayesbandError(
                f'{name}="{given}" has no one length; give months or years in days, as "30D", minutes as '
                '"30min", and milliseconds as "30ms"'
            )
        if unit.lower() not in _UNITS:
            return None
        total += pd.Timedelta(round(Fraction(number) * _UNITS[unit.lower()].value), "ns")
    return total


def duration_text(duration: Duration) -> str | float:
    """As `read_duration` takes it back."""
    return (
        str(pd.Timedelta(duration)).removesuffix(" 00:00:00")
        if isinstance(duration, np.timedelta64)
        else duration
    )

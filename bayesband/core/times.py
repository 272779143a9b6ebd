"""When things happened: as dates, or as numbers on a scale of the user's own."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesband.errors import BayesbandError, DataError

DAY = np.timedelta64(1, "D").astype("m8[ns]")
A_MONDAY = np.datetime64("1970-01-05", "ns")
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_UNITS = {"d": "D", "w": "W", "week": "W", "weeks": "W"}

Duration = float | np.timedelta64


class Times(NamedTuple):
    """`values` are floats or datetime64[ns], with NaN or NaT where a time is not known.

    Dates that have a time zone are held in UTC, and `offsets` are then their own zones' seconds east of it.
    """

    values: np.ndarray
    offsets: np.ndarray | None = None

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
        known = np.flatnonzero(self.known)
        return self.take([known[self.values[known].argmax()]]) if len(known) else None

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
    if isinstance(value, str):
        parts = re.fullmatch(r"\s*(\d*\.?\d*)\s*([a-z]*)\s*", value, re.IGNORECASE)
        if parts and parts[1].strip(".") and not parts[2]:
            return float(value)
        if parts and parts[2].lower() in ("m", "month", "months", "y", "year", "years"):
            raise BayesbandError(
                f'{name}="{value}" has no one length; give it in days, as "30D", or in minutes, as "30min"'
            )
        if parts and parts[2]:
            unit = parts[2].lower()
            value = f"{parts[1] or 1}{_UNITS.get(unit, unit)}"
    try:
        return pd.Timedelta(value).as_unit("ns").to_timedelta64()
    except (ValueError, AttributeError):
        return None


def duration_text(duration: Duration) -> str | float:
    """As `read_duration` takes it back."""
    return (
        str(pd.Timedelta(duration)).removesuffix(" 00:00:00")
        if isinstance(duration, np.timedelta64)
        else duration
    )

"""Labels of a context that are periods of time, so that an event's time gives its label."""

import contextlib
import datetime
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.dates import read_times
from bayesband.core.labels import Labels, listed
from bayesband.core.times import A_MONDAY, DAY, WEEKDAYS, Times
from bayesband.errors import DataError


class Periods(Labels):
    """They are also found under other spellings of the same period."""

    takes_dates = True

    @abstractmethod
    def holding(self, local: np.ndarray) -> np.ndarray:
        """The position of the period that holds each local time, or -1."""

    def at(self, times: Times, place: Callable[[int], str]) -> np.ndarray:
        """The labels of these times."""
        found = np.full(len(times.values), -1)
        if times.are_dates == self.takes_dates:
            found[times.known] = self.holding(times.local[times.known])
        if (found < 0).any():
            row = int(found.argmin())
            where = f" ({place(row)})" * (len(found) > 1)
            raise DataError(
                f"time {times.shown(row)}{where} gives no {self.noun} they are {listed(self.values)}"
            )
        return self.objects[found]

    def find(self, label: Any) -> int | None:
        found = super().find(label)
        if found is None and self.takes_dates and isinstance(label, str | datetime.date | np.datetime64):
            with contextlib.suppress(DataError):
                times = read_times([label], str)
                if times.known.all() and (position := self.holding(times.local)[0]) >= 0:
                    return int(position)
        return found


def _weekday(label: Any) -> int | None:
    text = label.strip(" .").casefold() if isinstance(label, str) else ""
    return next(
        (day for day, name in enumerate(WEEKDAYS) if len(text) > 2 and name.casefold().startswith(text)), None
    )


class Weekdays(Periods):
    def __init__(self, labels: Iterable, noun: str) -> None:
        super().__init__(labels, noun)
        self._by_day = np.full(7, -1)
        self._by_day[np.array([_weekday(label) for label in self.values])] = np.arange(len(self))

    @staticmethod
    def fit(name: str, labels: tuple) -> bool:
        days = set(map(_weekday, labels))
        return None not in days and len(days) == len(labels)

    def holding(self, local: np.ndarray) -> np.ndarray:
        return self._by_day[(local - A_MONDAY) // DAY % 7]

    def find(self, label: Any) -> int | None:
        day = _weekday(label)
        return super().find(label) if day is None or self._by_day[day] < 0 else int(self._by_day[day])


class Dates(Periods):
    """Each period starts at its label. It lasts an hour, a day, a week or a month, as the closest two labels show."""

    def __init__(self, labels: Iterable, noun: str) -> None:
        super().__init__(labels, noun)
        starts = read_times(list(self.values), str).local
        self._order = np.argsort(starts)
        self._starts = starts[self._order]
        closest = np.diff(self._starts).min() if len(starts) > 1 else DAY
        self._ends = self._starts + (closest if closest == 7 * DAY else min(closest, DAY))
        if len(starts) > 1 and (starts == starts.astype("M8[M]")).all():
            self._ends = (self._starts.astype("M8[M]") + 1).astype("M8[ns]")

    @staticmethod
    def fit(name: str, labels: tuple) -> bool:
        if all(isinstance(each, datetime.date) or re.match(r"\d{4}-\d\d-\d\d", str(each)) for each in labels):
            with contextlib.suppress(DataError):
                return pd.Index(read_times(list(labels), str).local).is_unique
        return False

    def holding(self, local: np.ndarray) -> np.ndarray:
        before = np.searchsorted(self._starts, local, side="right") - 1
        return np.where((before >= 0) & (local < self._ends[before]), self._order[before], -1)


class Numbered(Periods):
    """Only the name says that these numbers are times."""

    takes_dates = False

    @staticmethod
    def fit(name: str, labels: tuple) -> bool:
        return name == "period" and all(type(label) in (int, float) for label in labels)

    def holding(self, local: np.ndarray) -> np.ndarray:
        return pd.Index(self.values, float).get_indexer(local)


def labels_of_context(name: str, values: Iterable) -> Labels:
    labels = Labels(values, f'value of context "{name}":')
    kinds = [kind for kind in (Weekdays, Dates, Numbered) if len(labels) and kind.fit(name, labels.values)]
    return kinds[0](labels.values, labels.noun) if kinds else labels

"""Logs of counts whose rows are running totals, as dashboards export them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from bayesband.errors import DataError
from bayesband.logs.cells import groups
from bayesband.logs.columns import Columns, is_time

_LEAST_TIMES = 3
_LEAST_GROWTH = 1.5
_LEAST_RISES = 4


class Snapshots:
    """A series is an arm at a context. Its rows for one time, such as one for each device, add up to a snapshot.

    `tallies` has the trials first, and `rises` marks its columns that cannot fall. `kept` says which of the pool's rows
    they are.
    """

    def __init__(
        self,
        arms: pd.Categorical,
        contexts: dict[str, pd.Categorical | np.ndarray],
        tallies: pd.DataFrame,
        rises: np.ndarray,
        pool: Columns,
        kept: np.ndarray,
    ) -> None:
        size = len(arms)
        entries = [entry for values in contexts.values() for entry in np.asarray(values).reshape(size, -1).T]
        self._series = groups([arms.codes, *entries], size)
        times = [column[kept] for column in pool.times()]
        self._labels = [column[kept] for column in pool.left("text") if not is_time(column)]
        self._is_timed = bool(times)
        self._snapshot = groups([self._series, *times], size) if times else np.arange(size)
        self._is_crowded = groups([self._snapshot, *self._labels], size).max() < size - 1
        if self._is_crowded:
            self._snapshot = np.arange(size)
        self._first = np.unique(self._snapshot, return_index=True)[1]
        self._every_total = tallies.groupby(self._snapshot).sum()
        self._totals = self._every_total.loc[:, rises]
        self._rises = rises
        self._owners = self._series[self._first]

    @cached_property
    def _steps(self) -> np.ndarray:
        return self._totals.groupby(self._owners).diff().dropna().to_numpy()

    def _goes_one_way(self) -> bool:
        return bool((self._steps >= 0).all() or (self._steps <= 0).all())

    def refuse_running_totals(self) -> None:
        """Traffic that grows every day looks the same, so the user must say."""
        named = any("cumul" in str(name).casefold() for name in self._every_total)
        if np.bincount(self._owners).max() < (2 if named else _LEAST_TIMES) or not self._goes_one_way():
            return
        steps = self._steps
        trials = self._totals.iloc[:, 0].groupby(self._owners)
        grows = np.count_nonzero(steps[:, 0]) > len(steps) / 2 and (
            trials.max().sum() >= _LEAST_GROWTH * trials.min().sum()
            or np.count_nonzero(steps[:, 1:2]) >= _LEAST_RISES
        )
        if named or grows:
            raise DataError(
                "each arm's counts only grow from row to row, so they may be running totals. If they are, pass "
                "cumulative=True (--cumulative); if each row holds new pulls, cumulative=False (--no-cumulative)"
            )

    def latest(self, place: Callable[[int], str]) -> np.ndarray:
        """A mask of the rows in each series' largest snapshot."""
        self._refuse_hidden_parts()
        ordered = self._totals.iloc[np.lexsort(self._totals.to_numpy().T[::-1])]
        by_series = ordered.groupby(self._owners[ordered.index])
        if (falls := (by_series.diff() < 0).any(axis=1)).any():
            raise DataError(
                f"these are not running totals: {place(int(self._first[falls.idxmax()]))} has more trials than "
                "another row of its arm, but fewer successes"
            )
        last = by_series.tail(1).index.to_numpy()
        parts = pd.Series(np.bincount(self._snapshot))
        if (short := (parts < parts.groupby(self._owners).transform("max")).to_numpy()[last]).any():
            raise DataError(
                f"the totals at the time of {place(int(self._first[last[short][0]]))} have fewer rows for that "
                "arm than at an earlier time; give every part's total at the last time"
            )
        return np.isin(self._snapshot, last)

    def growth(
        self, times: np.ndarray, place: Callable[[int], str], are_successes: bool
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """A mask of each snapshot's first row, and for those rows what its series has gained since the time before."""
        self.latest(place)
        by_time = self._every_total.iloc[np.argsort(times[self._first], kind="stable")]
        gains = (by_time - by_time.groupby(self._owners[by_time.index]).shift(fill_value=0)).sort_index()
        loses_failures = are_successes & (gains.iloc[:, 1] > gains.iloc[:, 0])
        if (bad := (gains.loc[:, self._rises] < 0).any(axis=1) | loses_failures).any():
            raise DataError(
                f"the running totals on {place(int(self._first[bad.idxmax()]))} have fewer successes or failures "
                "than at the time before, as when conversions arrive late, so they cannot be split by time; leave "
                "time= out"
            )
        return np.isin(np.arange(len(times)), self._first), gains

    def _refuse_hidden_parts(self) -> None:
        """Without one row or one set of labelled rows for each time, several totals may pass for one."""
        if self._is_crowded:
            raise DataError(
                "an arm has several rows for one time, and no column of labels tells them apart; keep one "
                "running total for each arm and time"
            )
        if self._is_timed:
            return
        for column in self._labels:
            if column.groupby(self._series).nunique().max() > 1:
                raise DataError(
                    f'column "{column.name}" varies within an arm. If each of its values has its own running '
                    'totals, add a column named "date"; if it gives the time, rename it so'
                )
        if not self._goes_one_way():
            raise DataError(
                "these are not running totals: an arm's counts both rise and fall from row to row"
            )

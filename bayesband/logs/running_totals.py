"""Counts that run on from one time to the next: running totals, and conversions that arrive after their day."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.finding import Finding
from bayesband.core.rows import earlier_equals
from bayesband.errors import DataError
from bayesband.history.revisions import LARGEST_FALL, added_up, moved_back
from bayesband.logs.guesses import keys
from bayesband.logs.guesses.rows import AS_EVENTS, as_trials
from bayesband.logs.log import Log
from bayesband.logs.names import is_named, mentions
from bayesband.logs.questions import Question, if_
from bayesband.logs.values.labels import groups
from bayesband.logs.values.times import times_if_any
from bayesband.model.problem import Problem

READINGS = if_("the rows are running totals", cumulative=True), if_("each holds new pulls", cumulative=False)
_STEADY = 0.02  # By how much an arm's share of the running totals may move.


def _clocks(log: Log) -> list[str]:
    """The keys that say when. With no others, labels such as "week 2" may."""
    found = [name for name in keys.spare_times(log) if name in log.schema["keys"]]
    labels = [name for name in log.schema["keys"] if not (found or log.times or is_named("segment", name))]
    are_times = {name: all(is_named("a time", each) for each in set(log.table[name])) for name in labels}
    return found or list(filter(are_times.get, labels))


def _order(log: Log) -> tuple[Any, bool]:
    """Each row's rank in time, if a column gives one; and whether it is sure which end is the earlier."""
    clocks = {name: times_if_any(log.table[name], None, True) for name in _clocks(log)}
    parsed = sorted(filter(None, [log.times, *clocks.values()]), key=lambda times: not times.are_dates)
    columns = [times.values for times in parsed]
    columns += [log.as_written(name).codes for name in clocks if not clocks[name]]
    return groups(columns, sort=True) if columns else None, bool(parsed)


def _series(log: Log) -> np.ndarray:
    """A running total is for an arm, a context and a stratum. It runs on from one period to the next."""
    return log.cells(ignored=log.needs.periods if log.times else ())


def with_late_conversions(log: Log) -> np.ndarray:
    """The log's tallies. A dated row with more conversions than trials is added to its arm's row before."""
    tallies = log.tallies

    def are_late(rows: np.ndarray) -> np.ndarray:
        trials, (totals, _, conversions) = rows[:, :1], np.hsplit(rows[:, 1:], 3)
        is_over = (totals if log.needs.is_trial else conversions) > trials
        return (is_over | ((trials == 0) & (totals != 0))).any(axis=1)

    if not (is_late := are_late(tallies)).any():
        return tallies
    order, is_sure = _order(log)
    # They come on days with few visitors.
    if is_sure and not log.options.cumulative and 2 * log.pulls[is_late].max() < log.pulls.max():
        series = _series(log)
        rows = np.lexsort([order, series])
        tallies[rows] = _corrected(log, rows, tallies[rows], series[rows], are_late)
    if log.needs.is_trial and are_late(tallies).any():
        row = int(is_late.argmax())
        outcome, trials = log.schema.outcomes + log.schema["trials"]
        cause = f'{log.table.place(row)} (arm "{log.arms[row]}") has more successes than trials: '
        cause += f'{log.tallies[row, 1]:.0f} "{outcome}" of {log.pulls[row]:.0f} "{trials}"'
        raise Question(cause, if_("the columns are swapped", outcome=trials, trials=outcome), AS_EVENTS)
    return tallies


def _corrected(log: Log, rows: Any, tallies: np.ndarray, series: Any, are_late: Callable) -> np.ndarray:
    """As `moved_back`, for these rows of the log. It can move only those late conversions that show."""
    found = moved_back(tallies, series, are_late)
    if (count := int(are_late(tallies).sum())) and (times := log.times):
        log.schema.notes.append(f"Rows with late conversions or falls ({count:,}) went to the time before.")
        arms = log.arms.codes[rows]
        moved, totals = (np.bincount(arms, np.abs(each[:, 1])) for each in (found - tallies, found))
        trials = np.nancumsum(pd.crosstab(times.values[rows], arms, found[:, 0], aggfunc="sum"), axis=0)
        steady = np.outer(trials.sum(axis=1), trials[-1] / trials[-1].sum())
        if (moved > np.sqrt(totals)).any() and np.abs(trials - steady).max() > _STEADY * trials[-1].sum():
            cause = "conversions arrive late, and the arms' shares of the traffic changed, so no day is a fair test"
            advice = "Export each day's own visitors and conversions, or pass time=False (--no-time)"
            log.schema.findings.append(Finding("time", "moving split", f"{cause}. {advice}"))
    return found


class Snapshots:
    """A series' rows for one time, such as one for each device, add up to a snapshot. With no time, rows take turns.

    The snapshots are sorted by series and then by time. A step is from one to the next, in the sums that cannot fall.
    """

    def __init__(self, problem: Problem, log: Log, events: Events) -> None:
        self._problem = problem
        self._log = log
        self._labels = [name for name in log.schema["keys"] if name not in _clocks(log)]
        series = _series(log) if events.strata is None else groups([_series(log), events.strata])
        parts = groups([series, *(log.as_written(name).codes for name in self._labels)])
        order, is_sure = _order(log)
        order = earlier_equals(parts) if order is None else order
        self._is_crowded = earlier_equals(groups([parts, order])).any()
        numbers = groups([series, order])
        totals = added_up(events, numbers)
        can_fall = (problem.outcomes.limits.low < 0).any(axis=0) | bool(log.needs.logged)
        rises = np.r_[True, ~can_fall, np.ones(2 * len(can_fall), bool)] & ~np.isnan(totals.tallies()[0])
        for direction in (1, -1):
            rows = np.lexsort([direction * order[totals.rounds], series[totals.rounds]])
            self._totals, self._parts = totals.take(rows), np.bincount(numbers)[rows]
            self._series = series[self._totals.rounds]
            self._later = np.flatnonzero(np.diff(self._series) == 0) + 1
            self._before = self._totals.tallies()[self._later - 1][:, rises]
            self._steps = self._totals.tallies()[self._later][:, rises] - self._before
            if is_sure or self._steps[:, 0].sum() >= -self._before[:, 0].sum() / 100:
                break

    def _mostly_rise(self) -> bool:
        """A day's own counts fall about as often as they rise, by about √n. Running totals fall seldom, or little."""
        scaled = self._steps / np.sqrt(np.maximum(np.abs(self._before), 16))
        share = (scaled < -1 / 4).any(axis=1).mean()
        falls, rises = (each.clip(0).sum(axis=0) for each in (-self._steps, self._steps))
        are_outweighed = share <= max(0.3, 1 / len(scaled)) and (falls <= rises / 4).all()
        have_stalled = np.mean(scaled[:, 0] ** 2) < 0.05 and scaled[:, 1:].min(initial=0) >= -1 / 4
        return share <= 0.15 or are_outweighed or have_stalled

    def require_own_counts(self) -> None:
        """Traffic that grows from day to day looks like running totals, so the user must say which it is."""
        is_by_user = self._log.ids and any(mentions("activity", name) for name in self._log.schema["trials"])
        if len(self._later) < 2 or (is_by_user and not self._log.times):
            return
        trials, growth = self._before[:, 0], self._steps[:, 0]
        is_planned = keys.are_planned(trials) and np.mean(growth == 0) > 0.5
        may_run_on = not is_planned and (growth.sum() > 0 or trials.min() >= keys.LEAST_TRIALS)
        is_named_so = any(mentions("cumulative", name) for name in self._log.schema["trials", "outcome"])
        # One column may run on beside another that does not.
        have_tripled = (self._steps > 0).all(axis=0) & (self._before[-1] > 3 * self._before[0])
        one_runs_on = len(growth) > 5 and have_tripled.any()
        if is_named_so or one_runs_on or (may_run_on and self._mostly_rise()):
            cause = "each arm's counts hardly fall from row to row, so they may be running totals"
            others = [name for name in self._log.schema.unused if mentions("trials", name) and one_runs_on]
            raise Question(cause, *READINGS, *map(as_trials, others))

    def gains(self) -> Events:
        """What each time added; with no times, each series' last snapshot. A fall is taken from the times before."""
        self._require_running_totals()
        moments = groups([self._series] if self._totals.times is None else [self._series, self._totals.times])
        is_last = np.diff(moments, append=-1) != 0
        totals, series = self._totals.take(is_last), self._series[is_last]
        later = np.flatnonzero(np.diff(series) == 0) + 1
        tallies = totals.tallies()
        tallies[later] -= tallies[later - 1]

        def are_late(rows: np.ndarray) -> np.ndarray:
            return self._problem.reader.summing.are_impossible(totals.with_tallies(rows))

        tallies = _corrected(self._log, totals.rounds, tallies, series, are_late)
        return totals.with_tallies(tallies).in_order()

    def _require_running_totals(self) -> None:
        def place(snapshot: int) -> str:
            return self._log.table.place(self._totals.rounds[snapshot])

        if self._is_crowded:
            raise DataError("an arm has several running totals for one time, and no label tells them apart")
        for name in self._labels:
            if not (len(self._later) or self._log.times or is_named("segment", name)):
                cause = f'column "{name}" varies within an arm; if it gives the time, rename it "date"'
                raise Question(cause, if_("each of its labels has its own running totals", strata=name))
        parts = pd.Series(self._parts).groupby(self._series)
        if (is_short := parts.transform("last") < parts.transform("max")).any():
            raise DataError(f"the arm of {place(is_short.argmax())} has fewer rows at its last time")
        falls = (self._steps / (np.abs(self._before) + keys.LEAST_TRIALS)).min(axis=1)
        if (falls < -LARGEST_FALL).any() or (len(falls) > 3 and not self._mostly_rise()):
            where = place(self._later[falls.argmin()])
            raise DataError(f"these are not running totals: the counts rise and fall, as on {where}")

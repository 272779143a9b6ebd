"""Which earlier events some new counts restate: those with the same time, arm and context."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.history.history import Revision
from bayesband.model.problem import Problem

LARGEST_FALL = 0.2
"""The share by which a running total may fall, as when bots are taken out."""


def cells_of(earlier: Events, log: Events) -> list[np.ndarray]:
    """A number for each row of either, shared by rows of one cell and time; for a log of days, one day."""
    both = Events.joined([earlier, log])
    moments = both.times
    if both.when and _are_whole_days(earlier, log):
        moments = both.when.local.astype("M8[D]")
    codes = Rows.once(both.cells(), pd.factorize(moments)[0][:, None] * 1.0, both.contexts[:, :0]).codes()
    return np.split(codes, [earlier.size])


def _are_whole_days(earlier: Events, log: Events) -> bool:
    """Whether the log's dates have no hour. An export may also give every day one hour, such as 23:59:59."""
    if not (log.when and log.when.are_dates):
        return False
    days = log.when.local.astype("M8[D]")
    hours = log.when.local - days
    if not (hours == hours[:1]).all():
        return False
    if not hours.any():
        return True
    is_daily = days.min() < days.max() or hours[0] >= np.timedelta64(24 * 60 - 1, "m")
    return bool(
        is_daily and earlier.when and (earlier.when.local == earlier.when.local.astype("M8[D]")).all()
    )


def series_of(problem: Problem, earlier: Events, counts: Events) -> list[np.ndarray]:
    """A number for each row of either, shared by the rows of one running total. That runs on through the periods."""
    both = Events.joined([earlier, counts])
    contexts = both.contexts.copy()
    for name in problem.contexts.periods if counts.when else ():
        contexts[:, problem.contexts.layout.spans[name]] = 0
    return np.split(both._replace(contexts=contexts).cells(), [earlier.size])


def by_running_totals(
    problem: Problem, earlier: Events, counts: Events, place: Callable[[int], str]
) -> Revision:
    """`counts` are differences of running totals, except that each series' first is all that came up to its time."""
    old, new = series_of(problem, earlier, counts)
    when = pd.Series(np.zeros(counts.size) if counts.times is None else counts.times).groupby(new)
    is_before = np.zeros(earlier.size, bool)
    if counts.when and earlier.times is not None:
        first, last = (ends.reindex(old).to_numpy() for ends in (when.min(), when.max()))
        if (earlier.times > last).any():
            raise DataError(
                "these running totals end before some that the agent has seen; give totals up to the latest time"
            )
        is_before = earlier.times < first

    opening = when.idxmin()
    before = np.zeros_like(counts.tallies())
    before[opening] = tallies_by(problem, earlier.take(is_before), old[is_before], opening.index.to_numpy())
    gains = less(counts, before)
    is_gone = np.isin(old, new) & ~is_before
    summing = problem.reader.summing
    is_small = gains.trials >= -LARGEST_FALL * before[:, 0]
    if is_before.any() and is_small.all() and summing.are_impossible(gains).any():
        # Totals that fell are taken from the times before, whose rows are then replaced too.
        kept = summing.as_sums(earlier.take(is_before))._replace(ids=None)
        both, series = Events.joined([kept, gains]), np.concatenate([old[is_before], new])
        order = np.lexsort([np.asarray(both.times), series])
        tallies = both.tallies()
        rows = both.take(order)
        tallies[order] = moved_back(
            tallies[order], series[order], lambda each: summing.are_impossible(rows.with_tallies(each))
        )
        is_changed = ~np.isclose(tallies, both.tallies(), equal_nan=True, rtol=0).all(axis=1)[: kept.size]
        is_gone[np.flatnonzero(is_before)[is_changed]] = True
        gains = both.with_tallies(tallies).take(np.append(is_changed, np.ones(gains.size, bool)))
    if (is_impossible := summing.are_impossible(gains)).any():
        row = max(int(is_impossible.argmax()) - gains.size + counts.size, 0)
        raise DataError(
            f"the running totals on {place(row)} are far below what this agent had seen before that time; give totals "
            "from the first time that changed"
        )
    return Revision(
        gains._replace(rounds=np.arange(gains.size)), earlier.take(is_gone), counts.take(slice(0))
    )


def may_run_on(earlier: Events, counts: Events) -> bool:
    """Whether each arm has one row, far larger than its earlier counts, and a little more than they add up to."""
    if not (earlier.trials > 1).any() or not counts.has_counts or len(np.unique(counts.arms)) < counts.size:
        return False
    before = pd.Series(earlier.pulls).groupby(earlier.arms).agg(["sum", "max"]).reindex(counts.arms)
    ratios = counts.pulls / before["sum"]
    return bool((ratios.between(0.99, 2.5) & (counts.pulls > 1.4 * before["max"])).all())


def growth(problem: Problem, earlier: Events, counts: Events) -> Events:
    """What running totals add to the earlier rows, with no time. An arm that they no longer list has not grown."""
    new, old = np.split(Events.joined([counts, earlier]).cells(), [counts.size])
    totals = added_up(counts, pd.factorize(new)[0])._replace(times=None, offsets=None, simultaneous=None)
    gains = less(totals, tallies_by(problem, earlier, old, pd.unique(new)))
    return gains.take(np.nan_to_num(gains.tallies()).any(axis=1)).renumbered()


def added_up(events: Events, numbers: np.ndarray) -> Events:
    """One row of sums for each of the `numbers`, which count up as they first appear. It has its first row's round."""
    tallies = pd.DataFrame(events.tallies()).groupby(numbers).sum(min_count=1)
    return events.take(np.unique(numbers, return_index=True)[1]).with_tallies(tallies.to_numpy())


def moved_back(tallies: np.ndarray, series: np.ndarray, are_impossible: Callable) -> np.ndarray:
    """With each row that no pulls could make up added to the row before it, as a correction of that.

    The rows are sorted by series, and then by time. A series' first row may stay impossible.
    """
    tallies = tallies.copy()
    rows = np.arange(len(tallies))
    while (is_late := are_impossible(tallies)[rows] & (np.diff(series[rows], prepend=-1) == 0)).any():
        sums = np.add.reduceat(tallies[rows], np.flatnonzero(~is_late))
        tallies[rows] = 0 * np.abs(tallies[rows])  # A sum that is not known stays NaN.
        rows = rows[~is_late]
        tallies[rows] = sums
    return tallies


def tallies_by(problem: Problem, events: Events, series: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The sum of `Events.tallies` over each of the `wanted` series."""
    tallies = problem.reader.summing.as_sums(events).tallies()
    found = np.zeros((max(series.max(initial=0), wanted.max(initial=0)) + 1, tallies.shape[1]))
    np.add.at(found, series, tallies)
    return found[wanted]


def less(totals: Events, before: np.ndarray) -> Events:
    """Rows of sums, less these tallies."""
    tallies = totals.tallies() - before
    tallies[np.abs(tallies) < 1e-13 * np.abs(before)] = 0.0
    return totals.with_tallies(tallies)


def _keys(events: Events) -> np.ndarray:
    """A number for each row, shared by rows of one arm, context, time and stratum."""
    columns = [
        each for each in (events.arms, events.times, events.offsets, events.strata) if each is not None
    ]
    codes = np.column_stack([pd.factorize(column)[0] for column in columns])
    return Rows.once(events.arms, 1.0 * codes, events.contexts).codes()


def one_of_each_key(events: Events) -> Events:
    """Counts replace all the rows of a key or none, so these name all that were replaced."""
    named = events.take(np.unique(_keys(events), return_index=True)[1])
    return named._replace(rounds=np.arange(named.size), ids=None, probabilities=None)


def with_these_keys(earlier: Events, named: Events) -> Events:
    old, new = np.split(_keys(Events.joined([earlier, named])), [earlier.size])
    return earlier.take(np.isin(earlier.rounds, earlier.rounds[np.isin(old, new)]))

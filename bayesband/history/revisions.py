"""Which earlier events some new counts restate: those with the same time, arm and context."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.history.history import Revision
from bayesband.model.problem import Problem


def cells_of(earlier: Events, log: Events) -> list[np.ndarray]:
    """A number for each row of either, shared by rows of one cell and time; for a log of days, one day."""
    both = Events.joined([earlier, log])
    moments = both.times
    if (
        both.when
        and log.when
        and log.when.are_dates
        and (log.when.local == log.when.local.astype("M8[D]")).all()
    ):
        moments = both.when.local.astype("M8[D]")
    codes = Rows.once(both.cells(), pd.factorize(moments)[0][:, None] * 1.0, both.contexts[:, :0]).codes()
    return np.split(codes, [earlier.size])


def by_time(earlier: Events, counts: Events) -> Revision:
    """All the counts for a time, arm and context take the place of all its earlier rows."""
    old, new = cells_of(earlier, counts)
    return Revision(counts, earlier.take(np.isin(old, new)), counts.take(slice(0)))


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
    added = less(
        problem,
        counts,
        before,
        lambda row: (
            f"the running totals on {place(row)} have fewer successes or failures than this agent had "
            "seen before that time; give totals from the first time that changed"
        ),
    )
    return Revision(added, earlier.take(np.isin(old, new) & ~is_before), counts.take(slice(0)))


def tallies_by(problem: Problem, events: Events, series: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The sum of `Events.tallies` over each of the `wanted` series."""
    tallies = problem.reader.summing.as_sums(events).tallies()
    found = np.zeros((max(series.max(initial=0), wanted.max(initial=0)) + 1, tallies.shape[1]))
    np.add.at(found, series, tallies)
    return found[wanted]


def less(problem: Problem, totals: Events, before: np.ndarray, why: Callable[[int], str]) -> Events:
    """Rows of sums, less these tallies. `why` words the refusal of a row that no pulls could make up."""
    tallies = totals.tallies() - before
    tallies[np.abs(tallies) < 1e-13 * np.abs(before)] = 0.0

    def refuse(row: int) -> str:
        """It is asked to name a row only if that row is impossible."""
        raise DataError(why(row))

    return problem.reader.summing.checked(totals.with_tallies(tallies), refuse)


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

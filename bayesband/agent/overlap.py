"""Which of a log's rows are new to an agent, where no id or time says so."""

import numpy as np
import pandas as pd

from bayesband.agent.repeats import codes_of, repeats
from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.model.problem import Problem


def _totals(rows: Rows) -> Events:
    """Rows of 1 and 0, as one row of counts for each arm and context."""
    series = rows._replace(values=rows.values[:, :0])
    trials = series.distinct()
    successes = series.scaled(rows.values[:, 0]).distinct()
    return Events.of_pulls(trials._replace(values=successes.weights[:, None]), trials.weights)


def repeats_observed(problem: Problem, log: Events) -> bool:
    """Whether a log seems to hold a model's own `observed=` pulls."""
    observed = problem.evidence.rows
    if not observed.size or not len(log.arms):
        return False
    if problem.outcomes.is_trial and (log.has_counts or (observed.weights != 1).any()):
        totals = _totals(observed)
        return repeats(totals, _totals(log.rows())) or repeats(totals, log)
    return repeats(Events.of_pulls(observed), log)


def _new_rows(history: Events, log: Events) -> Events:
    old, given = codes_of(history, log)
    held = np.bincount(old, minlength=given.max(initial=0) + 1)
    new = pd.Series(given).groupby(given).cumcount().to_numpy() >= held[given]
    if np.count_nonzero(~new) != len(old):
        raise DataError(
            'seen="skip" needs the whole history, but the log lacks rows that this agent has seen, or they '
            "have changed; make a new agent from the whole log"
        )
    return log.take(new)._replace(rounds=np.arange(np.count_nonzero(new)))


def _growth(history: Events, log: Events) -> Events:
    """What running totals add to the history. An arm that they no longer list has not grown."""
    old = history.rows()
    given = log.rows()
    both = Rows.joined([given, old.scaled(-1)])
    series = both.cells()
    change = both.take(np.isin(series, series[: given.size])).distinct()
    if (change.weights < 0).any():
        raise DataError(
            "the running totals have fewer successes or failures for some arm than this agent has seen, as "
            "when conversions arrive late; make a new agent from the latest totals"
        )
    return _totals(change.take(change.weights > 0))


def _alongside(history: Events, log: Events) -> Events:
    """The history without its rows that are known to come before or after the log."""
    if history.times is None or log.times is None:
        return history
    return history.take(~((history.times < log.times.min()) | (history.times > log.times.max())))


def unseen(problem: Problem, history: Events, log: Events, seen: str, cumulative: bool | None) -> Events:
    """The rows to add, where `seen` is "error" or "skip"."""
    if problem.evidence.rows.size and (seen == "skip" or cumulative or repeats_observed(problem, log)):
        raise DataError(
            "the log may hold the pulls that the model has as observed=, which would count twice. If it does, "
            'leave them out of one of the two; if not, read it into a new agent with seen="keep" (--seen keep)'
        )
    if not len(history.arms) or not (len(log.arms) or seen == "skip"):
        return log
    if seen == "skip":
        return _growth(history, log) if cumulative else _new_rows(history, log)
    if cumulative and np.isin(log.arms, history.arms).any():
        raise DataError(
            "these running totals seem to hold pulls that this agent has already seen, which would count twice. To add "
            'what they have gained, pass seen="skip"; if they also restate the past, seen="replace"'
        )
    if not cumulative and repeats(_alongside(history, log), log):
        raise DataError(
            "the log seems to hold pulls that this agent has already seen, which would count twice. If it is "
            'the whole history, pass seen="skip"; if all its pulls are new, seen="keep"'
        )
    return log

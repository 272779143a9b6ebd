"""Which of a log's rows are new to an agent, where no id or time says so."""

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.history.revisions import less, tallies_by
from bayesband.logs.repeats import codes_of, repeats
from bayesband.model.problem import Problem


def _totals(rows: Rows) -> Events:
    """Rows of 1 and 0, as one row of counts for each arm and context."""
    series = rows._replace(values=rows.values[:, :0])
    trials = series.distinct()
    successes = series.scaled(rows.values[:, 0]).distinct()
    return Events.of_pulls(trials._replace(values=successes.weights[:, None]), trials.weights)


def repeats_observed(problem: Problem, log: Events) -> bool:
    """Whether a log seems to hold a model's own `observed=` pulls."""
    observed = problem.observed_data.rows
    if not observed.size or not len(log.arms):
        return False
    if problem.outcomes.is_trial and (log.has_counts or (observed.weights != 1).any()):
        totals = _totals(observed)
        return repeats(totals, _totals(log.rows())) or repeats(totals, log)
    return repeats(Events.of_pulls(observed), log)


def _codes_of_rounds(history: Events, log: Events) -> list[np.ndarray]:
    """A number for each round of either, shared by rounds with the same rows."""
    parts = []
    for events, codes in zip((history, log), codes_of(history, log), strict=True):
        parts.append(np.add.reduceat(pd.util.hash_array(codes), np.flatnonzero(events.opens_a_round)))
    return np.split(pd.factorize(np.concatenate(parts))[0], [len(parts[0])])


def _new_rows(history: Events, log: Events) -> Events:
    old, given = _codes_of_rounds(history, log)
    held = np.bincount(old, minlength=given.max(initial=0) + 1)
    new = pd.Series(given).groupby(given).cumcount().to_numpy() >= held[given]
    if np.count_nonzero(~new) != len(old):
        raise DataError(
            'seen="skip" needs the whole history, but the log lacks rows that this agent has seen, or they '
            "have changed; make a new agent from the whole log"
        )
    return log.take(new[log.renumbered().rounds]).renumbered()


def _growth(problem: Problem, history: Events, log: Events) -> Events:
    """What running totals add to the history. An arm that they no longer list has not grown."""
    both = Events.joined([log, history])
    cells = both.cells()
    new, old = np.split(cells, [log.size])
    series, firsts = np.unique(new, return_index=True)
    totals = tallies_by(problem, log, new, series)
    plain = (
        Events.of_pulls(Rows.once(log.arms, log.values, log.contexts))
        ._replace(strata=log.strata)
        .take(firsts)
    )
    growth = less(
        problem,
        plain.with_tallies(totals),
        tallies_by(problem, history, old, series),
        lambda _: (
            "the running totals have fewer successes or failures for some arm than this agent has seen, as "
            "when conversions arrive late; make a new agent from the latest totals"
        ),
    )
    return growth.take(growth.trials > 0).renumbered()


def _alongside(history: Events, log: Events) -> Events:
    """The history without its rows that are known to come before or after the log."""
    if history.times is None or log.times is None:
        return history
    return history.take(~((history.times < log.times.min()) | (history.times > log.times.max())))


def unseen(problem: Problem, history: Events, log: Events, seen: str, cumulative: bool | None) -> Events:
    """The rows to add, where `seen` is "error" or "skip"."""
    if problem.observed_data.rows.size and (seen == "skip" or cumulative or repeats_observed(problem, log)):
        raise DataError(
            "the log may hold the pulls that the model has as observed=, which would count twice. If it does, "
            'leave them out of one of the two; if not, read it into a new agent with seen="keep" (--seen keep)'
        )
    if not len(history.arms) or not (len(log.arms) or seen == "skip"):
        return log
    if seen == "skip":
        return _growth(problem, history, log) if cumulative else _new_rows(history, log)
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

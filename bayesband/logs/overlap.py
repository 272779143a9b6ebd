"""Which of a log's rows are new to an agent, where no id or time says so."""

import itertools

import numpy as np
import pandas as pd

from bayesband.core.events import Events
from bayesband.core.rows import Rows, earlier_equals
from bayesband.errors import DataError
from bayesband.logs.questions import Question, if_
from bayesband.model.problem import Problem

ALL_NEW = if_("all its pulls are new", seen="keep")
_LEAST_PULLS = 20
# How often the outcome must change from row to row, for a match to be beyond chance. A row of counts is worth ten.
_LEAST_CHANGES = 40


def require_unobserved(problem: Problem, history: Events, log: Events, is_whole: bool) -> None:
    """Refuse a log that seems to hold a model's own `observed=` pulls, as it may if it `is_whole`."""

    def as_counts(rows: Rows) -> Events:
        series = rows._replace(values=rows.values[:, :0])
        trials, successes = series.distinct(), series.scaled(rows.values[:, 0]).distinct()
        return Events.of_pulls(trials._replace(values=successes.weights[:, None]), trials.weights)

    if not (observed := problem.observed_data.rows).size:
        return
    pairs = [(Events.of_pulls(observed), log)]
    if problem.outcomes.is_trial and log.size and (log.has_counts or (observed.weights != 1).any()):
        pairs = [(as_counts(observed), each) for each in (as_counts(log.rows()), log)]
    if is_whole or any(_overlap(*pair) for pair in pairs):
        cause = "the log may hold the pulls that the model has as observed=, which would count twice"
        raise Question(f"{cause}. If so, leave them out of one", None if history.size else ALL_NEW)


def require_apart(events: Events, files: pd.Categorical) -> None:
    """Refuse joined files of events if one seems to repeat the one before."""
    parts = {name: events.take(files == name) for name in files.categories}
    for earlier, later in itertools.pairwise(parts):
        if _overlap(parts[earlier], parts[later]):
            raise Question(f'"{later}" seems to hold pulls that "{earlier}" has too', ALL_NEW)


def unseen(history: Events, log: Events, skips: bool) -> Events:
    """The rows to add. Unless it `skips` those that the history has, a log that seems to have some is refused."""
    if skips and history.size:
        return _new_rows(history, log)
    if history.times is not None and log.times is not None and log.size:
        history = history.take(~((history.times < log.times.min()) | (history.times > log.times.max())))
    if _overlap(history, log):
        cause = "the log seems to hold pulls that this agent has already seen, which would count twice"
        cause += ". Logs that overlap need an id= or a time=, from the first on"
        raise Question(cause, if_("it is the whole history", seen="skip"), ALL_NEW)
    return log


def _codes(history: Events, log: Events) -> list[np.ndarray]:
    """A number for each row of either, shared by equal rows."""
    both = Events.joined([history, log])
    columns = [both.values, both.pulls]
    if both.when and both.when.known.all():
        columns.append(pd.factorize(both.times)[0])
    return np.split(Rows.once(both.arms, np.column_stack(columns), both.contexts).codes(), [history.size])


def _overlap(history: Events, log: Events) -> bool:
    """Whether the first or the last rows of either one stand in the other."""
    if not history.size or min(history.pulls.sum(), log.pulls.sum()) < _LEAST_PULLS:
        return False
    old, new = (each + 1 for each in _codes(history, log))
    if log.has_counts and np.isin(old, new).all():
        return True
    for events, codes, other in ((log, new, old), (history, old, new)):
        changes = (np.diff(events.values[:, 0], prepend=0) != 0) * np.where(events.pulls > 1, 10, 1)
        # Arms that follow a rota, with no success, would match by chance.
        has_rota = events.arms[: events.size // 2].tobytes() in events.arms[1:].tobytes()
        is_an_end = any(np.array_equal(codes, each) for each in (other[: len(codes)], other[-len(codes) :]))
        if is_an_end and (changes.any() or not has_rota):
            return True
        for step in (1, -1):
            length = np.searchsorted(np.cumsum(changes[::step]), _LEAST_CHANGES) + 1
            if length <= len(codes) and codes[::step][:length].tobytes() in other[::step].tobytes():
                return True
    return False


def _new_rows(history: Events, log: Events) -> Events:
    """Rounds are compared whole, in any order."""
    hashes = [
        np.add.reduceat(pd.util.hash_array(codes), np.flatnonzero(events.opens_a_round))
        for events, codes in zip((history, log), _codes(history, log), strict=True)
    ]
    old, given = np.split(pd.factorize(np.concatenate(hashes))[0], [len(hashes[0])])
    is_new = earlier_equals(given) >= np.bincount(old, minlength=given.max(initial=0) + 1)[given]
    if np.count_nonzero(~is_new) != len(old):
        cause = "the log lacks rows that this agent has seen, or they have changed"
        raise DataError(f'seen="skip" needs the whole history, but {cause}; make a new agent from the log')
    return log.take(is_new[log.renumbered().rounds]).renumbered()

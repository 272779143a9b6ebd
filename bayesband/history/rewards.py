"""What each arm has earned, for the policies that go by that alone."""

import numpy as np

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.model import Model
from bayesband.core.rows import Rows
from bayesband.model.problem import Problem

_GROUPS = 16


def shows_rewards(model: Model, totals: Events) -> bool:
    """Whether rows of sums give the total of their rewards."""
    return model.traits.reward_is_outcome and not (
        totals.forms is not None and sums.are_logs(totals.forms).any()
    )


def await_their_rewards(model: Model, rows: Rows) -> np.ndarray:
    """A mask of the rows whose reward needs an outcome that has not been seen yet."""
    waits = np.isnan(rows.values).any(axis=1) & model.traits.shows_its_reward
    if waits.any():
        waits[waits] = np.isnan(model.realised_rewards(rows.take(waits)))
    return waits


def likely_rewards(model: Model, rows: Rows) -> np.ndarray:
    """Each row's reward, or NaN for one that is to be left out since it awaits an outcome.

    Under ``conv * value`` only the successes wait, and leaving them out would lower the mean. So where rows that lack
    the same outcomes differ in that, those that wait get their mean reward over the values that their arm has shown.
    """
    rewards = np.array(model.realised_rewards(rows), float)
    lacks = np.isnan(rows.values)
    for lacked in np.unique(lacks[await_their_rewards(model, rows)], axis=0):
        are_alike = (lacks == lacked).all(axis=1)
        waits, shows = are_alike & np.isnan(rewards), ~lacks[:, lacked].any(axis=1)
        if not shows.any() or waits.sum() == are_alike.sum():
            rewards[are_alike] = np.nan
            continue
        for arm in np.unique(rows.arms[waits]):
            is_own = rows.arms == arm
            donors = rows.take(shows & is_own if (shows & is_own).any() else shows)
            rewards[waits & is_own] = _mean_rewards(model, rows.take(waits & is_own), donors, lacked)
    return rewards


def _mean_rewards(model: Model, rows: Rows, donors: Rows, lacked: np.ndarray) -> np.ndarray:
    """With the `lacked` outcomes at the means of some groups of the donors, from the lowest to the highest."""
    groups = np.array_split(np.argsort(donors.values[:, lacked.argmax()]), min(donors.size, _GROUPS))
    total = np.zeros(rows.size)
    for group in map(donors.take, groups):
        values = np.where(lacked, np.average(group.values, axis=0, weights=group.weights), rows.values)
        total += group.weights.sum() * model.realised_rewards(rows._replace(values=values))
    return total / donors.weights.sum()


def waiting_rounds(model: Model, events: Events) -> np.ndarray:
    """A mask of the rows of the rounds in which some arm that was played awaits its reward."""
    waits = await_their_rewards(model, Rows.once(events.arms, events.values, events.contexts))
    return np.isin(events.rounds, events.rounds[waits & events.chosen])


def observed_outcomes(problem: Problem) -> int:
    """The number of pulls in the model's own ``observed=`` values."""
    return int(problem.observed_data.pulls.sum()) + off_the_grid(problem, problem.observed)


def outcomes_in(problem: Problem, updates: Rows, played: int) -> tuple[int, int]:
    """What a rule's looks count: the rounds whose outcomes are all in; and those that await some.

    A failure awaits no amount. `played` counts the `updates` and the ``observed=`` values, but for any at values of the
    action that are no arm. ``observed=`` values of a single arm are historical controls, and no part of the trial.
    """
    rows = Rows.joined([problem.observed, updates])
    if problem.observed_data.pulls.max() == observed_outcomes(problem) and len(problem.arms) > 1:
        rows, played = updates, played - observed_outcomes(problem)
    is_missing = np.isnan(rows.values)
    for amount, trial in problem.amounts_of_successes if is_missing.any() else ():
        is_missing[:, amount] &= rows.values[:, trial] != 0
    pending = round(rows.weights @ is_missing.any(axis=1))
    return played + off_the_grid(problem, rows) - pending, pending


def off_the_grid(problem: Problem, rows: Rows) -> int:
    """The number of outcomes at values of the action that are no arm."""
    return round(rows.weights @ ~problem.are_pulls(rows))


def record_of(model: Model, rows: Rows) -> np.ndarray:
    """`Memory.record` of these rows, as an array that adds."""
    rewards = model.realised_rewards(rows)
    counts = model.are_pulls(rows) & ~await_their_rewards(model, rows)
    tallies = np.array([rows.weights, model.sign * rows.weights * rewards])[:, counts]
    return np.array([np.bincount(rows.arms[counts], each, len(model.arms)) for each in tallies], float)

"""What each arm has earned, for the policies that go by that alone."""

import numpy as np

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.model import Model
from bayesband.core.rows import Rows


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


def waiting_rounds(model: Model, events: Events) -> np.ndarray:
    """A mask of the rows of the rounds in which some arm that was played awaits its reward."""
    waits = await_their_rewards(model, Rows.once(events.arms, events.values, events.contexts))
    return np.isin(events.rounds, events.rounds[waits & events.chosen])


def record_of(model: Model, rows: Rows) -> np.ndarray:
    """`Memory.record` of these rows, as an array that adds."""
    rewards = model.realised_rewards(rows)
    counts = model.are_pulls(rows) & ~await_their_rewards(model, rows)
    tallies = np.array([rows.weights, model.sign * rows.weights * rewards])[:, counts]
    return np.array([np.bincount(rows.arms[counts], each, len(model.arms)) for each in tallies], float)

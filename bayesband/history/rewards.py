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


def record_of(model: Model, rows: Rows) -> np.ndarray:
    """`Memory.record` of these rows, as an array that adds."""
    earned = model.sign * rows.weights * model.realised_rewards(rows)
    return np.array([np.bincount(rows.arms, each, len(model.arms)) for each in (rows.weights, earned)], float)

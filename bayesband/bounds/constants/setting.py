"""What the constants turn on besides the prior: how the runs are played."""

from typing import NamedTuple, Protocol

import numpy as np

from bayesband.model.bandit import Bandit
from bayesband.numerics.stream import Stream


class Truths(Protocol):
    """The true parameters of the runs, in the terms of `bandit`. `source` is "prior" if they are drawn from it."""

    bandit: Bandit
    source: str

    def draw(self, count: int, stream: Stream) -> np.ndarray: ...


class Setting(NamedTuple):
    """The fields are as in `simulation.plan.Plan`. The rounds in a step of drift are the learner's and the truth's."""

    horizon: int
    has_context_function: bool
    is_stale: bool
    is_exact: bool
    samples_outcomes: bool  # Whether a gain under an exact posterior still sums over simulated outcomes.
    posterior_ages: bool
    measures_parameters: bool
    rounds_per_step: float
    rounds_per_true_step: float
    truths: Truths

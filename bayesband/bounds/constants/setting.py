"""What the constants turn on besides the prior: how the runs are played."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from bayesband.model.bandit import Bandit
from bayesband.numerics.estimate import Estimate
from bayesband.numerics.stream import Stream


class Truths(Protocol):
    """The true parameters of the runs, in the terms of `bandit`. `source` is "prior" if they are drawn from it."""

    bandit: Bandit
    source: str

    def draw(self, count: int, stream: Stream) -> np.ndarray: ...


class Setting(NamedTuple):
    """The fields are as in `simulation.plan.Plan`. The rounds in a step of drift are the learner's and the truth's."""

    horizon: int
    sampled_contexts: int  # How many a function of contexts was asked for, or 0.
    is_stale: bool
    posterior_ages: bool
    measures_parameters: bool
    rounds_per_step: float
    rounds_per_true_step: float
    truths: Truths

    @property
    def has_context_function(self) -> bool:
        return self.sampled_contexts > 0

    def mean_over_contexts(self, values: np.ndarray, chances: np.ndarray) -> Estimate:
        """It has an error only if the contexts are a sample."""
        mean = float(chances @ values)
        if not (self.sampled_contexts and math.isfinite(mean)):
            return Estimate(mean)
        return Estimate(mean, math.sqrt(chances @ (values - mean) ** 2 / self.sampled_contexts))

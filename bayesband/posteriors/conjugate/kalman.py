"""The exact posterior of a Gaussian model under a Gaussian drift (Kalman, 1960).

An event updates it as it would any conjugate posterior. A step of drift is each family's `predict`.
"""

import contextlib
from typing import Any

import numpy as np

from bayesband.core.drift import GaussianStep
from bayesband.errors import ModelError
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.posterior import Conjugate


class KalmanFilter(Conjugate):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert problem.drift and problem.drift.gaussian
        self._steps = [problem.drift.gaussian.of(block.positions) for block in self._blocks]

    def advance(self, steps: int, stream: Stream) -> None:
        if steps:
            pairs = zip(self.states, self._steps, strict=True)
            self.states = [_predicted(state, step.repeated(steps)) for state, step in pairs]


def _predicted(state: Any, step: GaussianStep) -> Any:
    """A family that cannot predict has only fixed parameters."""
    if (predict := families.of_state(type(state)).predict) is None:
        return state
    with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
        if np.isfinite(table := predict(state.table, step)).all():
            return type(state)(table)
    raise ModelError("the drift has left a parameter with no variance; give its step a sigma above 0")

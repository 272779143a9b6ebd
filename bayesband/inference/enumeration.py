"""The exact posterior of parameters with a small finite support."""

import math

import numpy as np

from bayesband.errors import ModelError
from bayesband.inference.posterior import Points
from bayesband.inference.stream import Stream
from bayesband.inference.weighted import Weighted, normalised
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows

MOST_POINTS = 1_000_000


def whole_ranges(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of each entry of each discrete parameter."""
    parameters = problem.parameters
    ends = [parameters.supports[parameters.symbols[name]] for name in parameters.discrete]
    lows, highs = (np.concatenate([np.empty(0), *(end[side].ravel() for end in ends)]) for side in (0, 1))
    return lows, highs


def support_size(problem: Problem) -> float:
    """The number of values that θ can take: inf if any parameter is continuous or unbounded."""
    low, high = whole_ranges(problem)
    finite = len(low) == problem.parameters.size and np.isfinite(high - low).all()
    return math.prod(map(int, high - low + 1)) if finite else math.inf


class Enumeration(Weighted):
    """Weights are kept as logs too, so that a point which the data have buried can come back."""

    exact = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        low, high = whole_ranges(problem)
        sizes = (high - low + 1).astype(int)
        theta = np.arange(sizes.prod())[:, None] // (sizes.prod() // np.cumprod(sizes)) % sizes + low
        history = problem.evidence.rows.distinct()
        pieces = np.array_split(theta, math.ceil(len(theta) / 4096))
        log_weights = np.concatenate([problem.density.log_posterior(piece, history) for piece in pieces])
        if not (possible := log_weights > -np.inf).any():
            raise ModelError("the model's observed= values are impossible at every value of its parameters")
        self.points = Points(problem, theta[possible])
        self.restore({"log_weights": log_weights[possible]})

    def alive(self) -> np.ndarray:
        return self._log_weights > -np.inf

    def update(self, rows: Rows, stream: Stream) -> None:
        if rows.size:
            log_weights = self._log_weights + self.score(rows.distinct())
            self.restore({"log_weights": log_weights - log_weights.max()})

    def state(self) -> dict[str, np.ndarray]:
        return {"log_weights": self._log_weights}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._log_weights = state["log_weights"]
        self.weights = normalised(self._log_weights)

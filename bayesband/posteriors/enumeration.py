"""The exact posterior of parameters with a small finite support."""

import math

import numpy as np
import scipy.special

from bayesband.core.density import every_value
from bayesband.core.model import Model
from bayesband.core.posterior import Points
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import normalised
from bayesband.posteriors.weighted import Weighted

MOST_POINTS = 1_000_000
_MOST_RETRACTED = 1e4


class Enumeration(Weighted):
    """Weights are kept as logs too, so that a point which the data have buried can come back."""

    is_enumerated = True
    negligible_weight = 0.0  # At any weight, a row can rule a point out.

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        theta = every_value(*model.density.whole_ranges)
        history = model.observed.distinct()
        pieces = np.array_split(theta, math.ceil(len(theta) / 4096))
        log_weights = np.concatenate([model.density.log_posterior(piece, history) for piece in pieces])
        if not (possible := log_weights > -np.inf).any():
            raise ModelError("the model's observed= values are impossible at every value of its parameters")
        possible = self._reachable(possible)
        self.points = Points(model, theta[possible])
        self._log_prior = log_weights[possible]
        self.restore({"log_weights": self._log_prior})

    def _reachable(self, possible: np.ndarray) -> np.ndarray:
        """A mask of the values that θ can ever take, given those that it can at first."""
        return possible

    def alive(self) -> np.ndarray:
        return self._log_weights > -np.inf

    def condition(self, rows: Rows, stream: Stream) -> None:
        if rows.size:
            log_weights = self._log_weights + self.score(rows.distinct())
            self.restore({"log_weights": log_weights - log_weights.max()})

    def retract(self, rows: Rows, stream: Stream) -> bool:
        """It declines rows that ruled a point out, or so nearly that rounding is all that is left of its weight."""
        scores = self.model.total_log_likelihood(self.points.theta, rows)
        if not np.abs(scores).max() < _MOST_RETRACTED:
            return False
        log_weights = self._log_weights - scores
        self.restore({"log_weights": log_weights - log_weights.max()})
        return True

    def forget(self, share: float, stream: Stream) -> None:
        """A point that an event has ruled out stays so."""
        alive = self.alive()
        kept = share * np.where(alive, self._log_weights, 0.0) + (1 - share) * self._log_prior
        self.restore({"log_weights": np.where(alive, kept, -np.inf)})

    def state(self) -> dict[str, np.ndarray]:
        return {"log_weights": self._log_weights}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._log_weights = state["log_weights"]
        self.weights = normalised(self._log_weights)


class ForwardFilter(Enumeration):
    """The same under drift, which makes a hidden Markov model: a step takes the weights w to w·P (Rabiner, 1989)."""

    def _reachable(self, possible: np.ndarray) -> np.ndarray:
        assert self.model.drift and self.model.drift.chain
        moves = self.model.drift.chain.moves
        while (wider := possible | (possible @ moves > 0)).sum() > possible.sum():
            possible = wider
        self._moves = moves[np.ix_(possible, possible)]
        return possible

    def advance(self, steps: int, stream: Stream) -> None:
        moves = np.linalg.matrix_power(self._moves, steps)
        with np.errstate(divide="ignore"):
            self.restore(
                {"log_weights": scipy.special.logsumexp(self._log_weights[:, None] + np.log(moves), axis=0)}
            )

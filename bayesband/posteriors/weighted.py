"""Posteriors that are a set of weighted points."""

import copy
from collections.abc import Iterable
from typing import Self

import numpy as np

from bayesband.core.labels import shown
from bayesband.core.posterior import Points, Population, Posterior
from bayesband.core.rows import Rows
from bayesband.errors import DataError
from bayesband.numerics.samplers import pick
from bayesband.numerics.stream import Stream


class Weighted(Posterior):
    """Its arrays are replaced and never changed in place, so a shallow copy is independent."""

    points: Points
    weights: np.ndarray

    def score(self, rows: Rows) -> np.ndarray:
        """The rows' log likelihood at each point. Refuses rows that no point can explain."""
        scores = self.model.total_log_likelihood(self.points.theta, rows)
        alive = self.alive()
        if scores[alive].max() > -np.inf:
            return scores
        what = "these outcomes together are"
        for piece in rows.pieces(256):
            dead = (self.model.log_likelihood(self.points.theta[alive], piece) == -np.inf).all(axis=0)
            if dead.any():
                row = int(dead.argmax())
                values = ", ".join(f"{value:.15g}" for value in piece.values[row])
                what = f"outcome {values} of arm {shown(self.model.arms.values[piece.arms[row]])} is"
                break
        where = (
            "given the model and the history" if self.is_enumerated else "at every draw from the posterior"
        )
        raise DataError(f"{what} impossible {where}; correct it, or widen the model")

    def can_explain(self, parts: Iterable[Rows]) -> bool:
        rows = Rows.joined(list(parts))
        return self.model.total_log_likelihood(self.points.theta, rows)[self.alive()].max() > -np.inf

    def alive(self) -> np.ndarray:
        return self.weights > 0

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        return self.points.theta[self._positions(count, stream)]

    def _positions(self, count: int, stream: Stream) -> np.ndarray:
        if count == 1:
            return np.array([pick(stream.state, self.weights)])
        return stream.rng.choice(len(self.weights), count, p=self.weights)

    def draw_many_means(self, count: int, contexts: np.ndarray, stream: Stream) -> np.ndarray:
        if self.model.traits.has_contexts or self.model.traits.has_simulated_means:
            return super().draw_many_means(count, contexts, stream)
        return self.points.means(contexts)[self._positions(count, stream)]

    def population(self, size: int, stream: Stream) -> Population:
        if self.model.traits.has_simulated_means:
            # A heavy point would keep one error for all its weight, so it is drawn again and again.
            return super().population(size, stream)
        return Population(self.points, self.weights, self.is_enumerated)

    def copy(self) -> Self:
        copied = copy.copy(self)
        if self.model.traits.has_contexts:  # What the points remember is of one context at a time.
            copied.points = Points(self.model, self.points.theta)
        return copied

"""Coordinates, fitted to each population of particles, in which it is roughly standard Normal."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_FOLDS = 4


class Frame(NamedTuple):
    """z = centre + root·x. Here z and x have the axes (population, entry, particle)."""

    centre: np.ndarray
    root: np.ndarray

    @classmethod
    def fitted(cls, z: np.ndarray, weights: np.ndarray) -> "Frame":
        """The mean and a Cholesky factor of the covariance, with correlations that are mostly noise shrunk away.

        `weights` has the axes (population, particle), and each row sums to 1.
        """
        size = z.shape[1]
        count = 1 / (weights**2).sum(axis=1)
        centre = z @ weights[:, :, None]
        deviations = (z - centre) * np.sqrt(weights)[:, None]
        covariance = deviations @ deviations.mT
        least = 1e-8 * (1 + np.abs(centre))
        scale = np.maximum(np.sqrt(covariance.diagonal(axis1=1, axis2=2))[:, :, None], least)
        correlation = covariance / scale / scale.mT * (1 - np.eye(size))
        noise = size * (size - 1) / count / np.maximum((correlation**2).sum(axis=(1, 2)), 1e-300)
        shrink = np.clip(noise * np.minimum(10 * size / count, 1.0), 1e-8, 1.0)[:, None, None]
        return cls(centre, scale * np.linalg.cholesky((1 - shrink) * correlation + np.eye(size)))

    @property
    def log_volume(self) -> np.ndarray:
        """The log determinant of each root."""
        return np.log(self.root.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def whiten(self, z: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.root, z - self.centre)

    def colour(self, x: np.ndarray) -> np.ndarray:
        return self.root @ x + self.centre

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in x, from the one in z."""
        return self.root.mT @ gradient


class CrossFitted:
    """A frame for each fold of the resampled particles, fitted to the other folds.

    A proposal that was fitted to its own start leaves the tails too readily, and so narrows the population.
    """

    def __init__(self, z: np.ndarray, weights: np.ndarray) -> None:
        # Systematic resampling keeps the order, so a fold's ancestors are a stretch of the cumulative weight.
        ends = weights.cumsum(axis=1)
        edges = np.arange(_FOLDS + 1)[:, None, None] / _FOLDS
        own = np.minimum(ends, edges[1:]) - np.maximum(ends - weights, edges[:-1])
        others = (weights - own.clip(0, weights)) * _FOLDS / (_FOLDS - 1)
        centres, roots = Frame.fitted(np.tile(z, (_FOLDS, 1, 1)), np.concatenate(others))
        self._frames = [
            Frame(centres[at : at + len(z)], roots[at : at + len(z)]) for at in range(0, len(roots), len(z))
        ]

    def _by_fold(self, method: Callable[[Frame, np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        edges = [fold * values.shape[2] // _FOLDS for fold in range(_FOLDS + 1)]
        folds = [values[:, :, start:end] for start, end in itertools.pairwise(edges)]
        return np.concatenate(list(map(method, self._frames, folds)), axis=2)

    def whiten(self, z: np.ndarray) -> np.ndarray:
        return self._by_fold(Frame.whiten, z)

    def colour(self, x: np.ndarray) -> np.ndarray:
        return self._by_fold(Frame.colour, x)

"""Coordinates, fitted to a population of particles, in which it is roughly standard Normal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

_REACH = 3.0  # Standard deviations of a hub, past which the fit is not extrapolated.


class Whitening:
    """z = centre + root·x."""

    def __init__(self, z: np.ndarray, count: float) -> None:
        self._centre = z.mean(axis=0)
        self._root = _root(z, count)

    @property
    def log_volume(self) -> float:
        """The log determinant of the root."""
        return np.log(self._root.diagonal()).sum()

    def whiten(self, z: np.ndarray) -> np.ndarray:
        return scipy.linalg.solve_triangular(
            self._root, (z - self._centre).T, lower=True, check_finite=False
        ).T

    def colour(self, x: np.ndarray) -> np.ndarray:
        return (self._root @ x.T + self._centre[:, None]).T

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        return (self._root.T @ gradient.T).T


def _root(z: np.ndarray, count: float) -> np.ndarray:
    """A Cholesky factor of the covariance, with correlations that are mostly noise shrunk away."""
    size = z.shape[1]
    scale = _spread(z)
    standard = (z - z.mean(axis=0)) / scale
    correlation = standard.T @ standard / len(z)
    np.fill_diagonal(correlation, 0.0)
    noise = size * (size - 1) / count / max((correlation**2).sum(), 1e-300)
    shrink = min(max(noise * min(10 * size / count, 1.0), 1e-8), 1.0)
    return scale[:, None] * np.linalg.cholesky((1 - shrink) * correlation + np.eye(size))


def _spread(z: np.ndarray) -> np.ndarray:
    return np.maximum(z.std(axis=0), 1e-8 * (1 + np.abs(z[0])))


class Funnel:
    """z = location(h) + scale(h)·w, where h are a few *hubs*, such as hyperparameters, that it leaves alone.

    The location and the log scale are regressions on the hubs. So each entry is centred as far as its own
    data call for, whichever way the model was written.
    """

    def __init__(self, z: np.ndarray, hubs: np.ndarray) -> None:
        # Inside, particles run along the last axis, which keeps NumPy's inner loops long.
        centre = z.mean(axis=0)[:, None]
        spread = _spread(z)[:, None]
        self._hubs = hubs
        self._middle = centre[hubs]
        self._reach = _REACH * spread[hubs]
        features = self._features(z)
        standard = (np.ascontiguousarray(z.T) - centre) / spread
        design = np.vstack([features, np.ones(len(z))])
        regress = np.linalg.solve(design @ design.T + 1e-9 * np.eye(len(design)), design).T
        deviation = np.abs(standard - standard @ regress @ design)
        typical = np.sqrt(deviation).mean(axis=1, keepdims=True) ** 2  # Near the median, and quicker.
        log_scale = np.log(deviation + (0.1 * typical + 1e-12)) @ regress
        pairs = (design[:, None] * design).reshape(-1, len(z)).T
        for _ in range(3):
            weights = np.exp(-log_scale[:, :-1] @ features)
            location, shift = _weighted_fit(design.T, pairs, standard, weights)
            deviation = np.abs((standard - location @ design) * weights - shift) * np.exp(-log_scale[:, -1:])
            # A scoring step for the scale of a Laplace distribution, which outliers barely move.
            log_scale += (np.minimum(deviation, 6.0) - 1) @ regress
        self._base = centre + spread * location[:, -1:]
        self._shifts = spread * location[:, :-1]
        self._stretches = log_scale[:, :-1]
        self._base[hubs] = self._shifts[hubs] = self._stretches[hubs] = 0.0
        self._volume = self._stretches.sum(axis=0)

    def _features(self, z: np.ndarray) -> np.ndarray:
        return _REACH * np.tanh((z.T[self._hubs] - self._middle) / self._reach)

    def straighten(self, z: np.ndarray) -> np.ndarray:
        features = self._features(z)
        return ((z.T - self._base - self._shifts @ features) * np.exp(-self._stretches @ features)).T

    def bend(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """z, and the scales."""
        features = self._features(w)
        scale = np.exp(self._stretches @ features)
        return (scale * w.T + self._shifts @ features + self._base).T, scale.T

    def log_jacobian(self, z: np.ndarray) -> np.ndarray:
        return self._volume @ self._features(z)

    def pull_back(self, w: np.ndarray, scale: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient in w of a log density in z plus the log Jacobian."""
        pulled = (gradient * scale).T
        by_feature = self._shifts.T @ gradient.T + self._stretches.T @ (pulled * w.T + 1)
        pulled[self._hubs] += by_feature * (_REACH - self._features(w) ** 2 / _REACH) / self._reach
        return pulled.T


def _weighted_fit(
    design: np.ndarray, pairs: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each row, least squares for weights·values ≈ weights·(design @ location) + shift.

    `pairs` holds the products of the design's columns.
    """
    size = design.shape[1]
    count = len(values)
    weighted = weights * values
    normal = np.empty((count, size + 1, size + 1))
    target = np.empty((count, size + 1))
    normal[:, :size, :size] = (weights**2 @ pairs).reshape(count, size, size)
    normal[:, size, :size] = normal[:, :size, size] = weights @ design
    normal[:, size, size] = len(design) + 1  # Where the scale is constant, the shift repeats the intercept.
    target[:, :size] = (weights * weighted) @ design
    target[:, size] = weighted.sum(axis=1)
    solved = np.linalg.solve(normal + 1e-6 * np.eye(size + 1), target[..., None])[..., 0]
    return solved[:, :size], solved[:, size:]


class _Chart(NamedTuple):
    members: slice
    funnel: Funnel | None
    whitening: Whitening


class Frame:
    """Each half of the particles is measured by the other: a move tuned on its own particle would be biased."""

    def __init__(self, z: np.ndarray, distinct: float, hubs: np.ndarray) -> None:
        first = slice(len(z) // 2)
        second = slice(len(z) // 2, None)
        self._charts = []
        for members, others in ((first, z[second]), (second, z[first])):
            funnel = Funnel(others, hubs) if len(hubs) else None
            whitening = Whitening(funnel.straighten(others) if funnel else others, distinct / 2)
            self._charts.append(_Chart(members, funnel, whitening))

    def whiten(self, z: np.ndarray) -> np.ndarray:
        x = np.empty(z.shape, order="F")
        for members, funnel, whitening in self._charts:
            x[members] = whitening.whiten(funnel.straighten(z[members]) if funnel else z[members])
        return x

    def log_jacobian(self, z: np.ndarray) -> np.ndarray:
        """What turns a log density in z into one in x, up to a constant."""
        found = np.zeros(len(z))
        for members, funnel, _ in self._charts:
            if funnel:
                found[members] = funnel.log_jacobian(z[members])
        return found

    def colour(self, x: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """z, and a function that turns the gradient of a log density in z into that of one in x."""
        z = np.empty(x.shape, order="F")
        kept = []
        for members, funnel, whitening in self._charts:
            w = whitening.colour(x[members])
            z[members], scale = funnel.bend(w) if funnel else (w, w)
            kept.append((w, scale))

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            pulled = np.empty(x.shape, order="F")
            for (members, funnel, whitening), (w, scale) in zip(self._charts, kept, strict=True):
                part = gradient[members]
                pulled[members] = whitening.pull_back(funnel.pull_back(w, scale, part) if funnel else part)
            return pulled

        return z, pull_back

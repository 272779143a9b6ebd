"""Coordinates for a location-scale hierarchy that suit it however much data each arm has.

With little data an arm's value is tied to the spread, and with much data its standardised offset is. Either way
the posterior has a narrow neck, down which moves do not go. Standardising each entry by its distribution given
the hyperparameters *and* the data removes both necks: this is the partial non-centring of Papaspiliopoulos,
Roberts and Sköld (2007).

Take an entry z with a prior of location m and scale t, whose value c + d·z has a log likelihood near
b·value - p·value²/2. Given the other parameters, z is then nearly Normal, with

    precision = 1/t² + p·d²        mean = (m/t² + d·(b - p·c)) / precision

and the new coordinate is w = (z - mean)·√precision. The change is exact for any p and b, so a poor
approximation to the likelihood only makes the moves slower.
"""

from typing import NamedTuple

import numpy as np

from bayesband.core.density import WithGradient
from bayesband.model.density.hierarchy import Coefficients, Hierarchy
from bayesband.posteriors.smc.target import Target

_FITTED_ON = 48  # Particles.


class AsWritten:
    """The coordinates w = z, for a model that has no layers or no need of others."""

    leaves_funnels = True

    def standardise(self, z: np.ndarray) -> np.ndarray:
        return z

    def restore(self, w: np.ndarray) -> np.ndarray:
        return w

    def log_stretch(self, z: np.ndarray) -> np.ndarray:
        return np.zeros_like(z)

    def log_density(self, in_z: WithGradient, gradient: bool) -> WithGradient:
        return in_z


class _Conditional(NamedTuple):
    """The Normal approximation to each entry, given the other parameters."""

    mean: np.ndarray
    variance: np.ndarray


class PartlyCentred:
    """The coordinates w. `precision` is p and `pull` is b; entries that are not `moving` stay as they are."""

    def __init__(
        self, hierarchy: Hierarchy, precision: np.ndarray, pull: np.ndarray, moving: np.ndarray
    ) -> None:
        self._hierarchy = hierarchy
        self._entries = hierarchy.entries
        self._precision = precision
        self._pull = pull
        self.leaves_funnels = not hierarchy.is_whole_model
        self._idle = ~moving[hierarchy.entries]

    def _conditional(self, given: Coefficients) -> _Conditional:
        variance = 1 / (1 / given.scale**2 + self._precision * given.slope**2)
        mean = given.location + variance * given.slope * self._score(given, given.location)
        mean[:, self._idle] = 0.0
        variance[:, self._idle] = 1.0
        return _Conditional(mean, variance)

    def _score(self, given: Coefficients, entries: np.ndarray) -> np.ndarray:
        """The approximate log likelihood's derivative in the value, b - p·value."""
        return self._pull - self._precision * (given.intercept + given.slope * entries)

    @np.errstate(all="ignore")
    def standardise(self, z: np.ndarray) -> np.ndarray:
        mean, variance = self._conditional(self._hierarchy.coefficients(z))
        w = z.copy(order="F")
        w[:, self._entries] = (z[:, self._entries] - mean) / np.sqrt(variance)
        return w

    @np.errstate(all="ignore")
    def restore(self, w: np.ndarray) -> np.ndarray:
        return self._restore(w, self._conditional(self._hierarchy.coefficients(w)))

    def _restore(self, w: np.ndarray, conditional: _Conditional) -> np.ndarray:
        z = w.copy(order="F")
        z[:, self._entries] = conditional.mean + np.sqrt(conditional.variance) * w[:, self._entries]
        return z

    @np.errstate(all="ignore")
    def log_stretch(self, z: np.ndarray) -> np.ndarray:
        """log dz/dw for each entry. The Jacobian is triangular, so their sum is its log determinant."""
        found = np.zeros_like(z)
        found[:, self._entries] = 0.5 * np.log(self._conditional(self._hierarchy.coefficients(z)).variance)
        return found

    def log_density(self, in_z: WithGradient, gradient: bool) -> WithGradient:
        """The log density of w, from that of z, and its gradient if `in_z` has one."""

        @np.errstate(all="ignore")
        def in_w(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            given = self._hierarchy.coefficients(w)
            conditional = self._conditional(given)
            value, slopes = in_z(self._restore(w, conditional))
            value = value + 0.5 * np.log(conditional.variance).sum(axis=1)
            if gradient:
                slopes = self._pull_back(w, given, conditional, slopes)
            return np.where(value < np.inf, value, -np.inf), slopes

        return in_w

    def _pull_back(
        self, w: np.ndarray, given: Coefficients, conditional: _Conditional, gradient: np.ndarray
    ) -> np.ndarray:
        """The gradient in w of a log density in z plus the log Jacobian, by the chain rule."""
        mean, variance = conditional
        by_entry = gradient[:, self._entries]
        by_standardised = by_entry * np.sqrt(variance)
        # The gradients in the numerator of the mean, and in the precision at a fixed mean.
        by_numerator = by_entry * variance
        by_precision = -0.5 * variance * (by_standardised * w[:, self._entries] + 1)
        by_numerator[:, self._idle] = 0.0
        by_precision[:, self._idle] = 0.0
        data_precision = self._precision * given.slope
        by_coefficient = Coefficients(
            location=by_numerator / given.scale**2,
            scale=-2
            * (by_precision + by_numerator * (given.location - mean))
            / (given.scale**2 * given.scale),
            intercept=-by_numerator * data_precision,
            slope=by_numerator * (self._score(given, mean) - data_precision * mean)
            + 2 * by_precision * data_precision,
        )
        pulled = gradient + self._hierarchy.pull_back(w, by_coefficient)
        pulled[:, self._entries] = by_standardised
        return np.where(np.isfinite(pulled), pulled, 0.0)


Centring = AsWritten | PartlyCentred


def centring_for(target: Target, z: np.ndarray) -> Centring:
    """The coordinates in which to move these particles."""
    hierarchy = target.density.hierarchy
    if hierarchy is None:
        return AsWritten()
    some = z[:: max(len(z) // _FITTED_ON, 1)]
    precision, pull = _fit_likelihood(target, hierarchy, some)
    centring = PartlyCentred(hierarchy, precision, pull, target.moving())
    # A vague prior can put a scale beyond the range of floating point.
    if not np.isfinite(centring.standardise(z)).all():
        return AsWritten()
    return centring


@np.errstate(all="ignore")
def _fit_likelihood(target: Target, hierarchy: Hierarchy, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """p and b, from a regression over the particles of the log likelihood's derivative on the value."""
    given = hierarchy.coefficients(z)
    values = given.intercept + given.slope * z[:, hierarchy.entries]
    scores = (
        target.density.likelihood_gradient(z, target.rows, target.power)[:, hierarchy.entries] / given.slope
    )
    deviations = values - values.mean(axis=0)
    precision = -(deviations * scores).sum(axis=0) / (deviations**2).sum(axis=0)
    pull = scores.mean(axis=0) + precision * values.mean(axis=0)
    usable = (precision > 0) & np.isfinite(pull)
    return np.where(usable, precision, 0.0), np.where(usable, pull, 0.0)

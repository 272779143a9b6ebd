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

import math
from typing import NamedTuple

import numpy as np

from bayesband.core.density import WithGradient, finite, possible
from bayesband.model.density.hierarchy import Hierarchy
from bayesband.numerics.kernels import kernel
from bayesband.posteriors.smc.target import Target, by_population, flat

FITTED_ON = 48
"""So many particles are enough to fit the coordinates."""
_LEAST_CORRELATION = 0.5


class AsWritten:
    """The coordinates w = z, for a model that has no layers."""

    def standardise(self, z: np.ndarray) -> np.ndarray:
        return z

    def restore(self, w: np.ndarray) -> np.ndarray:
        return w

    def log_stretch(self, z: np.ndarray) -> np.ndarray:
        return np.zeros_like(z)

    def log_density(self, in_z: WithGradient, gradient: bool, value: bool = True) -> WithGradient:
        return in_z


class Fit(NamedTuple):
    """p, b, and whether the entry is changed at all, with the axes (entry of the layers, population)."""

    precision: np.ndarray
    pull: np.ndarray
    is_changed: np.ndarray


@kernel(allocates=False, entry=True)
def _fill_conditional(
    given: np.ndarray, precision: np.ndarray, pull: np.ndarray, is_changed: np.ndarray, found: np.ndarray
) -> None:
    """The mean and the standard deviation of each entry, from its coefficients. Both have the axes (entry, batch)."""
    each = given.shape[2] // precision.shape[1]
    for entry in range(given.shape[1]):
        for population in range(precision.shape[1]):
            p, b = precision[entry, population], pull[entry, population]
            some = slice(population * each, (population + 1) * each)
            location, scale = given[0, entry, some], given[1, entry, some]
            intercept, slope = given[2, entry, some], given[3, entry, some]
            mean, deviation = found[0, entry, some], found[1, entry, some]
            for i in range(each):
                variance = scale[i] ** 2 / (1 + p * (slope[i] * scale[i]) ** 2)
                mean[i] = location[i] + variance * slope[i] * (
                    b - p * (intercept[i] + slope[i] * location[i])
                )
                deviation[i] = math.sqrt(variance)
            for i in range(0 if is_changed[entry, population] else each):
                mean[i], deviation[i] = 0.0, 1.0


@kernel(allocates=False, entry=True)
def _fill_by_coefficients(
    given: np.ndarray,
    conditional: np.ndarray,
    w: np.ndarray,
    gradient: np.ndarray,
    precision: np.ndarray,
    pull: np.ndarray,
    is_changed: np.ndarray,
    found: np.ndarray,
) -> None:
    """The chain rule: from the gradient in z, that of the log density and the log Jacobian in the coefficients."""
    each = given.shape[2] // precision.shape[1]
    for entry in range(given.shape[1]):
        for population in range(precision.shape[1]):
            p, b = precision[entry, population], pull[entry, population]
            some = slice(population * each, (population + 1) * each)
            location, scale = given[0, entry, some], given[1, entry, some]
            intercept, slope = given[2, entry, some], given[3, entry, some]
            mean, deviation = conditional[0, entry, some], conditional[1, entry, some]
            by_z, own = gradient[entry, some], w[entry, some]
            by_location, by_scale = found[0, entry, some], found[1, entry, some]
            by_intercept, by_slope = found[2, entry, some], found[3, entry, some]
            for i in range(each if is_changed[entry, population] else 0):
                # The gradients in the numerator of the mean, and in the precision at a fixed mean.
                by_numerator = by_z[i] * deviation[i] ** 2
                by_precision = -0.5 * deviation[i] ** 2 * (by_z[i] * deviation[i] * own[i] + 1)
                inverse = 1 / scale[i]
                by_location[i] = by_numerator * inverse**2
                by_scale[i] = -2 * (by_precision + by_numerator * (location[i] - mean[i])) * inverse**3
                by_intercept[i] = -by_numerator * p * slope[i]
                score = b - p * (intercept[i] + 2 * slope[i] * mean[i])
                by_slope[i] = by_numerator * score + 2 * by_precision * p * slope[i]


class PartlyCentred:
    """The coordinates w. Its arrays have the axes (batch, entry), with the populations one after another."""

    def __init__(self, hierarchy: Hierarchy, fit: Fit) -> None:
        self._hierarchy = hierarchy
        self._entries = hierarchy.entries
        self._fit = fit

    def _conditional(self, given: np.ndarray) -> np.ndarray:
        found = np.empty((2, *given.shape[1:]))
        _fill_conditional(given, *self._fit, found)
        return found

    def _with_entries(self, z: np.ndarray, entries: np.ndarray) -> np.ndarray:
        found = z.T.copy()
        found[self._entries] = entries
        return found.T

    @np.errstate(all="ignore")
    def standardise(self, z: np.ndarray) -> np.ndarray:
        mean, deviation = self._conditional(self._hierarchy.coefficients(z))
        return self._with_entries(z, (z.T[self._entries] - mean) / deviation)

    @np.errstate(all="ignore")
    def restore(self, w: np.ndarray) -> np.ndarray:
        mean, deviation = self._conditional(self._hierarchy.coefficients(w))
        return self._with_entries(w, mean + deviation * w.T[self._entries])

    @np.errstate(all="ignore")
    def log_stretch(self, z: np.ndarray) -> np.ndarray:
        """log dz/dw for each entry. The Jacobian is triangular, so their sum is its log determinant."""
        return self._with_entries(
            np.zeros_like(z), np.log(self._conditional(self._hierarchy.coefficients(z))[1])
        )

    def log_density(self, in_z: WithGradient, gradient: bool, value: bool = True) -> WithGradient:
        """The log density of w, from that of z, and its gradient if `in_z` has one."""

        @np.errstate(all="ignore")
        def in_w(w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            given = self._hierarchy.coefficients(w)
            mean, deviation = conditional = self._conditional(given)
            own = np.ascontiguousarray(w.T[self._entries])
            values, slopes = in_z(self._with_entries(w, mean + deviation * own))
            if value:
                values = possible(values + np.log(deviation).sum(axis=0))
            if gradient:
                by_z = np.ascontiguousarray(slopes.T[self._entries])
                by_coefficients = np.zeros(given.shape)
                _fill_by_coefficients(given, conditional, own, by_z, *self._fit, by_coefficients)
                slopes = slopes + self._hierarchy.pull_back(w, by_coefficients)
                slopes.T[self._entries] = by_z * deviation
            return values, finite(slopes)

        return in_w


Centring = AsWritten | PartlyCentred


@np.errstate(all="ignore")
def centring_for(target: Target, z: np.ndarray) -> Centring:
    """The coordinates in which to move particles like these few, which have the axes (entry, population, particle).

    p and b come from a regression over the particles of the log likelihood's derivative on the value.
    """
    hierarchy = target.density.hierarchy
    if hierarchy is None:
        return AsWritten()
    _, populations, count = z.shape
    entries = hierarchy.entries
    _, scale, intercept, slope = hierarchy.coefficients(flat(z)).reshape(4, len(entries), populations, count)
    gradient = target.density.likelihood_gradient(flat(z), target.rows, count, target.power)
    values = intercept + slope * z[entries]
    scores = by_population(gradient, populations)[entries] / slope
    deviations = values - values.mean(axis=2, keepdims=True)
    precision = -(deviations * scores).sum(axis=2) / (deviations**2).sum(axis=2)
    pull = scores.mean(axis=2) + precision * values.mean(axis=2)
    # Far from a Normal, as after failures alone, the likelihood is better left out.
    is_usable = (precision * values.std(axis=2) > _LEAST_CORRELATION * scores.std(axis=2)) & np.isfinite(pull)
    # A vague prior can put a scale beyond the range of floating point.
    is_in_range = (np.abs(np.log(scale * slope * scale * slope)) < 400).all(axis=2)
    arrays = (
        np.where(is_usable, precision, 0.0),
        np.where(is_usable, pull, 0.0),
        target.moving()[entries] & is_in_range,
    )
    return PartlyCentred(hierarchy, Fit(*map(np.ascontiguousarray, arrays)))


def centring_of_one(target: Target, z: np.ndarray) -> Centring:
    """For one population, with the axes (particle, entry)."""
    return centring_for(target, z[:: max(len(z) // FITTED_ON, 1)].T[:, None])

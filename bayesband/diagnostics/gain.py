"""How much of a bias in the data a posterior has taken up. Means are on the scale of the link.

A bias b in the cells' observed means y moves the posterior's by K·b, where K = Σ·D·(Σ·D + I)⁻¹ is the linear Bayes gain
(Hartigan, 1969) for the prior covariance Σ of the means and the data's precision D. So a strong prior is respected.

A prior that learns how far to pool, as a hierarchy does, has no fixed gain. It may already have shrunk a bias away, and
taking off K·b would then correct it twice. Such a posterior is narrower than the linear Bayes estimate, which has the
mean m + K·(y - m) for the prior mean m, and the covariance K·D⁻¹. So it is first moved and widened to that estimate.
"""

from typing import NamedTuple

import numpy as np

_FLAT = 1e5  # A prior that is so many standard errors wide is as good as flat.
_NARROWER = 0.8  # Of the linear Bayes variance.


class Bias(NamedTuple):
    """A Normal error in each cell's mean: its own mean, and a factor L of its covariance L·Lᵀ."""

    mean: np.ndarray
    factor: np.ndarray

    def plus(self, other: "Bias") -> "Bias":
        """Of two independent errors."""
        return Bias(self.mean + other.mean, np.hstack([self.factor, other.factor]))


class Gain:
    """From `prior` draws with the axes (draw, cell), and the `precisions` of the cells that have pulls, or are `used`.

    Unless it `is_joint`, it leaves out what the cells share.
    """

    def __init__(self, prior: np.ndarray, used: np.ndarray, precisions: np.ndarray, is_joint: bool) -> None:
        self._used = used
        # In these units the data's precision is 1.
        self._scales = np.ones(prior.shape[1])
        self._scales[used] = precisions**0.5
        self._centre = prior.mean(axis=0)
        self._narrowing = np.minimum(self._scales, _FLAT / (prior.std(axis=0) + 1e-300))
        draws = (prior - self._centre) * self._narrowing
        if is_joint:
            covariance = draws.T @ draws[:, used] / len(draws)
            self._gain = np.linalg.solve(covariance[used] + np.eye(len(used)), covariance.T).T
        else:
            variances = draws[:, used].var(axis=0)
            self._gain = np.zeros((prior.shape[1], len(used)))
            self._gain[used, np.arange(len(used))] = variances / (variances + 1)

    def taken_up(self, bias: Bias) -> Bias:
        """K·b in every cell, for the b of the used ones."""
        gain = self._gain / self._scales[:, None] * self._scales[self._used]
        return Bias(gain @ bias.mean, gain @ bias.factor)

    def of_learned_pooling(
        self, posterior: np.ndarray, observed: np.ndarray, is_well_known: np.ndarray
    ) -> Bias | None:
        """What takes the `posterior` draws to the linear Bayes estimate, if a well known cell's are narrower."""
        used = self._used
        scales, gain = self._scales[used], self._gain[used]
        errors = (posterior[:, used] - observed) * scales
        if not (errors.var(axis=0) < _NARROWER * gain.diagonal())[is_well_known].any():
            return None
        surprise = (observed - self._centre[used]) * self._narrowing[used]
        linear = gain @ surprise - surprise
        missing, directions = np.linalg.eigh(gain - np.cov(errors.T))
        bias = Bias(np.zeros(len(self._scales)), np.zeros((len(self._scales), len(used))))
        bias.mean[used] = (errors.mean(axis=0) - linear) / scales
        bias.factor[used] = directions * np.sqrt(missing.clip(0)) / scales[:, None]
        return bias

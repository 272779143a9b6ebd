"""A posterior whose arms are compared within strata, such as days or devices.

Pooling over strata adds a bias δ_a to arm a's mean, on the scale of a link g. `diagnostics.confounding` estimates it,
as δ ~ N(b, L·Lᵀ). Each draw of θ then gets a draw of δ, and the adjusted mean is

    μ̃_a = g⁻¹(g(μ_a(θ)) - δ_a).

The declared posterior stays as it is, so this works on any model and any engine. It is a Normal approximation.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.core.model import Model, OutcomeTables, Traits
from bayesband.core.posterior import Points, Population, Posterior
from bayesband.core.rows import Rows
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import systematic
from bayesband.posteriors.view import View


class Link(NamedTuple):
    """A canonical link g, its inverse, and the variance function V(μ) = 1/g′(μ)."""

    function: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]


IDENTITY = Link(np.positive, np.positive, np.ones_like)
LOG = Link(lambda mean: np.log(np.maximum(mean, 1e-300)), np.exp, np.positive)
LOGIT = Link(
    lambda mean: scipy.special.logit(np.clip(mean, 1e-300, 1 - 1e-16)),
    scipy.special.expit,
    lambda mean: mean * (1 - mean),
)


class Adjustment(NamedTuple):
    """The bias of pooling.

    Attributes
    ----------
    strata
        What the strata are, such as "days".
    contexts
        Those that have a bias of their own, with the axes (context, entry). With no entries, one bias serves for all.
    bias, factor
        b with the axes (context, arm), and L with the axes (context, arm, noise).
    """

    strata: str
    link: Link
    contexts: np.ndarray
    bias: np.ndarray
    factor: np.ndarray

    @property
    def noise_size(self) -> int:
        return self.factor.shape[-1]

    def applied(self, means: np.ndarray, contexts: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """μ̃, with the axes (batch, arm). `noise` is standard Normal. A context with no data has no bias."""
        shifts = np.zeros(means.shape)
        for context, bias, factor in zip(self.contexts, self.bias, self.factor, strict=True):
            is_here = (contexts[:, : context.size] == context).all(axis=1, keepdims=True)
            if is_here.any():
                shifts += is_here * (bias + noise @ factor.T)
        return self.link.inverse(self.link.function(means) - shifts)


class AdjustedModel(Model):
    """Its parameters are the declared model's θ, and then the noise in δ. A pull depends on θ alone."""

    def __init__(self, model: Model, adjustment: Adjustment) -> None:
        self._model = model
        self._adjustment = adjustment
        self._own = slice(None, -adjustment.noise_size)
        self.arms = model.arms
        self.sign = model.sign

    def with_noise(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([theta, rng.standard_normal((len(theta), self._adjustment.noise_size))])

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.with_noise(self._model.draw_prior(count, rng), rng)

    def log_prior(self, theta: np.ndarray) -> np.ndarray:
        return self._model.log_prior(theta[:, self._own]) - (theta[:, self._own.stop :] ** 2).sum(axis=1) / 2

    def expected_rewards(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        means = self._model.expected_rewards(theta[:, self._own], contexts, rng)
        return self._adjustment.applied(means, contexts, theta[:, self._own.stop :])

    def draw_outcomes(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator, size: int = 1
    ) -> np.ndarray:
        return self._model.draw_outcomes(theta[:, self._own], contexts, rng, size)

    def log_likelihood(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        return self._model.log_likelihood(theta[:, self._own], rows)

    @cached_property
    def traits(self) -> Traits:
        return self._model.traits

    @cached_property
    def tables(self) -> OutcomeTables:
        return _Tables(self._model.tables, self._own)


class _Tables(OutcomeTables):
    def __init__(self, tables: OutcomeTables, own: slice) -> None:
        self.sizes = tables.sizes
        self._tables = tables
        self._own = own

    def listed(self, theta: np.ndarray, arms: np.ndarray, context: np.ndarray) -> np.ndarray:
        return self._tables.listed(theta[:, self._own], arms, context)

    def scalar(self, theta: np.ndarray, arm: int, context: np.ndarray, tolerance: float) -> np.ndarray | None:
        return self._tables.scalar(theta[:, self._own], arm, context, tolerance)


class Adjusted(View):
    model: AdjustedModel

    def __init__(self, posterior: Posterior, adjustment: Adjustment) -> None:
        super().__init__(posterior, AdjustedModel(posterior.model, adjustment))
        self.is_enumerated = False

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        return self.model.with_noise(self.posterior.draw(count, stream), stream.rng)

    def seen_from_here(self, population: Population, size: int, stream: Stream) -> Population:
        theta, weights = population.points.theta, population.weights
        if population.exact:  # A few points hold all the weight, and each needs many draws of δ.
            theta = theta[stream.rng.permutation(systematic(weights, size, stream.rng))]
            weights = np.full(size, 1 / size)
        return Population(Points(self.model, self.model.with_noise(theta, stream.rng)), weights)

    def require_finite_mean(self, context: np.ndarray) -> None:
        self.posterior.require_finite_mean(context)

"""A posterior's log density, as the approximate engines need it.

They work on an unconstrained scale z, a matrix with the axes (batch, entry). The density has three parts:

    log π(z) = log base(z) + log rest(z) + Σ_rows weight · log p(row | θ(z))

The *base* is a distribution that can be drawn from, usually the prior. The *rest* is whatever else the model knows
before any pull. An entry is *idle* if only one arm reads it and the rows lack that arm. Given the others it still has
its prior, so it can be integrated out, and drawn afterwards.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from bayesband.core.rows import Rows

WithGradient = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From z to its log density and the gradient, which is empty unless it was asked for."""


class Density(ABC):
    """The defaults claim no structure. What a model does claim only makes the engines faster.

    Attributes
    ----------
    size, discrete
        The number of entries of z, and a mask of those that are whole numbers.
    has_rest, has_other_data
        Whether there is a rest, and whether that holds observations which are not pulls.
    has_rough_priors
        Whether the prior of an arm's own entries may have several modes, or heavy tails.
    is_hierarchy
        Whether one parameter's prior reads another.
    improper
        The entries of each parameter that has a flat prior, by name.
    """

    size: int
    discrete: np.ndarray
    has_rest = False
    has_other_data = False
    has_rough_priors = False
    is_hierarchy = False
    improper: Mapping[str, slice] = MappingProxyType({})

    @abstractmethod
    def draw_base(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def log_base(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def given(
        self,
        rows: Rows,
        batch: int,
        power: np.ndarray | float = 1.0,
        *,
        idle: bool = True,
        gradient: bool = False,
        value: bool = True,
    ) -> WithGradient:
        """log π for about `batch` values of z at a time, with the rest raised to `power`, and with or without the
        `idle` entries. Without `value`, only the gradient has a meaning.

        If the rows or the power differ by population, z has just `batch` values for each, one after another.
        """

    def constrain(self, z: np.ndarray) -> np.ndarray:
        """θ(z)."""
        return z

    def log_rest(self, z: np.ndarray) -> np.ndarray:
        return np.zeros(len(z))

    def log_posterior(self, z: np.ndarray, rows: Rows, *, idle: bool = True) -> np.ndarray:
        return self.given(rows, len(z), idle=idle)(z)[0]

    def with_gradient(self, z: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.given(rows, len(z), gradient=True)(z)

    def likelihood_gradient(
        self, z: np.ndarray, rows: Rows, batch: int, power: np.ndarray | float
    ) -> np.ndarray:
        """The gradient of what the rows, and the rest raised to `power`, add to the base's log density."""
        with_them = self.given(rows, batch, power, gradient=True, value=False)
        without = self.given(rows.emptied(), batch, 0.0, gradient=True, value=False)
        return with_them(z)[1] - without(z)[1]

    @cached_property
    def typical_log_base(self) -> np.ndarray:
        """`log_base` at draws from the base itself, which say how low a value is surprising."""
        return np.maximum(self.log_base(self.draw_base(1000, np.random.default_rng(0))), -1e300)

    @cached_property
    def hierarchy(self) -> Any:
        """The layers of a location-scale hierarchy, if the model has any."""
        return None

    @cached_property
    def whole_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each discrete entry."""
        return np.empty(0), np.empty(0)

    @cached_property
    def switches(self) -> Any:
        """The discrete switches, if the model has any with few joint values."""
        return None

    @cached_property
    def owners(self) -> np.ndarray:
        """For each entry of z, the one arm that reads it, if nothing else does; or -1."""
        return np.full(self.size, -1)

    @cached_property
    def own_mixtures(self) -> np.ndarray:
        """A mask of the arms' own entries whose prior is a mixture."""
        return np.zeros(self.size, bool)

    def idle(self, rows: Rows) -> np.ndarray:
        """A mask of z's idle entries, with the axes (entry, population)."""
        pulls = rows.pulls(max(self.owners.max(), rows.arms.max(initial=0)) + 1)
        return (self.owners >= 0)[:, None] & (pulls[self.owners] <= 0)

    def draw_own(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """z with the arms' own entries drawn afresh from their prior, given the others."""
        raise NotImplementedError

    def log_likelihood_by_arm(self, rows: Rows, batch: int) -> Callable[[np.ndarray], np.ndarray]:
        """From z, as `given` takes it, to the log likelihood with the axes (arm, batch)."""
        raise NotImplementedError


class PlainDensity(Density):
    """For parameters that are real numbers, so that z is θ. Gradients are central differences."""

    def __init__(self, draw_prior: Callable, log_prior: Callable, log_likelihood: Callable) -> None:
        self._draw_prior = draw_prior
        self._log_prior = log_prior
        self._log_likelihood = log_likelihood
        self.size = draw_prior(1, np.random.default_rng(0)).shape[1]
        self.discrete = np.zeros(self.size, bool)

    def draw_base(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._draw_prior(count, rng)

    def log_base(self, z: np.ndarray) -> np.ndarray:
        return self._log_prior(z)

    def given(
        self, rows: Rows, batch: int, power: Any = 1.0, *, gradient: bool = False, **_: bool
    ) -> WithGradient:  # type: ignore[override]
        rows = rows._replace(weights=rows.weights.reshape(-1))  # There is only ever one population.

        def value(z: np.ndarray) -> np.ndarray:
            return self._log_prior(z) + self._log_likelihood(z, rows)

        def evaluate(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slopes = np.empty((len(z), self.size if gradient else 0))
            for entry in range(slopes.shape[1]):
                step = 1e-6 * (1 + np.abs(z)) * (np.arange(self.size) == entry)
                slopes[:, entry] = (value(z + step) - value(z - step)) / (2 * step[:, entry])
            return value(z), finite(slopes)

        return evaluate


def possible(log_density: np.ndarray) -> np.ndarray:
    """NaN, and the +inf of a density at the edge of its support, count as impossible."""
    is_possible = log_density < np.inf
    return log_density if is_possible.all() else np.where(is_possible, log_density, -np.inf)


def finite(gradient: np.ndarray) -> np.ndarray:
    """A gradient that has overflowed counts as 0, which only makes a move less likely to be accepted."""
    is_finite = np.isfinite(gradient)
    return gradient if is_finite.all() else np.where(is_finite, gradient, 0.0)


def every_value(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """All the vectors of whole numbers between these, with the axes (vector, entry)."""
    sizes = (high - low + 1).astype(int)
    return np.arange(sizes.prod())[:, None] // (sizes.prod() // np.cumprod(sizes)) % sizes + low

"""The distribution that the runs start from, as assessments and as weighted draws."""

import itertools
import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesband.core.actions import Listed
from bayesband.core.posterior import ConjugateArms, Population
from bayesband.information.assess import MOST_EXACT_ARMS, REPORT_DRAWS, assess
from bayesband.information.assessment import Assessment
from bayesband.model import properties
from bayesband.numerics.estimate import Estimate, mean_and_error
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.laws import Law
from bayesband.posteriors.quadrature.posterior import Quadrature
from bayesband.posteriors.reference import Reference

_BLOCKS = 8
_WIDE_CELLS = 40_000_000
_KEPT_ARMS = 1000  # Over all the assessments that are kept.
_CELLS = 200_000  # Draws times arms, where α is exact and the draws only give moments.


class Draws(NamedTuple):
    """Weighted values of θ at one context. If `exact`, they are the distribution itself.

    `means` are the signed mean rewards, and `variances` at least the rewards' own. Both have the axes (draw, arm).
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    exact: bool

    def take(self, which: slice) -> "Draws":
        weights = self.weights[which]
        return Draws(weights / weights.sum(), self.means[which], self.variances[which], self.exact)

    def thinned(self, most: int) -> "Draws":
        return self if self.exact else self.take(slice(None, None, math.ceil(len(self.weights) / most)))

    def estimate(self, figure: Callable[["Draws"], float]) -> Estimate:
        """A figure from all the draws, with an error from its spread over contiguous blocks of them."""
        return self.estimate_by_slice(lambda _, some: figure(self.take(some)))

    def estimate_by_slice(self, figure: Callable[[np.ndarray, slice], float]) -> Estimate:
        """The same, for a figure of a slice of the draws and their weights within it."""
        whole = float(figure(self.weights, slice(None)))
        if self.exact:
            return Estimate(whole)
        edges = np.linspace(0, len(self.weights), _BLOCKS + 1).astype(int)
        blocks = itertools.starmap(slice, itertools.pairwise(edges))
        each = [figure(self.weights[block] / self.weights[block].sum(), block) for block in blocks]
        return Estimate(whole, mean_and_error(np.array(each)).error)


class Prior:
    """The reference's distribution of θ, at any of the runs' `contexts`.

    Attributes
    ----------
    least, greatest
        The limits of a signed reward.
    """

    def __init__(self, reference: Reference, contexts: np.ndarray, stream: Stream) -> None:
        self.problem = reference.problem
        self.posterior = reference.posterior
        self.stream = stream
        self._reference = reference
        self._contexts = contexts
        self._latest: tuple[bytes, Assessment] | None = None
        self._exact: dict[bytes, Assessment] = {}  # Those from draws are too large to keep.
        self._independent: dict[bytes, ConjugateArms | None] = {}
        self.least, self.greatest = -math.inf, math.inf
        if self.problem.actions.has_arms:
            self.least, self.greatest = properties.reward_limits(self.problem, contexts)

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.greatest - self.least)

    @property
    def is_wide(self) -> bool:
        """Whether the arms are too many for `draws`."""
        return len(self.problem.arms) > MOST_EXACT_ARMS

    def is_exact_at(self, context: np.ndarray) -> bool:
        """Whether α, the regrets and the gains need no draws."""
        if self.posterior.is_enumerated:
            return not self.problem.traits.has_simulated_means
        if isinstance(self.posterior, Quadrature):
            return self.problem.actions.are_the_arms and self.posterior.grids(context) is not None
        return self.problem.actions.are_the_arms and self._independent_arms(context) is not None

    def _independent_arms(self, context: np.ndarray) -> ConjugateArms | None:
        if (key := context.tobytes()) not in self._independent:
            self._independent[key] = self.posterior.independent_arms(context)
        return self._independent[key]

    def assessment(self, context: np.ndarray) -> Assessment:
        if context.tobytes() in self._exact:
            return self._exact[context.tobytes()]
        if self._latest is None or self._latest[0] != context.tobytes():
            population = None if self.is_exact_at(context) else self._many_draws
            found = assess(self.posterior, self.problem.actions, context, self.stream, population=population)
            self._latest = context.tobytes(), found
            if not found.is_estimated and len(self._exact) * len(found) < _KEPT_ARMS:
                self._exact[context.tobytes()] = found
        return self._latest[1]

    def sample(self, count: int) -> np.ndarray:
        return self._reference.draw(count, self.stream)

    def population(self, context: np.ndarray) -> Population:
        return self._few_draws if self.is_exact_at(context) else self._many_draws

    @cached_property
    def _few_draws(self) -> Population:
        size = min(max(_CELLS // len(self.problem.arms), 256), REPORT_DRAWS)
        return self.posterior.population(size, self.stream)

    @cached_property
    def _many_draws(self) -> Population:
        if not self._reference.is_direct:
            return self.posterior.refined(REPORT_DRAWS, self.stream)
        traits = self.problem.traits
        is_cheap = (
            traits.has_mean_formula and not traits.has_contexts and isinstance(self.problem.actions, Listed)
        )
        size = 4 * REPORT_DRAWS if is_cheap else REPORT_DRAWS
        if self.is_wide:
            size = max(_WIDE_CELLS // len(self.problem.arms), 500)
        return Population.of(self.problem, self._reference.draw(size, self.stream))

    def draws(self, context: np.ndarray) -> Draws:
        """A variance that is not known is infinite."""
        population = self.population(context)
        every = 1 if population.exact else math.ceil(len(population.weights) / REPORT_DRAWS)
        kept = np.flatnonzero(population.weights)[::every]
        means = population.points.means(context)[kept]
        variances = np.full(means.shape, np.inf)
        if self.is_bounded:  # Bhatia and Davis (2000).
            variances = np.maximum((means - self.least) * (self.greatest - means), 0.0)
        if not self.problem.traits.is_trial and self.problem.reward_variance.formula is not None:
            variances = np.fmin(
                variances, self.problem.reward_variance(population.points.theta[kept], context)
            )
        weights = population.weights[kept]
        by_arm = np.asfortranarray  # Sums and maxima over a few arms are then several times quicker.
        return Draws(weights / weights.sum(), by_arm(means), by_arm(variances), population.exact)

    def law(self, context: np.ndarray) -> Law | None:
        """For independent conjugate arms."""
        if (arms := self._independent_arms(context)) is None:
            return None
        law = families.of_state(type(arms.state)).law
        return law and law(arms.state.table, arms.design, arms.sign)

    @cached_property
    def order(self) -> float:
        """A reward's mean and standard deviation are known to have every moment below this order.

        A moment that is finite under the prior is so under almost every posterior.
        """
        problem = self.problem
        if self.is_bounded or self.posterior.is_enumerated:
            return math.inf
        laws = [self.law(context[None]) for context in self._contexts]
        if all(laws):
            return min(float(law.order()) for law in laws if law)
        if problem.reward_variance.formula is None or problem.observed_data.potentials:
            return 0.0
        return problem.reward_variance.order


def heavy_mean(weights: np.ndarray, values: np.ndarray, order: float) -> np.ndarray:
    """The mean along the first axis of values that are at least 0, and have every moment below `order`.

    Without a variance, draws usually fall short of the mean. So the top 1% also counts as a Pareto tail.
    """
    mean = weights @ values
    if order > 2:
        return mean
    threshold = np.quantile(values, 0.99, axis=0)
    return np.maximum(mean, weights @ np.minimum(values, threshold) + 0.01 * threshold / (order - 1))

"""What the bounds for rare and heavy-tailed rewards need of the prior, at one context."""

import math

import numpy as np

from bayesband.bounds.constants.prior import Draws, Prior, heavy_mean
from bayesband.information.jackknife import standard_error
from bayesband.numerics import ties
from bayesband.numerics.estimate import UNKNOWN, Estimate

_POWERS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_ENOUGH_DRAWS = 30  # Effective ones, behind a moment.
_CELLS = 8000  # Draws times arms, for a sum over all the arms.
_LEAST_CHANCE = 1e-20  # An exact α below this may have been set to 0.


def moment_obstacle(prior: Prior) -> str:
    """Why the prior is not known to have the moments of A1, or nothing if it is."""
    problem = prior.problem
    if not problem.reward.is_observable:
        return "the reward is a function of the parameters, not of what is seen"
    if prior.is_bounded:
        return ""
    if problem.reward_variance.formula is None:
        return "no formula is known for the variance of this unbounded reward"
    has_a_limit = math.isfinite(prior.least) or math.isfinite(prior.greatest)
    needed = 2 if has_a_limit else 4
    if prior.order > needed:
        return ""
    if problem.observed_data.potentials:
        return "a Potential may leave the prior without the moments that an unbounded reward needs"
    return (
        f"with the prior on {problem.reward_variance.heavy_priors(needed)}, a reward's mean and standard deviation "
        f"are not known to have a finite moment above order {needed}. A bounded prior has it, such as a Uniform; so "
        f"do a Gamma with alpha > {needed} on a rate, and a Student-t with nu > {needed} on a mean"
    )


def _powers_of_prob_best(prior: Prior, context: np.ndarray, q: float) -> Estimate:
    """Σ α^q - 1. From draws it would be too low, so each arm counts as the best in one more of them."""
    assessment = prior.assessment(context)
    allowance = assessment.resolution() or _LEAST_CHANCE * (not prior.posterior.is_enumerated)
    sums = (np.minimum(assessment.replicated_prob_best() + allowance, 1) ** q).sum(axis=1)
    even = len(assessment) ** (1 - q)
    return Estimate(max(min(sums[0], even) - 1, 0.0), float(standard_error(sums)))


def range_factor(prior: Prior, context: np.ndarray) -> Estimate:
    """A6's bound over √T: r·√(2·√K·(Σ √α - 1)), for rewards within a range r."""
    if not prior.is_bounded:
        return UNKNOWN
    budget = _powers_of_prob_best(prior, context, 0.5)
    return budget.times(2 * math.sqrt(len(prior.problem.arms))).root().times(prior.greatest - prior.least)


def _square_above(
    level: float, means: np.ndarray, variances: np.ndarray, least: float, greatest: float
) -> np.ndarray:
    """At least E(R - level)₊², for a reward with this mean and variance, between these limits."""
    if level >= greatest:
        return np.zeros(means.shape)
    found = np.minimum(variances + np.maximum(means - level, 0) ** 2, (greatest - level) ** 2)
    if math.isfinite(greatest - least):  # A convex function lies under its chord.
        found = np.minimum(found, np.maximum(means - least, 0) / (greatest - least) * (greatest - level) ** 2)
    return found


def _of_the_best_arm(draws: Draws) -> Draws:
    """With one column. Of tied arms it takes the largest variance."""
    variances = np.where(ties.are_highest(draws.means), draws.variances, 0.0)
    return draws._replace(means=draws.means.max(axis=1)[:, None], variances=variances.max(axis=1)[:, None])


class _Norm:
    """(Σ_a E value_a^p)^(1/p), for `values` with the axes (draw, arm) that have every moment below `order`."""

    def __init__(self, draws: Draws, values: np.ndarray, order: float) -> None:
        self._draws = draws
        self._order = order
        self._largest = float(values.max())
        self._is_trivial = not 0 < self._largest < np.inf
        with np.errstate(all="ignore"):
            logs = np.log(values / self._largest)
        # Single precision is far finer than the draws' own error, and its exp is quicker.
        self._logs = logs if draws.exact else logs.astype(np.float32)

    def _terms(self, power: float) -> np.ndarray:
        with np.errstate(under="ignore"):
            return np.exp(power * self._logs).sum(axis=1, dtype=float)

    def _of(self, weights: np.ndarray, terms: np.ndarray, power: float) -> float:
        return float(self._largest * heavy_mean(weights, terms, self._order / power) ** (1 / power))

    def at(self, power: float) -> float:
        """Infinite where it may be, or where the draws cannot measure it."""
        if self._is_trivial:
            return self._largest
        if power >= self._order:
            return math.inf
        weights = self._draws.weights
        terms = self._terms(power)
        needed = min(_ENOUGH_DRAWS, len(terms) / 8)
        is_measured = self._draws.exact or _effective_draws(weights, terms, self._order / power) >= needed
        return self._of(weights, terms, power) if is_measured else math.inf

    def estimate(self, power: float) -> Estimate:
        """With its error, at a power where it is finite."""
        if self._is_trivial:
            return Estimate(self._largest)
        terms = self._terms(power)
        return self._draws.estimate_by_slice(lambda weights, some: self._of(weights, terms[some], power))


def _effective_draws(weights: np.ndarray, terms: np.ndarray, order: float) -> float:
    """How many draws carry a mean. `heavy_mean` allows for the top of a tail that has no variance."""
    shares = weights * (terms if order > 2 else np.minimum(terms, np.quantile(terms, 0.99)))
    return shares.sum() ** 2 / max(shares @ shares, 1e-300)


class _SecondMoments:
    """u = E[(R_A* - c)₊² | θ] lies `above` the level c, and w_a = E[(c - R_a)₊² | θ] `below` it."""

    def __init__(self, prior: Prior) -> None:
        self._least = prior.least
        self._greatest = prior.greatest
        self.order_above = math.inf if math.isfinite(prior.greatest) else prior.order / 2
        self.order_below = math.inf if math.isfinite(prior.least) else prior.order / 2

    def above(self, best: Draws, level: float) -> _Norm:
        u = _square_above(level, best.means, best.variances, self._least, self._greatest)
        return _Norm(best, u, self.order_above)

    def below(self, draws: Draws, level: float) -> _Norm:
        w = _square_above(-level, -draws.means, draws.variances, -self._greatest, -self._least)
        return _Norm(draws, w, self.order_below)


def _levels(prior: Prior, best: Draws) -> list[float]:
    """The values of c to try: the rewards' limits, and the best arm's mean unless that is nearly at one of them."""
    limits = [each for each in (prior.least, prior.greatest) if math.isfinite(each)]
    mean = float(best.weights @ best.means[:, 0])
    near = math.sqrt(best.weights @ best.variances[:, 0]) / 4
    return limits if any(abs(mean - limit) < near for limit in limits) else [*limits, mean]


def moment_factor(prior: Prior, context: np.ndarray, draws: Draws) -> Estimate:
    """A1's bound over √T: the least √(2·G·B) on a grid of q and c, where

    G = K^q·‖u‖_{1/(1-q)} + (Σ_a E w_a^{1/q})^q        B = (Σ α^q - 1)/(q·(1 - q))
    """
    moments = _SecondMoments(prior)
    arms = len(prior.problem.arms)
    best = _of_the_best_arm(draws)
    draws = draws.thinned(max(_CELLS // draws.means.shape[1], 256))
    # A heavy tail leaves only a narrow range of q, whose middle the grid may miss.
    middle = (1 / moments.order_below + 1 - 1 / moments.order_above) / 2
    powers = [*_POWERS, middle]
    budgets = [_powers_of_prob_best(prior, context, q).times(1 / (q * (1 - q))) for q in powers]
    if not any(budget.value for budget in budgets):
        return Estimate(0.0)

    norms = [(moments.above(best, c), moments.below(draws, c)) for c in _levels(prior, best)]
    sizes = np.array([[arms**q * u.at(1 / (1 - q)) + w.at(1 / q) for q in powers] for u, w in norms])
    if not draws.exact:  # No draw has met the rare rewards that decide the best arm.
        sizes[sizes == 0] = np.inf
    products = sizes * [budget.value for budget in budgets]
    if not np.isfinite(products).any():
        return UNKNOWN
    row, column = np.unravel_index(np.nanargmin(products), products.shape)
    u, w = norms[row]
    q = powers[column]
    size = u.estimate(1 / (1 - q)).times(arms**q).plus(w.estimate(1 / q))
    return size.times(budgets[column]).times(2).root()


def best_second_moment(prior: Prior, draws: Draws) -> Estimate:
    """A5's E (R_A* - c)², for rewards that are at least c."""
    if not math.isfinite(prior.least):
        return UNKNOWN
    u = _SecondMoments(prior).above(_of_the_best_arm(draws), prior.least)
    return u.estimate(1.0) if 0 < u.at(1.0) < math.inf else UNKNOWN


def mean_variances(draws: Draws, order: float) -> np.ndarray:
    """Var(μ_a), for means that have every moment below `order`."""
    return heavy_mean(draws.weights, (draws.means - draws.weights @ draws.means) ** 2, order / 2)


def staleness_cost(prior: Prior, context: np.ndarray, draws: Draws, order: float) -> Estimate:
    """D1's S = Σ_a √(α·(1 - α))·sd(μ_a - mean_b μ_b): the most that each round of lag can cost."""
    if order <= 2:
        return UNKNOWN
    assessment = prior.assessment(context)
    alpha = assessment.replicated_prob_best()
    spreads = np.sqrt(np.minimum(alpha * (1 - alpha) + assessment.resolution(), 0.25))
    centred = draws._replace(means=draws.means - draws.means.mean(axis=1, keepdims=True))
    found = centred.estimate(lambda some: spreads[0] @ np.sqrt(mean_variances(some, order)))
    return found.plus(Estimate(0.0, float(standard_error(spreads @ np.sqrt(mean_variances(centred, order))))))

"""The outcomes that a simulated run's gain sums over, and their chances under each of its points.

Few enough outcomes are listed. Otherwise the sum is over a stratified sample: outcomes are simulated from the
posterior predictive distribution q, sorted, and one is taken from each stratum. One whose stratum has the chance s
stands in the table as s·p(y | θ)/q(y), so the table stays right while the points' weights change.
"""

import numpy as np
import scipy.special

from bayesband.model.problem import Problem

SIMULATED = 256
_MOST_LISTED = 32
# A gain comes from an outcome's tails, so their strata are the smaller.
_EDGES = np.rint(SIMULATED * scipy.special.ndtr([-np.inf, *np.linspace(-2.1, 2.1, 9), np.inf])).astype(int)
_CHANCES = np.diff(_EDGES) / SIMULATED


def are_listed(problem: Problem) -> bool:
    sizes = problem.tables.sizes
    return bool(sizes[0] <= _MOST_LISTED and (sizes == sizes[0]).all())


def count(problem: Problem) -> int:
    """For each arm. A success or a failure needs none, if its chance is the mean reward."""
    if problem.traits.is_trial and problem.traits.reward_is_outcome:
        return 0
    return int(problem.tables.sizes[0]) if are_listed(problem) else len(_CHANCES)


def stratified(
    problem: Problem, theta: np.ndarray, arms: np.ndarray, context: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Outcomes with the axes (arm, stratum, entry), from `SIMULATED` draws of θ."""
    drawn = problem.draw_outcomes(theta, context, rng)[:, arms].swapaxes(0, 1)
    ranks = rng.integers(_EDGES[:-1], _EDGES[1:], (len(arms), len(_CHANCES)))
    chosen = np.take_along_axis(drawn[:, :, 0].argsort(axis=1), ranks, axis=1)
    return drawn[np.arange(len(arms))[:, None], chosen]


def chances(log_likelihood: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The table of a stratified sample, from log p(y | θ) with the axes (..., stratum, point)."""
    log_likelihood = np.where(weights > 0, log_likelihood, -np.inf)
    likelihood = np.exp(log_likelihood - np.maximum(log_likelihood.max(axis=-1, keepdims=True), -1e300))
    return likelihood * (_CHANCES / np.maximum(likelihood @ weights, 1e-200))[..., None]

"""The outcomes that a simulated run's gain sums over, and their chances under each of its points.

Few enough outcomes are listed. Under quadrature, a number with a smooth distribution has the nodes of a trapezoid rule.
Otherwise the sum is over a stratified sample: outcomes are simulated from the posterior predictive distribution q,
sorted, and one is taken from each stratum. One whose stratum has the chance s stands in the table as s·p(y | θ)/q(y),
so the table stays right while the points' weights change.
"""

import numpy as np
import scipy.special

from bayesband.model.problem import Problem

SIMULATED = 256
_MOST_LISTED = 32
# A gain comes from an outcome's tails, so their strata are the smaller.
_EDGES = np.rint(SIMULATED * scipy.special.ndtr([-np.inf, *np.linspace(-2.1, 2.1, 10), np.inf])).astype(int)
_CHANCES = np.diff(_EDGES) / SIMULATED
_STEP = 0.75
_SCORES = _STEP * (np.arange(len(_CHANCES)) - len(_CHANCES) // 2)
_RANKS = (SIMULATED * scipy.special.ndtr(np.arange(-2, 3))).astype(int)
_MISSING_MASS = 0.005


def are_listed(problem: Problem) -> bool:
    sizes = problem.tables.sizes
    return bool(sizes[0] <= _MOST_LISTED and (sizes == sizes[0]).all())


def count(problem: Problem) -> int:
    """For each arm. A success or a failure needs none, if its chance is the mean reward."""
    if problem.traits.is_trial and problem.traits.reward_is_outcome:
        return 0
    return int(problem.tables.sizes[0]) if are_listed(problem) else len(_CHANCES)


def stratified(drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Outcomes with the axes (arm, stratum, entry), from `SIMULATED` ones with the axes (draw, arm, entry)."""
    drawn = drawn.swapaxes(0, 1)
    ranks = rng.integers(_EDGES[:-1], _EDGES[1:], (len(drawn), len(_CHANCES)))
    chosen = np.take_along_axis(drawn[:, :, 0].argsort(axis=1), ranks, axis=1)
    return drawn[np.arange(len(drawn))[:, None], chosen]


def chances(log_likelihood: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The table of a stratified sample, from log p(y | θ) with the axes (..., stratum, point)."""
    log_likelihood = np.where(weights > 0, log_likelihood, -np.inf)
    likelihood = np.exp(log_likelihood - np.maximum(log_likelihood.max(axis=-1, keepdims=True), -1e300))
    return likelihood * (_CHANCES / np.maximum(likelihood @ weights, 1e-200))[..., None]


@np.errstate(all="ignore")
def trapezoid(drawn: np.ndarray, least: float, is_whole: bool) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a scalar outcome, placed by `SIMULATED` draws of it.

    Counts are evenly spaced. Other nodes are centre + scale·sinh(k·t)/k at evenly spaced t, where k grows with the
    tails; on the log scale, if the outcome has a `least` value.
    """
    quantiles = np.sort(drawn)[_RANKS]
    if is_whole:
        stride = np.ceil((quantiles[4] - quantiles[0] + 1) / 4 * _STEP)
        first = max(quantiles[2] - stride * (len(_SCORES) // 2), least)
        return first + stride * np.arange(len(_SCORES)), np.full(len(_SCORES), stride)
    lowest, low, centre, high, highest = quantiles if least == -np.inf else np.log(quantiles - least)
    tails = np.arccosh(np.clip((highest - lowest) / (high - low) / 2, 1.001, 1.5))
    scale = (high - low) / 2 / np.sinh(tails)
    nodes = centre + scale * np.sinh(tails * _SCORES)
    weights = _STEP * scale * tails * np.cosh(tails * _SCORES)
    return (nodes, weights) if least == -np.inf else (least + np.exp(nodes), weights * np.exp(nodes))


def holds_the_mass(table: np.ndarray, weights: np.ndarray) -> bool:
    """Whether each point's chances add up to 1, on average. `table` has the axes (point, outcome)."""
    return bool(weights @ np.abs(table.sum(axis=1) - 1) < _MISSING_MASS)

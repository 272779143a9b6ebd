"""The outcomes that a simulated run's gain sums over, and their chances under each of its points.

Few enough outcomes are listed. Under quadrature, a number with a smooth distribution has the nodes of a trapezoid rule.
Otherwise the sum is over a stratified sample: outcomes are simulated from the posterior predictive distribution q,
sorted, and one is taken from each stratum. One whose stratum has the chance s stands in the table as s·p(y | θ)/q(y),
so the table stays right while the points' weights change.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.core.rows import Rows
from bayesband.model.problem import Problem

SIMULATED = 256
_COUNT = 11
_MOST_LISTED = 32
_TRIES = 6
_MORE_DRAWS = 8
_MOST_DRAWS = 16_384
_LEAST_OTHERS = 16
_STEP = 0.75
_SCORES = _STEP * (np.arange(_COUNT) - _COUNT // 2)
_RANKS = (SIMULATED * scipy.special.ndtr(np.arange(-2, 3))).astype(int)
_MISSING_MASS = 0.005
# Edges for each number of strata. A gain comes from an outcome's tails, so their strata are the smaller.
_LEVELS = {
    n: scipy.special.ndtr([-np.inf, *np.linspace(-2.1, 2.1, n - 1), np.inf]) for n in (_COUNT - 1, _COUNT)
}


def are_listed(problem: Problem) -> bool:
    sizes = problem.tables.sizes
    return bool(sizes[0] <= _MOST_LISTED and (sizes == sizes[0]).all())


def count(problem: Problem) -> int:
    """For each arm. A success or a failure needs none, if its chance is the mean reward."""
    if problem.traits.is_trial and problem.traits.reward_is_outcome:
        return 0
    return int(problem.tables.sizes[0]) if are_listed(problem) else _COUNT


class Predictive(NamedTuple):
    """One run's posterior at one `context`, as weighted points.

    `draw` gives so many draws of θ, and `score` the rows' log likelihood, with the axes (point, row).
    """

    problem: Problem
    context: np.ndarray
    weights: np.ndarray
    draw: Callable[[int], np.ndarray]
    score: Callable[[Rows], np.ndarray]
    rng: np.random.Generator

    def simulate(self, count: int) -> np.ndarray:
        """With the axes (draw, arm, entry)."""
        return self.problem.draw_outcomes(self.draw(count), self.context, self.rng)


def by_a_sample(predictive: Predictive, arms: np.ndarray, means: np.ndarray) -> np.ndarray | None:
    """Tables with the axes (arm, point, outcome), for arms whose signed `means` have the axes (arm, point).

    None if no sample serves, as when a very rare outcome carries the reward.
    """
    tables = np.empty((*means.shape, _COUNT))
    left = np.arange(len(arms))
    size = SIMULATED
    for _ in range(_TRIES):
        simulated = predictive.simulate(size)
        samples = [_stratified(simulated[:, arm], predictive.rng) for arm in arms[left]]
        if (is_scarce := np.array([each is None for each in samples])).any():
            size = min(_MORE_DRAWS * size, _MOST_DRAWS)
        if len(some := left[~is_scarce]):
            values, strata = map(np.array, zip(*filter(None, samples), strict=True))
            rows = Rows.once(arms[some].repeat(_COUNT), values.reshape(strata.size, -1), predictive.context)
            tables[some] = _chances(
                predictive.score(rows).T.reshape(*strata.shape, -1), strata, predictive.weights
            )
            some = some[~_show_the_rewards(predictive, rows, tables[some], means[some], 0.3)]
        if not len(left := np.append(some, left[is_scarce])):
            return tables
    return None


def _stratified(simulated: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
    """Outcomes, and the chances of their strata; or None, if more draws are needed.

    A value that most pulls show, such as no purchase, comes first and has no chance here. The strata are the others'.
    """
    ordered = simulated[simulated[:, 0].argsort()]
    usual = ordered[len(ordered) // 2]
    others = ordered[(ordered != usual).any(axis=1)]
    has_an_atom = 2 * len(others) < len(ordered)
    if len(others) < _LEAST_OTHERS:
        return None
    pool, levels = (others, _LEVELS[_COUNT - 1]) if has_an_atom else (ordered, _LEVELS[_COUNT])
    strata = levels[1:] - levels[:-1]
    values = pool[((levels[:-1] + strata * rng.random(len(strata))) * len(pool)).astype(int)]
    return (np.vstack([usual, values]), np.append(0.0, strata)) if has_an_atom else (values, strata)


def _chances(log_likelihood: np.ndarray, strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From log p(y | θ) with the axes (arm, stratum, point). An atom's own chance is known exactly."""
    log_likelihood = np.where(weights > 0, log_likelihood, -np.inf)
    highest = np.maximum(log_likelihood.max(axis=2), -1e300)
    likelihood = np.exp(log_likelihood - highest[:, :, None])
    average = np.maximum(likelihood @ weights, 1e-200)
    atom = np.where(strata[:, 0] == 0, average[:, 0] * np.exp(np.minimum(highest[:, 0], 0)), 0.0)
    strata = strata * (1 - atom[:, None])
    strata[:, 0] += atom
    return (likelihood * (strata / average)[:, :, None]).swapaxes(1, 2)


def _show_the_rewards(
    predictive: Predictive, rows: Rows, tables: np.ndarray, means: np.ndarray, least: float
) -> np.ndarray:
    """Whether each arm's table has met the outcomes that its mean reward turns on.

    Under a whole table, a point's average reward is its mean. So the regression of the one on the other has a slope of
    1, and a table must reach the `least` slope. Rewards that a pull does not show pass.
    """
    problem, weights = predictive.problem, predictive.weights
    rewards = problem.sign * problem.realised_rewards(rows).reshape(len(means), -1)
    centres = (means @ weights)[:, None]
    averages = (tables @ (rewards - centres)[:, :, None])[:, :, 0]
    variances = (means - centres) ** 2 @ weights
    is_constant = variances <= 1e-20 * centres[:, 0] ** 2
    return is_constant | ~((averages * (means - centres)) @ weights < least * variances)


@np.errstate(all="ignore")
def by_the_trapezoid_rule(predictive: Predictive, arm: int, means: np.ndarray) -> np.ndarray | None:
    """One arm's table, or None if the nodes miss some of the mass. Simulated outcomes place the nodes.

    Counts are evenly spaced. Other nodes are centre + scale·sinh(k·t) at evenly spaced t, where k grows with the
    tails; on the log scale, if the outcome has a least value.
    """
    [least, *others], _, [is_whole, *_] = (each[arm] for each in predictive.problem.outcomes.limits)
    if others:
        return None
    quantiles = np.sort(predictive.simulate(SIMULATED)[:, arm, 0])[_RANKS]
    if is_whole:
        widths = np.ceil((quantiles[4] - quantiles[0] + 1) / 4 * _STEP)
        nodes = max(quantiles[2] - widths * (_COUNT // 2), least) + widths * np.arange(_COUNT)
    else:
        lowest, low, centre, high, highest = quantiles if least == -np.inf else np.log(quantiles - least)
        tails = np.arccosh(np.clip((highest - lowest) / (high - low) / 2, 1.001, 1.5))
        scale = (high - low) / 2 / np.sinh(tails)
        nodes = centre + scale * np.sinh(tails * _SCORES)
        widths = _STEP * scale * tails * np.cosh(tails * _SCORES)
        if least > -np.inf:
            nodes, widths = least + np.exp(nodes), widths * np.exp(nodes)
    rows = Rows.once(np.full(_COUNT, arm), nodes[:, None], predictive.context)
    table = np.exp(predictive.score(rows)) * widths
    holds_the_mass = predictive.weights @ np.abs(table.sum(axis=1) - 1) < _MISSING_MASS
    return (
        table
        if holds_the_mass and _show_the_rewards(predictive, rows, table[None], means[None], 0.85)[0]
        else None
    )

"""The outcomes that a simulated run's gain sums over, and their chances under each of its points.

Few enough outcomes are listed. Under quadrature, a number with a smooth distribution has the nodes of a trapezoid rule.
Otherwise the sum is over a stratified sample: outcomes are simulated from the posterior predictive distribution q,
sorted, and one is taken from each stratum. One whose stratum has the chance s stands in the table as s·p(y | θ)/q(y),
so the table stays right while the points' weights change.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.core.rows import Rows
from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel

SIMULATED = 256
_COUNT = 11
_MOST_LISTED = 32
_SIZES = (SIMULATED, 2048, 16_384, 16_384, 16_384)  # Of each try.
_LEAST_DRAWS = 16
_LEAST_STRATA = 3.5
_LEAST_EXPLAINED = 0.2
_BY_DISTANCE = 0.5
_STEP = 0.75
_SCORES = _STEP * (np.arange(_COUNT) - _COUNT // 2)
_RANKS = (SIMULATED * scipy.special.ndtr(np.arange(-2, 3))).astype(int)
_MISSING_MASS = 0.005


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
    for size in _SIZES:
        values, strata = _stratified(predictive.simulate(size)[:, arms[left]], predictive.rng)
        rows = Rows.once(arms[left].repeat(_COUNT), values.reshape(strata.size, -1), predictive.context)
        tables[left] = found = _chances(
            predictive.score(rows).T.reshape(*strata.shape, -1), strata, predictive.weights
        )
        chances, divergences = _divergences(found, predictive.weights)
        is_whole = _explain_the_means(predictive, rows, chances, divergences, means[left])
        is_whole &= np.ptp(values, axis=1).any(axis=1)
        left = left[~(is_whole & _are_well_spread(chances * (strata > 0), divergences, size))]
        if not len(left):
            return tables
    return None


def _stratified(simulated: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Outcomes, and the chances of their strata, with the axes (arm, stratum) first.

    A value that most pulls show, such as no purchase, comes first and has no chance here. The strata are the others'.
    """
    count, arms, _ = simulated.shape
    each_arm = np.arange(arms)[:, None]
    ordered = simulated[simulated[:, :, 0].T.argsort(), each_arm]
    is_other = (ordered != ordered[:, count // 2, None]).any(axis=2)
    ranks, strata = _strata(ordered[:, :, 0].copy(), is_other, rng.random((arms, _COUNT)))
    return ordered[each_arm, ranks], strata


@kernel(entry=True)
def _strata(ordered: np.ndarray, is_other: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rank from each stratum, and its chance.

    A gain comes from an outcome's tails, so the strata are even in a measure that favours extreme ranks, and far values
    as Neyman's allocation does.
    """
    arms, count = ordered.shape
    ranks, strata = np.full((arms, _COUNT), count // 2), np.zeros((arms, _COUNT))
    pool, measure = np.empty(count, np.int64), np.zeros(count + 1)
    for arm in range(arms):
        has_an_atom = 0 < 2 * is_other[arm].sum() < count
        size = 0
        for rank in range(count):
            pool[size] = rank
            size += is_other[arm, rank] or not has_an_atom
        _fill_measure(ordered[arm], pool[:size], measure)
        low, place = 0.0, 0
        for stratum in range(has_an_atom, _COUNT):
            level = measure[size] * (stratum + 1 - has_an_atom) / (_COUNT - has_an_atom)
            while place < size - 1 and measure[place + 1] < level:
                place += 1
            high = place + (level - measure[place]) / (measure[place + 1] - measure[place])
            ranks[arm, stratum] = pool[min(int(low + uniforms[arm, stratum] * (high - low)), size - 1)]
            strata[arm, stratum] = (high - low) / size
            low = high
    return ranks, strata


@kernel(allocates=False)
def _fill_measure(values: np.ndarray, pool: np.ndarray, measure: np.ndarray) -> None:
    """Its running total over the pool. The arcsine density gives the ranks their part."""
    size, median = len(pool), values[pool[len(pool) // 2]]
    total = 1e-300
    for rank in pool:
        total += abs(values[rank] - median)
    for place, rank in enumerate(pool):
        by_rank = 1 / math.pi / math.sqrt((place + 0.5) * (size - place - 0.5))
        measure[place + 1] = measure[place] + by_rank + _BY_DISTANCE * abs(values[rank] - median) / total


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


def _divergences(tables: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each outcome's chance, and the χ² divergence of the posterior after it. Both have the axes (arm, outcome)."""
    chances = weights @ tables
    return chances, np.maximum(weights @ tables**2 / np.maximum(chances**2, 1e-300) - (1 + 1e-12), 0.0)


def _are_well_spread(strata: np.ndarray, divergences: np.ndarray, draws: int) -> np.ndarray:
    """Whether an arm's information rests on several strata, and on enough of the `draws` to know their chances."""
    capped = np.minimum(divergences, 1.0)
    parts = strata * capped
    total = parts.sum(axis=1) ** 2
    return (total >= _LEAST_STRATA * np.vecdot(parts, parts)) & (
        draws * total >= _LEAST_DRAWS * np.vecdot(parts, capped)
    )


def _explain_the_means(
    predictive: Predictive, rows: Rows, chances: np.ndarray, divergences: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Whether each arm's table has met the outcomes that its mean reward turns on.

    A whole table obeys Var(mean reward) ≤ E[χ²]·Var(reward) (Chapman and Robbins, 1951), and one that misses them falls
    far short. A mean absolute deviation stands in on the left, since no small sample meets the far points' outcomes.
    Rewards that a pull does not show pass.
    """
    rewards = predictive.problem.realised_rewards(rows).reshape(chances.shape)
    noise = np.vecdot(chances, (rewards - np.vecdot(chances, rewards)[:, None]) ** 2)
    centres = means @ predictive.weights
    spreads = np.abs(means - centres[:, None]) @ predictive.weights
    is_constant = spreads <= 1e-10 * np.abs(centres)
    return is_constant | ~(np.vecdot(chances, divergences) * noise < _LEAST_EXPLAINED * spreads**2)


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
    found = _divergences(table[None], predictive.weights)
    return table if holds_the_mass and _explain_the_means(predictive, rows, *found, means[None])[0] else None

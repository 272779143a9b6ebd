"""Normal-InverseGamma posteriors for Normal outcomes of unknown variance.

With v ~ InverseGamma(a, b), a mean ~ Normal(m, v/κ) and y ~ Normal(mean, c·v), one outcome gives

    κ' = κ + 1/c      m' = m + (y - m) / (c·κ')      a' = a + 1/2      b' = b + κ·(y - m)² / (2·c·κ')

(Gelman and others, 2013, section 3.3). A mean's cell holds (m, κ, v's cell), and a variance's (a, b, -1), or -2 if the
parameter is the precision. A design row is (the mean's cell, v's cell, c).

A prior with no scale would make an arm certain after one pull, or after two that are close. So there b is moderated by
empirical Bayes, in the spirit of Smyth (2004): see `_rate`. This fades as 1/n, and is the same in any units.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesband.errors import ModelError
from bayesband.model.conjugacy.normal_variance import LEAST_RATE, NAME, SCALE_FREE
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import gamma, normal
from bayesband.posteriors.conjugate import laws, shapes
from bayesband.posteriors.conjugate import normal as known_noise
from bayesband.posteriors.conjugate.family import Family, TrueArm

mean = known_noise.mean
_BORROWED_FREEDOM = 3.0
_UNKNOWN_VARIANCE = 1e24  # While all outcomes are equal.


class NormalVariance(NamedTuple):
    table: np.ndarray


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    cell = int(row[0])
    variance = int(row[1])
    added = weight / row[2]
    surprise = value - table[cell, 0]
    share = added / (table[cell, 1] + added)
    table[variance, 0] += weight / 2
    table[variance, 1] += table[cell, 1] * share * surprise**2 / 2
    table[cell, 0] += share * surprise
    table[cell, 1] += added


@kernel(allocates=False)
def _typical_variance(table: np.ndarray) -> float:
    """The geometric mean of the arms' sample variances, by degrees of freedom, and of that between their means."""
    logs = freedom = arms = centre = squares = 0.0
    for cell in range(len(table)):
        variance = int(table[cell, 2])
        if variance < 0 or table[variance, 2] != SCALE_FREE or table[variance, 0] == 1:
            continue
        arms += 1
        gap = table[cell, 0] - centre
        centre += gap / arms
        squares += gap * (table[cell, 0] - centre)
        own = 2 * table[variance, 0] - 3
        if own > 0 and table[variance, 1] > LEAST_RATE:
            logs += own * math.log(2 * table[variance, 1] / own)
            freedom += own
    if squares > LEAST_RATE:
        logs += math.log(squares / (arms - 1))
        freedom += 1
    return math.exp(logs / freedom) if freedom else _UNKNOWN_VARIANCE


@kernel(allocates=False)
def _rate(table: np.ndarray, variance: int, typical: float) -> float:
    """b; or, under a prior with no scale, a·s², where log s² is the arm's own shrunk towards the `typical` one."""
    a, b = table[variance, 0], table[variance, 1]
    if table[variance, 2] != SCALE_FREE or a == 1:
        return b
    own = 2 * a - 3  # The pulls, less one.
    if own <= 0 or b <= LEAST_RATE:
        return _BORROWED_FREEDOM * typical / 2
    return a * typical * (2 * b / own / typical) ** (own / (own + _BORROWED_FREEDOM))


@kernel(allocates=False, entry=True)
def _own_rate(table: np.ndarray, variance: int) -> float:
    """`_rate` for one arm. Only a prior with no scale costs a pass over the others."""
    return _rate(table, variance, _typical_variance(table) if table[variance, 2] == SCALE_FREE else 0.0)


@kernel(allocates=False)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    typical = _typical_variance(table)
    for cell in range(len(table)):
        if table[cell, 2] < 0:
            precision = gamma(random, table[cell, 0], _rate(table, cell, typical))
            cells[cell] = 1 / precision if table[cell, 2] == -1 else precision
    for cell in range(len(table)):
        if table[cell, 2] >= 0:
            other = int(table[cell, 2])
            variance = cells[other] if table[other, 2] == -1 else 1 / cells[other]
            cells[cell] = table[cell, 0] + normal(random) * math.sqrt(variance / table[cell, 1])


@kernel(allocates=False, inline=True, entry=True)
def pull(truth: TrueArm, row: np.ndarray, random: np.ndarray) -> float:
    return truth.mean + truth.noise * normal(random)


@kernel(allocates=False)
def observe_pulls(
    table: np.ndarray, truth: TrueArm, row: np.ndarray, count: float, random: np.ndarray
) -> float:
    """The squares about the average are σ² times a chi-squared draw, and half of them over c adds to b."""
    average = truth.mean + truth.noise * normal(random) / math.sqrt(count)
    observe(table, row, average, count)
    if count > 1:
        table[int(row[1]), 1] += truth.noise**2 * gamma(random, (count - 1) / 2, row[2])
    return count * average


def forget(table: np.ndarray, prior: np.ndarray, share: float) -> np.ndarray:
    """a, b and κ mix in these shares. Joining a mean's two squares into one leaves a rest, which adds to b."""
    found = prior + share * (table - prior)
    means = table[:, 2] >= 0
    found[means, :2] = known_noise.forget(table[means], prior[means], share)
    weights = share * table[means, 1] * (1 - share) * prior[means, 1] / found[means, 1]
    np.add.at(
        found[:, 1], table[means, 2].astype(int), weights * (table[means, 0] - prior[means, 0]) ** 2 / 2
    )
    return found


def require_finite_mean(table: np.ndarray, design: np.ndarray) -> None:
    if (table[design[:, 1].astype(int), 0] <= 0.5).any():
        raise ModelError(
            "the expected reward is not finite: the mean's marginal is a Student-t with at most one degree of "
            "freedom while the variance's prior has alpha ≤ 1/2; raise alpha, or first observe each arm"
        )


def independent(table: np.ndarray, design: np.ndarray) -> tuple[NormalVariance, np.ndarray] | None:
    return (NormalVariance(table), design) if shapes.distinct_cells(design[:, 0], design[:, 1]) else None


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    cell = int(row[0])
    variance = int(row[1])
    shape[0] = sign * table[cell, 0]
    shape[1] = 2 * _own_rate(table, variance) / table[cell, 1]
    shape[2] = 2 * table[variance, 0]
    shape[3] = shapes.STUDENT
    return shape[0]


@kernel(allocates=False, inline=True)
def sharpness(table: np.ndarray, row: np.ndarray) -> float:
    return math.sqrt((1 + 1 / (row[2] * table[int(row[0]), 1])) * (1 + 0.5 / table[int(row[1]), 0]))


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    """A Student-t, integrated over the inverse hyperbolic sine of the outcome."""
    cell = int(row[0])
    freedom = 2 * table[int(row[1]), 0]
    depth = 40.0 if precise else 16.0
    step = 0.6 * shapes.node_spacing(sharpness(table, row), precise) / math.sqrt(freedom + 1)
    reach = int(math.acosh(math.exp(depth / freedom)) / step) + 1
    t = step * np.arange(-reach, reach + 1)
    scale = math.sqrt(2 * _own_rate(table, int(row[1])) * (row[2] + 1 / table[cell, 1]))
    return table[cell, 0] + scale * np.sinh(t), -freedom * np.log(np.cosh(t))


def law(table: np.ndarray, design: np.ndarray, sign: float) -> laws.Law:
    centre, weight, _ = table[design[:, 0].astype(int)].T
    variances = design[:, 1].astype(int)
    a, b = table[variances, 0], np.array([_own_rate(table, each) for each in variances])
    return laws.UnknownNoise(sign * centre, weight * design[:, 2], a, b * design[:, 2])


FAMILY = Family(
    NAME,
    NormalVariance,
    observe,
    draw,
    forget=forget,
    mean=mean,
    require_finite_mean=require_finite_mean,
    marginal=marginal,
    sharpness=sharpness,
    predictive=predictive,
    independent=independent,
    expected=known_noise.expected,
    pull=pull,
    observe_pulls=observe_pulls,
    has_unknown_noise=True,
    law=law,
)

"""Gamma posteriors for the rate of Poisson, Exponential and known-shape Gamma outcomes.

The outcome's rate is c·λ, with λ ~ Gamma(a, rate b). A Poisson count y makes that Gamma(a + y, b + c), and a waiting
time y of shape k makes it Gamma(a + k, b + c·y).

A cell holds (a, b), and a design row (cell, c, k), with k = -1 for a count.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.errors import ModelError
from bayesband.model.conjugacy.gamma import NAME
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import gamma, ordered_product, poisson
from bayesband.posteriors.conjugate import laws, shapes
from bayesband.posteriors.conjugate.family import Family, TrueArm


class Gamma(NamedTuple):
    table: np.ndarray


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    events, exposure = (value, row[1]) if row[2] < 0 else (row[2], row[1] * value)
    table[int(row[0]), 0] += weight * events
    table[int(row[0]), 1] += weight * exposure


@kernel(allocates=False, inline=True)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    for cell in range(len(table)):
        cells[cell] = gamma(random, table[cell, 0], table[cell, 1])


@kernel(allocates=False, inline=True)
def mean(cells: np.ndarray, row: np.ndarray) -> float:
    rate = ordered_product(cells[int(row[0])], row[1])
    return rate if row[2] < 0 else row[2] / rate


@kernel(allocates=False)
def expected(table: np.ndarray, design: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for arm in range(len(design)):
        cell, factor, shape = int(design[arm, 0]), design[arm, 1], design[arm, 2]
        a, b = table[cell, 0], table[cell, 1]
        out[arm] = factor * a / b if shape < 0 else shape * b / (factor * (a - 1))


@kernel(allocates=False, inline=True)
def _total(truth: TrueArm, row: np.ndarray, count: float, random: np.ndarray) -> float:
    """Counts add up to a count, and waiting times to a Gamma of their shapes' sum."""
    if row[2] < 0:
        return poisson(random, count * truth.mean)
    return gamma(random, count * row[2], 1.0) * truth.mean / row[2]


@kernel(allocates=False, inline=True, entry=True)
def pull(truth: TrueArm, row: np.ndarray, random: np.ndarray) -> float:
    return _total(truth, row, 1.0, random)


@kernel(allocates=False)
def observe_pulls(
    table: np.ndarray, truth: TrueArm, row: np.ndarray, count: float, random: np.ndarray
) -> float:
    total = _total(truth, row, count, random)
    observe(table, row, total / count, count)
    return total


def require_finite_mean(table: np.ndarray, design: np.ndarray) -> None:
    if ((design[:, 2] > 0) & (table[design[:, 0].astype(int), 0] <= 1)).any():
        raise ModelError(
            "the expected reward is not finite: 1/rate has no mean while the rate's Gamma has alpha ≤ 1; "
            "use a prior with alpha > 1, or first observe each arm"
        )


def independent(table: np.ndarray, design: np.ndarray) -> tuple[Gamma, np.ndarray] | None:
    usable = (design[:, 1] > 0).all() and (design[:, 2] != 0).all() and shapes.distinct_cells(design[:, 0])
    return (Gamma(table), design) if usable else None


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    a, b = table[int(row[0]), 0], table[int(row[0]), 1] / row[1]
    if row[2] < 0:
        shape[0] = a
        shape[1] = b
        shape[2] = sign
        shape[3] = shapes.GAMMA
        return sign * a / b
    shape[0] = a
    shape[1] = b * row[2]
    shape[2] = -sign
    shape[3] = shapes.INVERSE_GAMMA
    return sign * shape[1] / (a - 1)


@kernel(allocates=False, inline=True)
def sharpness(table: np.ndarray, row: np.ndarray) -> float:
    cell = int(row[0])
    return math.sqrt(1 + (row[1] / table[cell, 1] if row[2] < 0 else row[2] / table[cell, 0]))


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    a = table[int(row[0]), 0]
    b = table[int(row[0]), 1] / row[1]
    depth = 45.0 if precise else 18.0
    if row[2] < 0:  # Negative binomial.
        centre = a / b
        spread = math.sqrt(2 * depth * a * (1 + b)) / b
        # Where the counts are large their distribution is smooth, and every few of them will do.
        stride = max(
            int(spread / math.sqrt(2 * depth) * shapes.node_spacing(sharpness(table, row), precise)), 1
        )
        stride = stride if centre > spread else 1
        values = np.arange(
            max(np.floor(centre - spread), 0.0), centre + spread + depth / math.log1p(b), stride
        )
        logs = np.array([math.lgamma(a + y) - math.lgamma(y + 1) for y in values]) - values * math.log1p(b)
        return values, logs
    # The outcome over b is beta prime; integrate over its log.
    shape = row[2]
    width = math.sqrt(1 / row[2] + 1 / a)
    step = min(width, 1.0) * shapes.node_spacing(sharpness(table, row), precise)
    reach = math.sqrt(2 * depth) * width
    t = math.log(shape / a) + np.arange(-reach - min(depth / shape, 600.0), reach + depth / a, step)
    return b * np.exp(t), shape * t - (a + shape) * np.log1p(np.exp(t))


def log_predictive(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The ratio of the normalising constants, Γ(a)/b^a."""
    old, new = (scipy.special.gammaln(a) - a * np.log(b) for a, b in (before.T, after.T))
    return new - old


def law(table: np.ndarray, design: np.ndarray, sign: float) -> laws.Law:
    a, b = table[design[:, 0].astype(int)].T
    _, exposure, shape = design.T
    if shape[0] < 0:
        return laws.Counts(a, b, exposure, np.full(len(a), sign))
    return laws.Waits(a, b / exposure, shape, np.full(len(a), sign))


FAMILY = Family(
    NAME,
    Gamma,
    observe,
    draw,
    log_predictive=log_predictive,
    mean=mean,
    require_finite_mean=require_finite_mean,
    marginal=marginal,
    sharpness=sharpness,
    predictive=predictive,
    independent=independent,
    expected=expected,
    pull=pull,
    observe_pulls=observe_pulls,
    law=law,
)

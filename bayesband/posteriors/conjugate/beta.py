"""Beta posteriors for Bernoulli and Binomial outcomes.

After y successes in n trials, Beta(a, b) becomes Beta(a + y, b + n - y).

A cell holds (a, b), and a design row (cell, n).
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.model.conjugacy.beta import NAME
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import binomial, gamma_constant, gamma_from, log_gamma, ordered_exp, uniform
from bayesband.posteriors.conjugate import laws, shapes
from bayesband.posteriors.conjugate.family import Family, TrueArm

_LOGIT_NEAR_1 = 23.0


class Beta(NamedTuple):
    table: np.ndarray


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    table[int(row[0]), 0] += weight * value
    table[int(row[0]), 1] += weight * (row[1] - value)


@kernel(allocates=False)
def _ordered_expit(logit: float) -> float:
    """The chance with these log-odds. Chances within 1e-10 of 1 are spread out, since rounding would tie them."""
    if logit > _LOGIT_NEAR_1:
        return 1 - math.exp(-_LOGIT_NEAR_1) * _LOGIT_NEAR_1 / logit
    odds = ordered_exp(logit)
    return odds / (1 + odds)


@kernel(allocates=False, inline=True)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    for cell in range(len(table)):
        a, b = table[cell, 0], table[cell, 1]
        if a >= 1 and b >= 1:
            successes = gamma_from(random, a, gamma_constant(a))
            cells[cell] = successes / (successes + gamma_from(random, b, gamma_constant(b)))
        else:
            cells[cell] = _ordered_expit(-log_gamma(random, b) + log_gamma(random, a))


@kernel(allocates=False, inline=True)
def mean(cells: np.ndarray, row: np.ndarray) -> float:
    return row[1] * cells[np.uint64(row[0])]


@kernel(allocates=False)
def expected(table: np.ndarray, design: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for arm in range(len(design)):
        cell = int(design[arm, 0])
        out[arm] = design[arm, 1] * table[cell, 0] / (table[cell, 0] + table[cell, 1])


@kernel(allocates=False, inline=True, entry=True)
def pull(truth: TrueArm, row: np.ndarray, random: np.ndarray) -> float:
    if row[1] == 1:
        return 1.0 * (uniform(random) <= truth.mean)
    return binomial(random, row[1], truth.mean / row[1])


@kernel(allocates=False)
def observe_pulls(
    table: np.ndarray, truth: TrueArm, row: np.ndarray, count: float, random: np.ndarray
) -> float:
    successes = binomial(random, count * row[1], truth.mean / row[1])
    table[int(row[0]), 0] += successes
    table[int(row[0]), 1] += count * row[1] - successes
    return successes


def independent(table: np.ndarray, design: np.ndarray) -> tuple[Beta, np.ndarray] | None:
    same_trials = (design[:, 1] == design[0, 1]).all() and design[0, 1] > 0
    return (Beta(table), design) if same_trials and shapes.distinct_cells(design[:, 0]) else None


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    a, b = table[int(row[0]), 0], table[int(row[0]), 1]
    shape[0], shape[1] = (a, b) if sign > 0 else (b, a)
    shape[2] = row[1]
    shape[3] = shapes.BETA
    return sign * row[1] * a / (a + b)


@kernel(allocates=False, inline=True)
def sharpness(table: np.ndarray, row: np.ndarray) -> float:
    """A single trial's gain needs no posterior but the present one."""
    return (
        1.0
        if row[1] == 1
        else math.sqrt(1 + row[1] / max(table[int(row[0]), 0] + table[int(row[0]), 1], 0.5))
    )


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    a = table[int(row[0]), 0]
    b = table[int(row[0]), 1]
    n = row[1]
    values = np.arange(n + 1)
    logs = np.zeros(int(n) + 1)
    for y in range(int(n)):
        logs[y + 1] = logs[y] + math.log((n - y) * (a + y) / ((y + 1) * (b + n - y - 1)))
    return values, logs


def log_predictive(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return scipy.special.betaln(*after.T) - scipy.special.betaln(*before.T)


def information_of_each(table: np.ndarray, design: np.ndarray) -> np.ndarray | None:
    """For one trial: h(E p) - E h(p) = m·f(a) + (1 - m)·f(b) - f(a + b), with f(x) = ψ(x + 1) - log x."""
    if (design[:, 1] != 1).any():
        return None
    a, b = table[design[:, 0].astype(int)].T
    of_a, of_b, of_both = (scipy.special.digamma(each + 1) - np.log(each) for each in (a, b, a + b))
    return (a * of_a + b * of_b) / (a + b) - of_both


def information(table: np.ndarray, design: np.ndarray) -> float | None:
    """The cells are independent, so the gains of distinct ones add up."""
    each = information_of_each(table, design)
    return float(each.sum()) if each is not None and shapes.distinct_cells(design[:, 0]) else None


def entropy(table: np.ndarray) -> float:
    a, b = table.T
    digamma = scipy.special.digamma
    spread = (a + b - 2) * digamma(a + b) - (a - 1) * digamma(a) - (b - 1) * digamma(b)
    return float((scipy.special.betaln(a, b) + spread).sum())


def law(table: np.ndarray, design: np.ndarray, sign: float) -> laws.Law:
    a, b = table[design[:, 0].astype(int)].T
    return laws.Rates(a, b, design[:, 1], np.full(len(a), sign))


FAMILY = Family(
    NAME,
    Beta,
    observe,
    draw,
    log_predictive=log_predictive,
    mean=mean,
    marginal=marginal,
    sharpness=sharpness,
    predictive=predictive,
    independent=independent,
    expected=expected,
    pull=pull,
    observe_pulls=observe_pulls,
    information=information,
    information_of_each=information_of_each,
    entropy=entropy,
    law=law,
)

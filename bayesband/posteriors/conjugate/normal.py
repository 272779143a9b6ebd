"""Independent Normal means with known noise.

A mean with the posterior Normal(m, 1/p), seen as y with noise s, gets

    p' = p + 1/s²        m' = m + (y - m) / (s²·p')

A cell holds (m, p), and a design row (cell, s).
"""

import math
from typing import NamedTuple

import numpy as np

from bayesband.core.drift import GaussianStep
from bayesband.model.conjugacy.normal import NAME
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import normal
from bayesband.posteriors.conjugate import laws, shapes
from bayesband.posteriors.conjugate.family import Family, TrueArm

_HERMITE = [np.polynomial.hermite_e.hermegauss(order) for order in (3, 6)]
(_FEW, _FEW_WEIGHTS), (_SOME, _SOME_WEIGHTS) = _HERMITE


class Normal(NamedTuple):
    table: np.ndarray


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    cell = int(row[0])
    added = weight / row[1] ** 2
    table[cell, 1] += added
    table[cell, 0] += (value - table[cell, 0]) * added / table[cell, 1]


@kernel(allocates=False, inline=True)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    for cell in range(len(table)):
        cells[cell] = table[cell, 0] + normal(random) / math.sqrt(table[cell, 1])


@kernel(allocates=False, inline=True)
def mean(cells: np.ndarray, row: np.ndarray) -> float:
    return cells[np.uint64(row[0])]


@kernel(allocates=False)
def expected(table: np.ndarray, design: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for arm in range(len(design)):
        out[arm] = table[int(design[arm, 0]), 0]


@kernel(allocates=False, inline=True, entry=True)
def pull(truth: TrueArm, row: np.ndarray, random: np.ndarray) -> float:
    return truth.mean + row[-1] * normal(random)


@kernel(allocates=False)
def observe_pulls(
    table: np.ndarray, truth: TrueArm, row: np.ndarray, count: float, random: np.ndarray
) -> float:
    average = truth.mean + row[-1] * normal(random) / math.sqrt(count)
    observe(table, row, average, count)
    return count * average


def forget(table: np.ndarray, prior: np.ndarray, share: float) -> np.ndarray:
    """The precisions mix in these shares, and each mean counts by its part of the mixture."""
    kept = share * table[:, 1]
    precision = kept + (1 - share) * prior[:, 1]
    return np.column_stack([prior[:, 0] + kept / precision * (table[:, 0] - prior[:, 0]), precision])


@kernel(allocates=False, inline=True, entry=True)
def predict_in_place(table: np.ndarray, step: GaussianStep) -> None:
    """Kalman's prediction, for θ' = f·θ + c + q·z: m' = f·m + c, and 1/p' = f²/p + q²."""
    for cell in range(len(table)):
        table[cell, 0] = step.factor[cell] * table[cell, 0] + step.shift[cell]
        table[cell, 1] = 1 / (step.factor[cell] ** 2 / table[cell, 1] + step.spread[cell] ** 2)


def predict(table: np.ndarray, step: GaussianStep) -> np.ndarray:
    predicted = table.copy()
    predict_in_place(predicted, step)
    return predicted


def variances(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The posterior variance of each row's mean."""
    return 1 / table[design[:, 0].astype(int), 1]


def signal(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    return variances(table, design) / design[:, 1] ** 2


def information_of_each(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    """½·log(1 + v/s²)."""
    return np.log1p(signal(table, design)) / 2


def information(table: np.ndarray, design: np.ndarray) -> float:
    """Σ ½·log(1 + v/s²) over the cells, where the signals of rows that share a cell add up."""
    return float(np.log1p(np.bincount(design[:, 0].astype(int), signal(table, design))).sum() / 2)


def entropy(table: np.ndarray) -> float:
    return float(-np.log(table[:, 1]).sum() / 2)


def independent(table: np.ndarray, design: np.ndarray) -> tuple[Normal, np.ndarray] | None:
    return (Normal(table), design) if shapes.distinct_cells(design[:, 0]) else None


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    cell = int(row[0])
    shape[0] = sign * table[cell, 0]
    shape[1] = table[cell, 1]
    shape[2] = 0.0
    shape[3] = shapes.NORMAL
    return shape[0]


@kernel(allocates=False, inline=True)
def sharpness(table: np.ndarray, row: np.ndarray) -> float:
    return math.sqrt(1 + 1 / (table[int(row[0]), 1] * row[1] ** 2))


@kernel()
def standard_outcomes(sharp: float, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    """Nodes for an outcome in predictive standard deviations, and their log weights."""
    if precise or sharp > 1.15:
        step = min(shapes.node_spacing(sharp, precise), 1.0)
        reach = int((10 if precise else 5.5) / step) + 1
        scores = step * np.arange(-reach, reach + 1)
        logs = -0.5 * scores**2
    elif sharp > 1.01:
        scores = _SOME.copy()
        logs = np.log(_SOME_WEIGHTS)
    else:
        scores = _FEW.copy()
        logs = np.log(_FEW_WEIGHTS)
    return scores, logs


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    sharp = sharpness(table, row)
    scores, logs = standard_outcomes(sharp, precise)
    return table[int(row[0]), 0] + row[1] * sharp * scores, logs


def factor(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    return (np.arange(len(table))[:, None] == design[:, 0]) / np.sqrt(table[:, [1]])


def log_predictive(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """By Bayes' rule, the density before over that after, at any one point. One near the data loses no digits."""
    old, new = (np.log(p) - p * (m - after[0, 0]) ** 2 for m, p in (before.T, after.T))
    return (old - new) / 2


def law(table: np.ndarray, design: np.ndarray, sign: float) -> laws.Law:
    centre, precision = table[design[:, 0].astype(int)].T
    return laws.Measurements(centre, precision, design[:, 1], np.full(len(centre), sign))


FAMILY = Family(
    NAME,
    Normal,
    observe,
    draw,
    forget=forget,
    predict=predict,
    log_predictive=log_predictive,
    mean=mean,
    marginal=marginal,
    sharpness=sharpness,
    predictive=predictive,
    independent=independent,
    expected=expected,
    pull=pull,
    observe_pulls=observe_pulls,
    variances=variances,
    factor=factor,
    information=information,
    entropy=entropy,
    information_of_each=information_of_each,
    signal=signal,
    law=law,
)

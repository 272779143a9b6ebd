"""Gamma posteriors for the rate of Poisson, Exponential and known-shape Gamma outcomes."""

import math
from typing import NamedTuple

import numpy as np

from bayesband.errors import ModelError
from bayesband.inference.families import shapes
from bayesband.inference.stream import gamma
from bayesband.kernels import kernel


class Gamma(NamedTuple):
    table: np.ndarray


State = Gamma


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    events, exposure = (value, row[1]) if row[2] < 0 else (row[2], row[1] * value)
    table[int(row[0]), 0] += weight * events
    table[int(row[0]), 1] += weight * exposure


@kernel(allocates=False, inline=True)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    for cell in range(len(table)):
        cells[cell] = gamma(random, table[cell, 0]) / table[cell, 1]


@kernel(allocates=False, inline=True)
def mean(cells: np.ndarray, row: np.ndarray) -> float:
    rate = row[1] * cells[int(row[0])]
    return rate if row[2] < 0 else row[2] / rate


def require_finite_mean(table: np.ndarray, design: np.ndarray) -> None:
    if ((design[:, 2] > 0) & (table[design[:, 0].astype(int), 0] <= 1)).any():
        raise ModelError(
            "the expected reward is not finite: 1/rate has no mean while the rate's Gamma has alpha ≤ 1; "
            "use a prior with alpha > 1, or first observe each arm"
        )


def independent(table: np.ndarray, design: np.ndarray) -> tuple[State, np.ndarray] | None:
    usable = (design[:, 1] > 0).all() and (design[:, 2] != 0).all() and shapes.distinct_cells(design[:, 0])
    return (State(table), design) if usable else None


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    a, b = table[int(row[0]), 0], table[int(row[0]), 1] / row[1]
    if row[2] < 0:
        shape[0], shape[1], shape[2], shape[3] = a, b, sign, shapes.GAMMA
        return sign * a / b
    shape[0], shape[1], shape[2], shape[3] = a, b * row[2], -sign, shapes.INVERSE_GAMMA
    return sign * shape[1] / (a - 1)


@kernel(allocates=False, inline=True)
def sharpness(table: np.ndarray, row: np.ndarray) -> float:
    cell = int(row[0])
    return math.sqrt(1 + (row[1] / table[cell, 1] if row[2] < 0 else row[2] / table[cell, 0]))


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    a, b, depth = table[int(row[0]), 0], table[int(row[0]), 1] / row[1], 45.0 if precise else 18.0
    if row[2] < 0:  # Negative binomial.
        centre, spread = a / b, math.sqrt(2 * depth * a * (1 + b)) / b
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
    shape, width = row[2], math.sqrt(1 / row[2] + 1 / a)
    step = min(width, 1.0) * shapes.node_spacing(sharpness(table, row), precise)
    reach = math.sqrt(2 * depth) * width
    t = math.log(shape / a) + np.arange(-reach - min(depth / shape, 600.0), reach + depth / a, step)
    return b * np.exp(t), shape * t - (a + shape) * np.log1p(np.exp(t))

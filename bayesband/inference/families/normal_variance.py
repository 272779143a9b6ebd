"""Normal-InverseGamma posteriors for Normal outcomes of unknown variance."""

import math
from typing import NamedTuple

import numpy as np

from bayesband.errors import ModelError
from bayesband.inference.families import normal as known_noise
from bayesband.inference.families import shapes
from bayesband.inference.stream import gamma, normal
from bayesband.kernels import kernel

mean = known_noise.mean


class NormalVariance(NamedTuple):
    table: np.ndarray


State = NormalVariance


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    cell, variance, added = int(row[0]), int(row[1]), weight / row[2]
    surprise, share = value - table[cell, 0], added / (table[cell, 1] + added)
    table[variance, 0] += weight / 2
    table[variance, 1] += table[cell, 1] * share * surprise**2 / 2
    table[cell, 0] += share * surprise
    table[cell, 1] += added


@kernel(allocates=False)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    for cell in range(len(table)):
        if table[cell, 2] < 0:
            precision = gamma(random, table[cell, 0]) / table[cell, 1]
            cells[cell] = 1 / precision if table[cell, 2] == -1 else precision
    for cell in range(len(table)):
        if table[cell, 2] >= 0:
            other = int(table[cell, 2])
            variance = cells[other] if table[other, 2] == -1 else 1 / cells[other]
            cells[cell] = table[cell, 0] + normal(random) * math.sqrt(variance / table[cell, 1])


def require_finite_mean(table: np.ndarray, design: np.ndarray) -> None:
    if (table[design[:, 1].astype(int), 0] <= 0.5).any():
        raise ModelError(
            "the expected reward is not finite: the mean's marginal is a Student-t with at most one degree of "
            "freedom while the variance's prior has alpha ≤ 1/2; raise alpha, or first observe each arm"
        )


def independent(table: np.ndarray, design: np.ndarray) -> tuple[State, np.ndarray] | None:
    return (State(table), design) if shapes.distinct_cells(design[:, 0], design[:, 1]) else None


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    cell, variance = int(row[0]), int(row[1])
    shape[0], shape[1] = sign * table[cell, 0], 2 * table[variance, 1] / table[cell, 1]
    shape[2], shape[3] = 2 * table[variance, 0], shapes.STUDENT
    return shape[0]


@kernel(allocates=False, inline=True)
def sharpness(table: np.ndarray, row: np.ndarray) -> float:
    return math.sqrt((1 + 1 / (row[2] * table[int(row[0]), 1])) * (1 + 0.5 / table[int(row[1]), 0]))


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    """A Student-t, integrated over the inverse hyperbolic sine of the outcome."""
    cell, freedom, depth = int(row[0]), 2 * table[int(row[1]), 0], 40.0 if precise else 16.0
    step = 0.6 * shapes.node_spacing(sharpness(table, row), precise) / math.sqrt(freedom + 1)
    reach = int(math.acosh(math.exp(depth / freedom)) / step) + 1
    t = step * np.arange(-reach, reach + 1)
    scale = math.sqrt(2 * table[int(row[1]), 1] * (row[2] + 1 / table[cell, 1]))
    return table[cell, 0] + scale * np.sinh(t), -freedom * np.log(np.cosh(t))

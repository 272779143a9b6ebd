"""Independent Normal means with known noise."""

import math
from typing import NamedTuple

import numpy as np

from bayesband.inference.families import shapes
from bayesband.inference.stream import normal
from bayesband.kernels import kernel

_HERMITE = [np.polynomial.hermite_e.hermegauss(order) for order in (3, 6)]
(_FEW, _FEW_WEIGHTS), (_SOME, _SOME_WEIGHTS) = _HERMITE


class Normal(NamedTuple):
    table: np.ndarray


State = Normal


@kernel(allocates=False, inline=True, entry=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    cell, added = int(row[0]), weight / row[1] ** 2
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


@kernel(allocates=False, inline=True)
def pull(true_mean: float, row: np.ndarray, random: np.ndarray) -> float:
    return true_mean + row[-1] * normal(random)


def variances(table: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The posterior variance of each row's mean."""
    return 1 / table[design[:, 0].astype(int), 1]


def independent(table: np.ndarray, design: np.ndarray) -> tuple[State, np.ndarray] | None:
    return (State(table), design) if shapes.distinct_cells(design[:, 0]) else None


@kernel(allocates=False, inline=True)
def marginal(table: np.ndarray, row: np.ndarray, sign: float, shape: np.ndarray) -> float:
    cell = int(row[0])
    shape[0], shape[1], shape[2], shape[3] = sign * table[cell, 0], table[cell, 1], 0.0, shapes.NORMAL
    return shape[0]


@kernel(allocates=False, inline=True)
def sharpness(table: np.ndarray, row: np.ndarray) -> float:
    return math.sqrt(1 + 1 / (table[int(row[0]), 1] * row[1] ** 2))


@kernel()
def predictive(table: np.ndarray, row: np.ndarray, precise: bool) -> tuple[np.ndarray, np.ndarray]:
    sharp = sharpness(table, row)
    if precise or sharp > 1.15:
        step = shapes.node_spacing(sharp, precise)
        reach = int((10 if precise else 5.5) / step) + 1
        scores = step * np.arange(-reach, reach + 1)
        logs = -0.5 * scores**2
    elif sharp > 1.01:
        scores, logs = _SOME.copy(), np.log(_SOME_WEIGHTS)
    else:
        scores, logs = _FEW.copy(), np.log(_FEW_WEIGHTS)
    return table[int(row[0]), 0] + row[1] * sharp * scores, logs

"""Dirichlet posteriors for Categorical outcomes."""

import math
from typing import NamedTuple

import numpy as np

from bayesband.inference.stream import log_gamma
from bayesband.kernels import kernel


class Dirichlet(NamedTuple):
    table: np.ndarray


State = Dirichlet


@kernel(allocates=False, inline=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    table[int(row[0] + value), 0] += weight


@kernel(allocates=False)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    start = 0
    while start < len(table):
        stop, highest, total = start + int(table[start, 1]), -math.inf, 0.0
        for cell in range(start, stop):
            cells[cell] = log_gamma(random, table[cell, 0])
            highest = max(highest, cells[cell])
        for cell in range(start, stop):
            cells[cell] = math.exp(cells[cell] - highest)
            total += cells[cell]
        for cell in range(start, stop):
            cells[cell] /= total
        start = stop

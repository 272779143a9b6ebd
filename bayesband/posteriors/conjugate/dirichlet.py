"""Dirichlet posteriors for Categorical outcomes.

An outcome adds 1 to the concentration of its own category.

A cell holds (concentration, number of categories), and a design row the first cell of its Dirichlet.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesband.model.conjugacy.dirichlet import NAME
from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import log_gamma, ordered_exp
from bayesband.posteriors.conjugate.family import Family


class Dirichlet(NamedTuple):
    table: np.ndarray


@kernel(allocates=False, inline=True)
def observe(table: np.ndarray, row: np.ndarray, value: float, weight: float) -> None:
    table[int(row[0] + value), 0] += weight


@kernel(allocates=False)
def draw(table: np.ndarray, random: np.ndarray, cells: np.ndarray) -> None:
    start = 0
    while start < len(table):
        stop = start + int(table[start, 1])
        highest = -math.inf
        total = 0.0
        for cell in range(start, stop):
            cells[cell] = log_gamma(random, table[cell, 0])
            highest = max(highest, cells[cell])
        for cell in range(start, stop):
            cells[cell] = ordered_exp(cells[cell] - highest)
            total += cells[cell]
        for cell in range(start, stop):
            cells[cell] /= total
        start = stop


FAMILY = Family(
    NAME,
    Dirichlet,
    observe,
    draw,
)

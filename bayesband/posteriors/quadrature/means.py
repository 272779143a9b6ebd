"""The distribution of an arm's mean reward μ, from its grid. μ need not be monotone in z, and may have atoms.

    F(m) = Σ_cells ∫ 1{μ(z) ≤ m}·p(z) dz

Within a cell both μ and p are parabolas. Where μ is constant, its mass is spread evenly over a sliver around that
value. So arms that tie there are put in a random order, as `numerics.ties` asks.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesband.numerics.kernels import kernel
from bayesband.posteriors.quadrature.grid import Weighed, draw_one

_SLIVER = 1e-11  # Relative to the value.


class Cells(NamedTuple):
    """Several arms' grids, as in `Weighed`, with the arms as a first axis. An arm has its first `counts` cells."""

    mass: np.ndarray
    mean: np.ndarray
    excess: np.ndarray
    counts: np.ndarray
    below: np.ndarray

    @classmethod
    def blank(cls, arms: int, cells: int) -> "Cells":
        mass, mean = np.zeros((2, arms, cells, 3))
        excess, below = np.zeros((2, arms, cells))
        return cls(mass, mean, excess, np.zeros(arms, np.int64), below)

    @classmethod
    def of(cls, arms: Sequence[Weighed]) -> "Cells":
        cells = cls.blank(len(arms), max(len(found.mass) for found in arms))
        for arm, found in enumerate(arms):
            cells.put(arm, found)
        return cells

    def put(self, arm: int, found: Weighed) -> None:
        count = self.counts[arm] = len(found.mass)
        self.mass[arm, :count] = found.mass
        self.mean[arm, :count] = found.grid.mean
        self.excess[arm, :count] = found.excess
        self.below[arm, :count] = found.below


@kernel(allocates=False, inline=True)
def reach(mean: np.ndarray, cell: int) -> tuple[float, float, bool]:
    """The least and the greatest mean reward in a cell, and whether it is an atom."""
    left, middle, right = mean[cell, 0], mean[cell, 1], mean[cell, 2]
    low, high = min(left, middle, right), max(left, middle, right)
    sliver = _SLIVER * abs(middle) + 1e-290
    if high - low < 1e-2 * sliver:
        return middle - sliver, middle + sliver, True
    return low, high, False


@kernel(allocates=False, inline=True)
def _parts_below(mean: np.ndarray, cell: int, value: float) -> tuple[float, float, float]:
    """For a value within a cell's reach: the part of each node's mass that lies below it."""
    left, middle, right = mean[cell, 0], mean[cell, 1], mean[cell, 2]
    low, high, is_atom = reach(mean, cell)
    bend = 2 * (left - 2 * middle + right) / (right - left)
    if is_atom or not abs(bend) < 1:  # Only a cell with little mass has a turn in it.
        share = (value - low) / (high - low)
        return share, share, share
    share = (value - left) / (right - left)
    u = 2 * share / (1 - bend + math.sqrt((1 - bend) ** 2 + 4 * bend * share) + 1e-300)
    first, second, third = u * (6 - u * (9 - 4 * u)), u * u * (3 - 2 * u), u * u * (4 * u - 3)
    return (first, second, third) if right > left else (1 - first, 1 - second, 1 - third)


@kernel(allocates=False, sums=True)
def fill_below(
    mass: np.ndarray,
    mean: np.ndarray,
    excess: np.ndarray,
    table: np.ndarray,
    points: np.ndarray,
    below: np.ndarray,
    partly: np.ndarray,
) -> None:
    """For each column g of a `table` with the axes (cell, node, column), E[g·1{μ ≤ m}] at each of the rising points m.

    They go in `below`, which has the axes (point, column) and one more row, for the whole of E[g]. `partly` is scratch.
    """
    count, columns = len(points), table.shape[2]
    for point in range(count + 1):
        for column in range(columns):
            below[point, column] = partly[point, column] = 0.0
    point = 0
    for cell in range(len(mass)):
        if not excess[cell] or not abs(mean[cell, 1]) < math.inf:
            continue
        low, high, _ = reach(mean, cell)
        while point > 0 and points[point - 1] > low:
            point -= 1
        while point < count and points[point] <= low:
            point += 1
        while point < count and points[point] < high:
            parts = _parts_below(mean, cell, points[point])
            first, second, third = (
                parts[0] * mass[cell, 0],
                parts[1] * mass[cell, 1],
                parts[2] * mass[cell, 2],
            )
            for column in range(columns):
                partly[point, column] += (
                    first * table[cell, 0, column]
                    + second * table[cell, 1, column]
                    + third * table[cell, 2, column]
                )
            point += 1
        first, second, third = mass[cell, 0], mass[cell, 1], mass[cell, 2]
        for column in range(columns):
            below[point, column] += (
                first * table[cell, 0, column]
                + second * table[cell, 1, column]
                + third * table[cell, 2, column]
            )
    for point in range(1, count + 1):
        for column in range(columns):
            below[point, column] += below[point - 1, column]
    for point in range(count):
        for column in range(columns):
            below[point, column] += partly[point, column]


@kernel(entry=True)
def chances_below(mass: np.ndarray, mean: np.ndarray, excess: np.ndarray, points: np.ndarray) -> np.ndarray:
    """F at rising points."""
    below = np.empty((len(points) + 1, 1))
    fill_below(mass, mean, excess, np.ones((len(mass), 3, 1)), points, below, np.empty(below.shape))
    return below[:-1, 0] / below[-1, 0]


@kernel(entry=True)
def quantile(mass: np.ndarray, mean: np.ndarray, excess: np.ndarray, level: float) -> float:
    """F is found at the ends of all the cells, and then at ever closer points about the level."""
    ends = [end for cell in range(len(mass)) if excess[cell] for end in reach(mean, cell)[:2]]
    points = np.sort(np.array(ends))
    low = high = share = 0.0
    for _ in range(3):
        chances = chances_below(mass, mean, excess, points)
        above = 1
        while above < len(points) - 1 and chances[above] < level:
            above += 1
        low, high = points[above - 1], points[above]
        share = (level - chances[above - 1]) / max(chances[above] - chances[above - 1], 1e-300)
        points = np.linspace(low, high, 17)
    return low + (high - low) * min(max(share, 0.0), 1.0)


@kernel(allocates=False, inline=True, entry=True)
def draw_means(
    mass: np.ndarray,
    below: np.ndarray,
    mean: np.ndarray,
    counts: np.ndarray,
    random: np.ndarray,
    out: np.ndarray,
) -> None:
    """One draw of each arm's mean reward, from the arrays of `Cells`."""
    for arm in range(len(out)):
        out[arm] = draw_one(mass[arm], below[arm, : counts[arm]], mean[arm], random)[1]

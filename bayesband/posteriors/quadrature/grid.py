"""One arm's posterior, by adaptive Simpson quadrature on the unconstrained scale z.

A cell of width h has a node at each end and one in the middle, with the masses

    h·(1, 4, 1)/6 · prior(z)·likelihood(z)

A cell is split until its log density and its mean reward are nearly linear, and the less mass it has, the more they may
bend. Cells that hold no mass stay, and go on collecting likelihood, so a far mode is there when the data turn to it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesband.numerics.kernels import kernel
from bayesband.numerics.samplers import uniform

MOST_CELLS = 20_000
UNDERFLOW = 600.0
_SPLIT_ALONG = 0.6  # Once a cell must be split, so are those with this excess, which would soon follow.
_MERGE_BELOW = 0.2
_MOST_PARTS = 8
_TYPICAL_DEPTH = 3.0  # That of a cell near the mode.


class Rule(NamedTuple):
    """How finely to integrate.

    Attributes
    ----------
    step
        How much the log density may change across a cell near the mode. For a Normal, it is that cell's width in
        standard deviations.
    depth
        A cell is negligible if its share of the mass is below exp(-depth).
    """

    step: float
    depth: float


PRECISE = Rule(0.22, 28.0)
"""For a live agent: errors near 1e-7."""
FAST = Rule(0.9, 14.0)
"""For every round of a simulation: errors near 1e-4."""


class Grid(NamedTuple):
    """Cells in the order of their `branch`, which is a joint value of the discrete parameters, and then of `z`.

    The other arrays have the axes (cell, node). `mean` is the signed mean reward, and NaN until it is needed.
    """

    branch: np.ndarray
    z: np.ndarray
    log_prior: np.ndarray
    log_likelihood: np.ndarray
    mean: np.ndarray

    def take(self, cells: np.ndarray) -> "Grid":
        return Grid(*(array[cells] for array in self))


class Weighed(NamedTuple):
    """A grid with its nodes' shares of the `mass`, the mass `below` each cell's end, and each cell's `excess`.

    That is the factor by which the cell is too wide, or 0 if it is negligible. `log_total` is the log of the density's
    integral. `has_mean` is false where the mean reward may have none.
    """

    grid: Grid
    mass: np.ndarray
    below: np.ndarray
    excess: np.ndarray
    log_total: float
    has_mean: bool
    is_resolved: bool


Evaluate = Callable[[np.ndarray, np.ndarray], Grid]
"""From cells' branches and nodes to a grid of those cells."""


def nodes_between(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.column_stack([left, (left + right) / 2, right])


def weighed(grid: Grid, rule: Rule, rounding: float) -> Weighed:
    """`rounding` is the relative error of the mean rewards."""
    mass = np.empty(grid.z.shape)
    below, excess = np.empty((2, len(mass)))
    log_total = fill_mass(grid.z, grid.log_prior, grid.log_likelihood, UNDERFLOW, mass, below)
    has_mean, worst = fill_excess(*grid, mass, *rule, rounding, excess)
    return Weighed(grid, mass, below, excess, log_total, has_mean, is_resolved=worst <= 1)


def split(grid: Grid, excess: np.ndarray, evaluate: Evaluate) -> Grid:
    """Each cell that is too wide, in equal parts."""
    parts = np.where(
        excess > _SPLIT_ALONG, np.ceil(np.minimum(excess / _SPLIT_ALONG, _MOST_PARTS)), 1
    ).astype(int)
    parent = np.repeat(np.arange(len(parts)), parts)
    is_new = parts[parent] > 1
    position = (np.arange(len(parent)) - (np.cumsum(parts) - parts)[parent])[is_new]
    cells = parent[is_new]
    shares = nodes_between(position, position + 1) / parts[cells, None]
    z = grid.z[cells, :1] * (1 - shares) + grid.z[cells, 2:] * shares
    return _with_cells(grid.take(parent), is_new, evaluate(grid.branch[cells], z))


def merged(grid: Grid, is_spare: np.ndarray, evaluate: Evaluate) -> Grid:
    """Neighbours that are both spare, joined in pairs."""
    first = np.arange(0, len(is_spare) - 1, 2)
    first = first[is_spare[first] & is_spare[first + 1] & (grid.branch[first] == grid.branch[first + 1])]
    if not len(first):
        return grid
    kept = np.delete(np.arange(len(is_spare)), first + 1)
    joined = evaluate(grid.branch[first], nodes_between(grid.z[first, 0], grid.z[first + 1, 2]))
    return _with_cells(grid.take(kept), np.isin(kept, first), joined)


def are_spare(found: Weighed, widest: np.ndarray) -> np.ndarray:
    """A mask of the cells that could be twice as wide, and still no wider than `widest`."""
    z = found.grid.z
    return (found.excess < _MERGE_BELOW) & (2 * (z[:, 2] - z[:, 0]) < widest)


def _with_cells(grid: Grid, where: np.ndarray, cells: Grid) -> Grid:
    for array, values in zip(grid, cells, strict=True):
        array[where] = values
    return grid


@kernel(allocates=False, entry=True)
def fill_mass(
    z: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    depth: float,
    mass: np.ndarray,
    below: np.ndarray,
) -> float:
    """Fill in masses that sum to 1, and return the log of the integral. A density so far below the top counts as 0."""
    top = -math.inf
    for cell in range(len(z)):
        for node in range(3):
            mass[cell, node] = level = log_prior[cell, node] + log_likelihood[cell, node]
            top = level if level > top else top
    total = density = 0.0
    level = math.nan
    for cell in range(len(z)):
        sixth = (z[cell, 2] - z[cell, 0]) * (1 / 6)
        for node in range(3):
            if mass[cell, node] != level:  # A cell begins where the last one ended.
                level = mass[cell, node]
                density = math.exp(level - top) if level - top > -depth else 0.0
            mass[cell, node] = sixth * (4 if node == 1 else 1) * density
        total += mass[cell, 0] + mass[cell, 1] + mass[cell, 2]
        below[cell] = total
    scale = 1 / total if total > 0 else 0.0
    for cell in range(len(z)):
        below[cell] *= scale
        for node in range(3):
            mass[cell, node] *= scale
    return top + math.log(total)


@kernel(allocates=False, inline=True)
def _is_a_sharp_peak(left: float, middle: float, right: float) -> bool:
    lower = min(left, right) if min(left, right) > -math.inf else max(left, right)
    return middle >= max(left, right) and 1 + 1e-9 * abs(middle) < middle - lower < math.inf


@kernel(allocates=False)
def _mark_sharp_peaks(
    branch: np.ndarray, log_prior: np.ndarray, log_likelihood: np.ndarray, excess: np.ndarray
) -> None:
    """A peak between two nodes may be any height, so it is climbed however low they are.

    A peak of the likelihood counts too: under a steep prior, the posterior's may not show until then.
    """
    before = before_with_prior = math.inf
    for cell in range(len(branch)):
        left, middle, right = log_likelihood[cell, 0], log_likelihood[cell, 1], log_likelihood[cell, 2]
        with_prior = left + log_prior[cell, 0], middle + log_prior[cell, 1], right + log_prior[cell, 2]
        if _is_a_sharp_peak(left, middle, right) or _is_a_sharp_peak(*with_prior):
            excess[cell] = math.inf
        follows = cell > 0 and branch[cell - 1] == branch[cell]
        if follows and (
            _is_a_sharp_peak(before, left, middle) or _is_a_sharp_peak(before_with_prior, *with_prior[:2])
        ):
            excess[cell - 1] = excess[cell] = math.inf
        before, before_with_prior = middle, with_prior[1]


@kernel(allocates=False, inline=True)
def _deviation(mass: np.ndarray, mean: np.ndarray, cell: int, centre: float) -> float:
    """A cell's part of E|μ - centre|. A mean that is not known yet adds nothing."""
    total = 0.0
    for node in range(3):
        if mass[cell, node] > 0 and not math.isnan(mean[cell, node]):
            total += mass[cell, node] * abs(mean[cell, node] - centre)
    return total


@kernel(allocates=False, entry=True)
def fill_excess(
    branch: np.ndarray,
    z: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    mean: np.ndarray,
    mass: np.ndarray,
    step: float,
    depth: float,
    rounding: float,
    excess: np.ndarray,
) -> tuple[bool, float]:
    """Fill in each cell's excess. Return whether the mean reward's own mean has settled, and the largest excess.

    A cell counts by its share of the mass, or of the mean reward's absolute deviation if that is larger.
    """
    cells = len(z)
    heaviest = 0
    for cell in range(cells):
        heaviest = cell if mass[cell, 1] > mass[heaviest, 1] else heaviest
    centre = mean[heaviest, 1]
    spread = 1e-300
    for cell in range(cells):
        spread += _deviation(mass, mean, cell, centre)
    has_mean = spread < math.inf
    least = math.exp(-depth)
    for cell in range(cells):
        share = mass[cell, 0] + mass[cell, 1] + mass[cell, 2]
        tilted = _deviation(mass, mean, cell, centre) / spread if spread < math.inf else 0.0
        is_an_end = cell == 0 or cell == cells - 1 or branch[cell - 1] != branch[cell + 1]
        has_mean &= not (is_an_end and tilted > max(1e-7, 10 * share))
        excess[cell] = 0.0
        if max(share, tilted) > least:
            below = max(-math.log(max(share, tilted)) - _TYPICAL_DEPTH, 0.0)
            left = log_prior[cell, 0] + log_likelihood[cell, 0]
            middle = log_prior[cell, 1] + log_likelihood[cell, 1]
            right = log_prior[cell, 2] + log_likelihood[cell, 2]
            change = max(abs(right - left), 2 * math.sqrt(abs(left - 2 * middle + right)))
            bend = abs(mean[cell, 0] - 2 * mean[cell, 1] + mean[cell, 2]) - rounding * abs(mean[cell, 1])
            if bend > 0 and spread < math.inf:
                rise = abs(mean[cell, 1] - mean[cell, 0]) + abs(mean[cell, 2] - mean[cell, 1])
                change = max(change, 4 * bend / rise * math.exp(-below / 8))
            is_finite = min(left, middle, right) > -math.inf
            excess[cell] = max(change / (step * (1 + below / 5)), 1e-3) if is_finite else math.inf
    _mark_sharp_peaks(branch, log_prior, log_likelihood, excess)
    worst = 0.0
    for cell in range(cells):
        if z[cell, 2] - z[cell, 0] < 1e-13 * abs(z[cell, 1]) + 1e-100:  # Floating point can go no finer.
            excess[cell] = min(excess[cell], _SPLIT_ALONG)
        worst = max(worst, excess[cell])
    return has_mean, worst


@kernel(allocates=False, inline=True)
def interpolated(left: float, middle: float, right: float, u: float) -> float:
    """The parabola through a cell's three values, at the share u of the way across."""
    return left + u * (right - left + 2 * (u - 1) * (left - 2 * middle + right))


@kernel(allocates=False, inline=True)
def draw_one(
    mass: np.ndarray, below: np.ndarray, values: np.ndarray, random: np.ndarray
) -> tuple[int, float]:
    """A cell, by its mass; and `values`, interpolated at a point that is drawn from the density in that cell."""
    level = uniform(random) * below[-1]
    cell, last = 0, len(below) - 1
    while cell < last:
        middle = (cell + last) // 2
        cell, last = (middle + 1, last) if below[middle] < level else (cell, middle)
    densities = mass[cell, 0], mass[cell, 1] / 4, mass[cell, 2]
    ceiling = 1.25 * max(densities)  # No parabola through the three rises above this.
    u = uniform(random)
    while uniform(random) * ceiling > interpolated(*densities, u):
        u = uniform(random)
    own = values[cell, 0], values[cell, 1], values[cell, 2]
    return cell, min(max(interpolated(*own, u), min(own)), max(own))


@kernel(allocates=False, entry=True)
def _fill_draws(
    mass: np.ndarray,
    below: np.ndarray,
    values: np.ndarray,
    random: np.ndarray,
    cells: np.ndarray,
    found: np.ndarray,
) -> None:
    for draw in range(len(found)):
        cells[draw], found[draw] = draw_one(mass, below, values, random)


def draw_many(
    mass: np.ndarray, below: np.ndarray, values: np.ndarray, random: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    cells, found = np.empty(count, np.int64), np.empty(count)
    _fill_draws(mass, below, values, random, cells, found)
    return cells, found

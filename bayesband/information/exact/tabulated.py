"""Exact information for independent arms whose posteriors are on grids.

The line of mean rewards is cut into bins, as narrow as the arms' cells ask. Each arm's F is tabulated at the ends and
the middle of every bin, and the parabola through those gives F and dF at two Gauss-Legendre nodes. With P = Π_a F_a
and h_a = dF_a / F_a, and for any function g of arm a's parameters,

    α(b) = Σ h_b·P        Cov(g, 1{A* = b}) = Σ h_b·P·G / F_a    for b ≠ a,    where G(m) = E[(g - E g)·1{μ_a ≤ m}]

With g = μ_a that gives the regrets, as in `independent`. With g = p(y | θ_a) it gives the joint distribution of an
outcome and A*, and so the gain. The functions g are the columns of a *table* with the axes (cell, node, column). Its
first column is 1 and its second μ; any others are outcomes. Where μ is itself the chance of a success, none is needed.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesband.information.exact.divergences import weigh_divergences
from bayesband.information.exact.independent import Figures, fill_regret
from bayesband.numerics.kernels import kernel
from bayesband.posteriors.quadrature.means import fill_below, reach

OUTCOMES = 2
"""The first column of a table that is an outcome's."""
_WIDEST = 8.0  # Cells in a bin, and bins in a cell.
_BINS_IN_AN_ATOM = 12.0
_GAUSS = 0.5 / math.sqrt(3)


class Integrands(NamedTuple):
    """Each arm's F and h at the nodes, with the axes (arm, node); and G / F, with the axes (arm, column, node).

    `expected` is E g, with the axes (arm, column). Both leave out the table's first column.
    """

    cdf: np.ndarray
    hazard: np.ndarray
    ratio: np.ndarray
    expected: np.ndarray


@kernel()
def _lowest_best(mean: np.ndarray, excess: np.ndarray, counts: np.ndarray) -> float:
    """Below this, some arm has only negligible cells, so no maximum lies there."""
    found = -math.inf
    for arm in range(len(counts)):
        lowest = math.inf
        for cell in range(counts[arm]):
            if excess[arm, cell] and abs(mean[arm, cell, 1]) < math.inf:
                lowest = min(lowest, reach(mean[arm], cell)[0])
        found = max(found, lowest)
    return found


@kernel(entry=True)
def bin_points(
    mass: np.ndarray, mean: np.ndarray, excess: np.ndarray, counts: np.ndarray, coarseness: float
) -> np.ndarray:
    """The ends and middles of the bins, for the arrays of `Cells`. No bin is wider than a cell in it might be."""
    # The best of many arms is narrower than any one.
    crowding = max(math.sqrt(math.log(len(counts)) / 2.3), 1.0)
    start = _lowest_best(mean, excess, counts)
    lows, highs, widths = np.empty((3, counts.sum()))
    count = 0
    for arm in range(len(counts)):
        for cell in range(counts[arm]):
            low, high, is_atom = reach(mean[arm], cell)
            if excess[arm, cell] and start < high < math.inf:
                bins = (
                    (_BINS_IN_AN_ATOM + len(counts))
                    if is_atom
                    else min(max(excess[arm, cell], 1 / _WIDEST), _WIDEST)
                )
                lows[count], highs[count] = low, high
                widths[count] = (high - low) / (bins * crowding) * (1.0 if is_atom else coarseness)
                count += 1
    order = np.argsort(lows[:count])
    points = [start]
    first = 0
    while True:
        left = points[-1]
        right = math.inf
        while first < count and highs[order[first]] <= left:
            first += 1
        for cell in order[first:]:
            if lows[cell] >= right:
                break
            if highs[cell] > left:
                right = min(right, max(lows[cell], left + widths[cell]))
        if right == math.inf:
            return np.array(points)
        right = max(right, left + 1e-15 * abs(left))
        points.append((left + right) / 2)
        points.append(right)


@kernel(allocates=False, sums=True)
def tabulate(
    mass: np.ndarray,
    mean: np.ndarray,
    excess: np.ndarray,
    table: np.ndarray,
    points: np.ndarray,
    cdf: np.ndarray,
    hazard: np.ndarray,
    ratio: np.ndarray,
    expected: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill in one arm's part of the `Integrands`. `scratch` has the shape (2, points + 1, columns)."""
    below = scratch[0]
    fill_below(mass, mean, excess, table, points, below, scratch[1])
    scale = 1 / below[-1, 0]
    for column in range(len(expected)):
        expected[column] = below[-1, column + 1] * scale
    for node in range(len(points) - 1):
        left, offset = node - node % 2, _GAUSS if node % 2 else -_GAUSS
        weights = offset * (2 * offset - 1), 1 - 4 * offset * offset, offset * (2 * offset + 1)
        first, second, third = below[left, 0], below[left + 1, 0], below[left + 2, 0]
        chance = (weights[0] * first + weights[1] * second + weights[2] * third) * scale
        slope = (third - first + 4 * offset * (first - 2 * second + third)) * scale
        # The same floored F stands in the product and in the divisor, so the floor cancels.
        cdf[node] = max(chance, 1e-40)
        inverse = 1 / cdf[node]
        hazard[node] = max(slope, 0.0) / 2 * inverse
        for column in range(1, table.shape[2]):
            part = weights[0] * below[left, column] + weights[1] * below[left + 1, column]
            part += weights[2] * below[left + 2, column]
            ratio[column - 1, node] = (part * scale - expected[column - 1] * chance) * inverse * (chance > 0)


@kernel(sums=True, entry=True)
def integrate(integrands: Integrands, floor: float, figures: Figures, best: np.ndarray) -> np.ndarray:
    """Fill in the figures, and `best`: h_b·P, with the axes (arm, node). Return all the arms' `covariances`.

    An arm whose chance of being best is below the `floor` counts as never best.
    """
    arms, columns, nodes = integrands.ratio.shape
    alpha = figures.prob_best
    product = np.ones(nodes)
    for arm in range(arms):
        cdf = integrands.cdf[arm]
        for node in range(nodes):
            value = product[node] * cdf[node]
            product[node] = value if value > 1e-200 else 0.0  # Subnormal numbers are slow.
    total = 0.0
    for arm in range(arms):
        hazard, own = integrands.hazard[arm], best[arm]
        chance = 0.0
        for node in range(nodes):
            own[node] = product[node] * hazard[node]
            chance += own[node]
        alpha[arm] = chance if chance >= floor else 0.0
        total += alpha[arm]
    for arm in range(arms):
        alpha[arm] /= total
        figures.mean[arm] = integrands.expected[arm, 0]
    found = (integrands.ratio.reshape(-1, nodes) @ best.T).reshape(arms, columns, arms)
    for arm in range(arms):
        complete(found[arm], alpha, arm)
        for other in range(arms):
            figures.covariance[arm, other] = found[arm, 0, other]
    fill_regret(figures)
    return found


@kernel(allocates=False, inline=True, entry=True)
def complete(covariances: np.ndarray, alpha: np.ndarray, arm: int) -> None:
    """Turn an arm's sums Σ h_b·P·G / F_a into Cov(g, 1{A* = b}). They have the axes (column, b)."""
    for column in range(len(covariances)):
        others = 0.0
        for other in range(len(alpha)):
            is_kept = other != arm and alpha[arm] > 0 and alpha[other] > 0
            covariances[column, other] = covariances[column, other] if is_kept else 0.0
            others += covariances[column, other]
        covariances[
            column, arm
        ] = -others  # The events A* = b make up certainty, with which nothing covaries.


@kernel(sums=True, entry=True)
def gains(covariances: np.ndarray, expected: np.ndarray, alpha: np.ndarray, out: np.ndarray) -> None:
    """I(A*; Y) for one pull of each of some arms, from their `covariances` and what they have `expected`."""
    count, columns, arms = covariances.shape
    is_trial = columns == 1
    outcomes = 2 if is_trial else columns - 1
    weights = np.empty((count, outcomes, arms))
    changes = np.empty_like(weights)
    inverses = 1 / (alpha + 1e-300)
    for arm in range(count):
        out[arm] = 0.0
        for outcome in range(outcomes):
            column, chance, sign = outcome + 1, 0.0, 1.0
            if is_trial:  # The signed mean is plus or minus the chance of a success.
                column, success, sign = 0, abs(expected[arm, 0]), math.copysign(1.0, expected[arm, 0])
                chance, sign = (success, sign) if outcome else (1 - success, -sign)
            else:
                chance = expected[arm, column]
            out[arm] += chance
            scale = sign / chance if chance > 1e-100 else 0.0
            for other in range(arms):
                weights[arm, outcome, other] = chance * alpha[other]
                changes[arm, outcome, other] = covariances[arm, column, other] * scale * inverses[other]
    weigh_divergences(weights.ravel(), changes.ravel())
    for arm in range(count):
        out[arm] = weights[arm].sum() / (out[arm] + 1e-300)

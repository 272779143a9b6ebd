"""A quadrature grid that follows the posteriors of independent arms.

The line is cut into panels, each as wide as every arm's density allows, with Gauss-Legendre nodes in each.
Integrating a panel's interpolating polynomial gives the distribution functions at the same nodes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from bayesband.numerics.kernels import kernel
from bayesband.posteriors.conjugate.shapes import basis, bend, log_density, mode_and_width


class Rule(NamedTuple):
    """How finely to integrate."""

    panel: np.ndarray
    """Rows: a panel's nodes on (0, 1), their weights, and the matrix that integrates from 0 to each."""
    depth: float
    """Densities are followed until they fall this many nats below their peak."""
    room: float
    """How wide a panel may be near a peak, in units of about two standard deviations."""
    slack: float
    """How fast panels may widen as they go deeper."""
    floor: float
    """An arm whose chance of being best is below this counts as never best."""
    precise: bool


def _panel(order: int) -> np.ndarray:
    nodes, weights = legendre.leggauss(order)
    lagrange = np.linalg.inv(legendre.legvander(nodes, order - 1))
    return np.vstack([nodes + 1, weights, legendre.legval(nodes, legendre.legint(lagrange, lbnd=-1))]) / 2


PRECISE = Rule(_panel(16), 60.0, 1.0, 0.02, 1e-20, True)
"""For reports: relative errors near 1e-9."""
FAST = Rule(_panel(8), 21.0, 1.3, 0.14, 1e-8, False)
"""For every round of a simulation: relative errors near 1e-5."""


class Grid(NamedTuple):
    nodes: np.ndarray
    """Rows: u, the weights, and the two basis functions."""
    cdf: np.ndarray
    """Each arm's F at the last nodes: to the left of them some arm has no mass, so no maximum lies there."""
    hazard: np.ndarray
    """Each arm's f / F at the same nodes."""
    made_for: np.ndarray
    """Each arm's mode and width when the panels were laid."""
    work: np.ndarray


@kernel(allocates=False)
def _edge(shape: np.ndarray, peak: np.ndarray, direction: float, depth: float) -> float:
    distance = peak[1] * math.sqrt(2 * depth) * 0.6
    while distance < 1e290:
        first, second = basis(shape, peak[0] + direction * distance)
        if log_density(shape, first, second) < peak[2] - depth:
            break
        distance *= 1.25
    return peak[0] + direction * distance


@kernel(allocates=False)
def _excess(shapes: np.ndarray, peaks: np.ndarray, left: float, right: float, rule: Rule) -> float:
    """The factor by which a panel is too wide for the most demanding arm."""
    l1, l2 = basis(shapes[0], left)
    m1, m2 = basis(shapes[0], (left + right) / 2)
    r1, r2 = basis(shapes[0], right)
    worst = 0.0
    for arm in range(len(shapes)):
        if right < peaks[arm, 4] or left > peaks[arm, 5]:
            continue
        shape = shapes[arm]
        height = peaks[arm, 2]
        at_left = log_density(shape, l1, l2) - height
        at_right = log_density(shape, r1, r2) - height
        top = 0.0 if left <= peaks[arm, 0] <= right else max(at_left, at_right)
        if top < -rule.depth:
            continue
        room = rule.room * (1 - rule.slack * top) / peaks[arm, 3]
        curve = abs(at_left + at_right - 2 * (log_density(shape, m1, m2) - height))
        worst = max(worst, (top - min(at_left, at_right)) / (5 * room), math.sqrt(curve) / (1.1 * room))
        turn, length = bend(shape)
        away = max(left - turn, turn - right, 0.0)
        worst = max(worst, (right - left) / (max(length, 0.8 * away) * (1 - rule.slack * top)))
    return worst


@kernel()
def lay(shapes: np.ndarray, sharpness: np.ndarray, rule: Rule, most_nodes: int) -> Grid:
    """A grid that also resolves densities `sharpness` times narrower. It is empty if it would be too large."""
    arms = len(shapes)
    order = rule.panel.shape[1]
    peaks = np.empty((arms, 6))  # mode, width, height, refinement, left end, right end
    crowding = max(math.sqrt(math.log(arms) / 2.3), 1.0)  # The best of many arms is narrower than any one.
    for arm in range(arms):
        peak = peaks[arm]
        peak[0], peak[1] = mode_and_width(shapes[arm])
        first, second = basis(shapes[arm], peak[0])
        peak[2] = log_density(shapes[arm], first, second)
        peak[3] = sharpness[arm] * crowding
        peak[4], peak[5] = (
            _edge(shapes[arm], peak, -1.0, rule.depth),
            _edge(shapes[arm], peak, 1.0, rule.depth),
        )
    start = math.inf
    end = -math.inf
    live_from = -math.inf
    width = 0.0
    for arm in range(arms):
        start, width = (peaks[arm, 4], peaks[arm, 1]) if peaks[arm, 4] < start else (start, width)
        end = max(end, peaks[arm, 5])
        live_from = max(live_from, peaks[arm, 4])
    edges = np.empty(most_nodes // order + 2)
    panels = 0
    skipped = 0
    edges[0] = start
    while edges[panels] < end:
        left = edges[panels]
        excess = _excess(shapes, peaks, left, left + width, rule)
        while excess > 1:
            width /= min(max(excess * 1.05, 1.1), 2.0)
            excess = _excess(shapes, peaks, left, left + width, rule)
        panels += 1
        edges[panels] = left + width
        skipped += left + width <= live_from
        width *= min(1.0 / max(excess, 0.1), 4.0)
        if panels * order > most_nodes:
            panels = 0
            skipped = 0
            break
    count = panels * order
    nodes = np.empty((4, count))
    for node in range(count):
        left = edges[node // order]
        right = edges[node // order + 1]
        within = node % order
        nodes[0, node] = u = left + (right - left) * rule.panel[0, within]
        nodes[1, node] = (right - left) * rule.panel[1, within]
        nodes[2, node], nodes[3, node] = basis(shapes[0], u)
    live = count - skipped * order
    grid = Grid(nodes, np.empty((arms, live)), np.empty((arms, live)), peaks, np.empty((5, count)))
    for arm in range(arms if count else 0):
        tabulate(grid.nodes, shapes[arm], rule, grid.work[0], grid.cdf[arm], grid.hazard[arm])
    return grid


@kernel(allocates=False, sums=True)
def tabulate(
    nodes: np.ndarray, shape: np.ndarray, rule: Rule, density: np.ndarray, cdf: np.ndarray, hazard: np.ndarray
) -> None:
    """Fill in one arm's F and f / F. `density` is scratch."""
    panel = rule.panel
    count = nodes.shape[1]
    live = len(cdf)
    order = panel.shape[1]
    skipped = count - live
    first, second = basis(shape, mode_and_width(shape)[0])
    height = log_density(shape, first, second)
    below = 0.0
    total = 1e-300
    for node in range(count):
        level = log_density(shape, nodes[2, node], nodes[3, node]) - height
        density[node] = math.exp(level) if level > -rule.depth - 8 else 0.0
    for node in range(count):
        total += density[node] * nodes[1, node]
    for node in range(skipped):
        below += density[node] * nodes[1, node]
    for start in range(0, live, order):
        values = density[skipped + start : skipped + start + order]
        out = cdf[start : start + order]
        width = nodes[1, skipped + start] / panel[1, 0]
        mass = 0.0
        for i in range(order):
            out[i] = below
            mass += values[i] * panel[1, i]
        if mass > 0:
            for j in range(order):
                part = values[j] * width
                for i in range(order):
                    out[i] += part * panel[2 + j, i]
        below += mass * width
    tail = density[skipped:]
    for node in range(live):
        # The same floored F stands in the product and in the divisor, so the floor cancels.
        value = max(cdf[node], 1e-40 * total)
        cdf[node] = value * (1 / total)
        hazard[node] = tail[node] / value


@kernel(allocates=False, inline=True)
def still_fits(grid: Grid, arm: int, shape: np.ndarray) -> bool:
    """Whether an arm's new posterior is close enough to the one that the panels were laid for."""
    mode, width = mode_and_width(shape)
    return abs(mode - grid.made_for[arm, 0]) < width and 0.7 < width / grid.made_for[arm, 1] < 1.2

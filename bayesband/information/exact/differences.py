"""The chances of differences between independent conjugate arms, for many runs at once.

With F_a the distribution function of arm a's mean,

    P(μ_a - μ_c > δ) = ∫ F_c(x - δ) dF_a(x)
    P(max μ - min μ ≤ δ) = ∫ d_x Π_a [F_a(x) - F_a(y)]  at y = x - δ

Each F is known at the nodes of a `grid`, and is cubic between them. The integrals run over those nodes and the same
moved by δ, by the trapezoid rule with one step of Richardson's extrapolation. A run whose grid would be too large is
left as it is.
"""

from typing import NamedTuple

import numpy as np

from bayesband.information.exact import independent
from bayesband.information.exact.grid import Grid, Rule, lay, tabulate
from bayesband.numerics.kernels import kernel
from bayesband.posteriors.conjugate.shapes import mean_at

_MOST_NODES = 12_000


class _Curves(NamedTuple):
    """The nodes, and each arm's F and its slope there, with the axes (node, arm)."""

    nodes: np.ndarray
    cdf: np.ndarray
    slope: np.ndarray


@kernel()
def _grid(shapes: np.ndarray, arms: np.ndarray, rule: Rule) -> tuple[np.ndarray, Grid]:
    own = np.empty((len(arms), 4))
    for position in range(len(arms)):
        for entry in range(4):
            own[position, entry] = shapes[arms[position], entry]
    return own, lay(own, np.ones(len(arms)), rule, _MOST_NODES)


@kernel()
def _curves(shapes: np.ndarray, grid: Grid, rule: Rule, order_is_enough: bool) -> _Curves:
    """If only the means' order matters they stay on the grid's own scale, where none rounds to another."""
    count = grid.nodes.shape[1]
    curves = _Curves(np.empty(count), np.empty((count, len(shapes))), np.empty((count, len(shapes))))
    cdf, hazard, stretch = grid.work[1], grid.work[2], grid.work[3]
    for node in range(count):
        u = grid.nodes[0, node]
        curves.nodes[node], stretch[node] = (u, 1.0) if order_is_enough else mean_at(shapes[0], u)
    for arm in range(len(shapes)):
        tabulate(grid.nodes, shapes[arm], rule, grid.work[0], cdf, hazard)
        for node in range(count):
            curves.cdf[node, arm] = cdf[node]
            curves.slope[node, arm] = hazard[node] * cdf[node] / max(stretch[node], 1e-300)
    return curves


@kernel(allocates=False)
def _span(curves: _Curves, arm: int, rule: Rule) -> tuple[float, float]:
    """Where an arm's F is not all but 0 or 1."""
    negligible = 1e-10 if rule.precise else 1e-6
    first, last = 0, len(curves.nodes) - 1
    while first < last and curves.cdf[first + 1, arm] < negligible:
        first += 1
    while last > first and curves.cdf[last - 1, arm] > 1 - negligible:
        last -= 1
    return curves.nodes[first], curves.nodes[last]


@kernel()
def _points(nodes: np.ndarray, shift: float, low: float, high: float) -> np.ndarray:
    """The nodes and the shifted nodes from `low` to `high` in order, with a midpoint between each two."""
    count = len(nodes)
    points = np.empty(4 * count + 1)
    plain = shifted = size = 0
    while plain + shifted < 2 * count:
        if shifted == count or (plain < count and nodes[plain] <= nodes[shifted] + shift):
            point = nodes[plain]
            plain += 1
        else:
            point = nodes[shifted] + shift
            shifted += 1
        if low <= point <= high and not (size and point == points[size - 2]):
            points[size] = point
            if size:
                points[size - 1] = (points[size - 2] + point) / 2
            size += 2
    return points[: max(size - 1, 0)]


@kernel(sums=True)
def _cdf_at(curves: _Curves, points: np.ndarray, shift: float) -> np.ndarray:
    """F(point - shift) with the axes (point, arm), by Hermite's cubic. Capped slopes keep it rising."""
    nodes, cdf, slope = curves
    found = np.empty((len(points), cdf.shape[1]))
    right = 0
    for position in range(len(points)):
        x = points[position] - shift
        while right < len(nodes) and nodes[right] < x:
            right += 1
        if right == 0 or x >= nodes[-1]:
            for arm in range(cdf.shape[1]):
                found[position, arm] = 1.0 * (x >= nodes[-1])
            continue
        width = nodes[right] - nodes[right - 1]
        t = (x - nodes[right - 1]) / width
        for arm in range(cdf.shape[1]):
            rise = cdf[right, arm] - cdf[right - 1, arm]
            first = min(width * slope[right - 1, arm], 3 * rise) - rise
            last = min(width * slope[right, arm], 3 * rise) - rise
            found[position, arm] = cdf[right - 1, arm] + t * (rise + (1 - t) * ((1 - t) * first - t * last))
    return found


@kernel(allocates=False, inline=True)
def _part_above(high: np.ndarray, low: np.ndarray, left: int, right: int) -> float:
    """Of ∫ F_1(x - δ) dF_0(x), between two points."""
    return (high[right, 0] - high[left, 0]) * (low[left, 1] + low[right, 1]) / 2


@kernel(allocates=False, inline=True)
def _part_within(high: np.ndarray, low: np.ndarray, left: int, right: int) -> float:
    """Of the second integral, between two points."""
    total = 0.0
    for y in (left, right):
        after = before = 1.0
        for arm in range(high.shape[1]):
            after *= high[right, arm] - low[y, arm]
            before *= high[left, arm] - low[y, arm]
        total += (after - before) / 2
    return total


@kernel(entry=True)
def fill_above(shapes: np.ndarray, control: int, least: np.ndarray, rule: tuple, out: np.ndarray) -> None:
    """P(μ_a - μ_control > least). `shapes` has the axes (run, arm, entry), and the others (run, arm)."""
    for run in range(len(shapes)):
        for arm in range(shapes.shape[1]):
            if arm == control:
                continue
            own, grid = _grid(shapes[run], np.array([arm, control]), Rule(*rule))
            if not grid.nodes.size:
                continue
            shift = least[run, arm]
            curves = _curves(own, grid, Rule(*rule), shift == 0)
            points = _points(curves.nodes, shift, *_span(curves, 0, Rule(*rule)))
            high, low = _cdf_at(curves, points, 0.0), _cdf_at(curves, points, shift)
            total = 0.0
            for left in range(0, len(points) - 1, 2):
                halves = _part_above(high, low, left, left + 1) + _part_above(high, low, left + 1, left + 2)
                total += (4 * halves - _part_above(high, low, left, left + 2)) / 3
            out[run, arm] = min(max(total, 0.0), 1.0)


@kernel(entry=True, sums=True)
def fill_within(shapes: np.ndarray, is_open: np.ndarray, margin: float, rule: tuple, out: np.ndarray) -> None:
    """The chance that a run's open arms are all within `margin` of each other."""
    for run in range(len(shapes)):
        own, grid = _grid(shapes[run], np.flatnonzero(is_open[run]), Rule(*rule))
        if not grid.nodes.size:
            continue
        curves = _curves(own, grid, Rule(*rule), False)
        # The highest mean is above every arm's lowest value, and within the margin of every arm's highest.
        least, most = -np.inf, np.inf
        for arm in range(len(own)):
            lowest, highest = _span(curves, arm, Rule(*rule))
            least, most = max(least, lowest), min(most, highest + margin)
        nodes = curves.nodes
        if not Rule(
            *rule
        ).precise:  # Every other one, with both ends, halves the time for an error of about 1e-4.
            nodes = np.append(nodes[:-1:2], nodes[-1])
        points = _points(nodes, margin, least, most)
        high, low = _cdf_at(curves, points, 0.0), _cdf_at(curves, points, margin)
        total = 0.0
        for left in range(0, len(points) - 1, 2):
            halves = _part_within(high, low, left, left + 1) + _part_within(high, low, left + 1, left + 2)
            total += (4 * halves - _part_within(high, low, left, left + 2)) / 3
        out[run] = min(max(total, 0.0), 1.0)


@kernel(entry=True)
def fill_best(
    shapes: np.ndarray,
    means: np.ndarray,
    is_open: np.ndarray,
    rule: tuple,
    prob_best: np.ndarray,
    regret: np.ndarray,
) -> None:
    """The figures of `independent`, among each run's open arms."""
    for run in range(len(shapes)):
        arms = np.flatnonzero(is_open[run])
        own, grid = _grid(shapes[run], arms, Rule(*rule))
        if not grid.nodes.size:
            continue
        work = np.empty((3, len(arms)))
        figures = independent.Figures(own, work[0], work[1], work[2], np.empty((len(arms), len(arms))))
        for position in range(len(arms)):
            figures.mean[position] = means[run, arms[position]]
        independent.integrate(grid, Rule(*rule), figures)
        for position in range(len(arms)):
            prob_best[run, arms[position]] = figures.prob_best[position]
            regret[run, arms[position]] = figures.regret[position]

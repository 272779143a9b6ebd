"""Quadrature under drift: the point-mass filter (Bucy and Senne, 1971; Kitagawa, 1987), on grids that adapt.

An arm's prior at the present time is predicted from its posterior p at its last pull:

    under Normal steps    ∫ p(x)·Normal(z; factor·x + shift, spread) dx
    under `Redraw`        staying·p(z) + (1 - staying)·prior(z)

Any number of steps are one such step, so an arm is predicted only when it is needed. The work is done on logs, so
that the far tails are right when the data move faster than the drift expects.
"""

import functools
import math
from typing import Self

import numpy as np
from numpy.polynomial import legendre

from bayesband.core.density import possible
from bayesband.core.drift import GaussianStep
from bayesband.core.posterior import Posterior
from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel
from bayesband.numerics.stream import Stream
from bayesband.posteriors.observed_rows import ObservedRows
from bayesband.posteriors.quadrature.arm import Arm
from bayesband.posteriors.quadrature.grid import Grid, Rule, Weighed, draw_many
from bayesband.posteriors.quadrature.posterior import Quadrature, restored, stored

_NEGLIGIBLE = 18.0  # Nats.
_FEW, _MANY = ((np.array(legendre.leggauss(order)) + np.array([[1], [0]])) / 2 for order in (3, 10))


@kernel(allocates=False, inline=True)
def _parabola(levels: np.ndarray, cell: int) -> tuple[float, float, float]:
    """a, b and c of the log density a·u² + b·u + c across a cell. A far cell's must not bulge above its nodes."""
    left, middle, right = (
        max(levels[cell, 0], -1e100),
        max(levels[cell, 1], -1e100),
        max(levels[cell, 2], -1e100),
    )
    most = abs(right - left) + 4
    a = min(max(2 * (left - 2 * middle + right), -most), most)
    return a, right - left - a, left


@kernel(allocates=False, entry=True)
def _interpolate(
    z: np.ndarray, levels: np.ndarray, cells: np.ndarray, points: np.ndarray, found: np.ndarray
) -> None:
    for point, cell in enumerate(cells):
        a, b, c = _parabola(levels, cell)
        u = (points[point] - z[cell, 0]) / (z[cell, 2] - z[cell, 0])
        found[point] = c + u * (b + u * a) if u < 1 else levels[cell, 2]


def _interpolated(z: np.ndarray, levels: np.ndarray, points: np.ndarray) -> np.ndarray:
    if points is z:
        return levels
    found = np.empty(points.size)
    _interpolate(z, levels, z[1:, 0].searchsorted(points.ravel(), side="right"), points.ravel(), found)
    return found.reshape(points.shape)


@kernel(allocates=False, inline=True)
def _falling_integral(a: float, slope: float, length: float) -> float:
    """∫ exp(a·u² + slope·u) du from 0 to `length`, where the exponent is at most 0."""
    fall = -length * (slope + length * a)
    if fall > _NEGLIGIBLE:
        length = 2 * _NEGLIGIBLE / (math.sqrt(slope * slope - 4 * a * _NEGLIGIBLE) - slope)
    rule = _FEW if fall < 1 and abs(a) * length * length < 0.3 else _MANY
    total = 0.0
    for node in range(rule.shape[1]):
        u = length * rule[0, node]
        total += rule[1, node] * math.exp(u * (slope + u * a))
    return length * total


@kernel(allocates=False, inline=True)
def _log_integral(a: float, b: float, c: float, offset: float, width: float) -> tuple[float, float]:
    """∫ exp(a·u² + b·u + c - (offset + width·u)²/2) du across a cell, as its exponent's peak and a factor."""
    curve, slope = a - width * width / 2, b - width * offset
    peak = min(max(-slope / (2 * curve), 0.0), 1.0) if curve < 0 else 1.0 * (curve + slope > 0)
    slope += 2 * curve * peak
    area = _falling_integral(curve, min(slope, 0.0), 1 - peak) if peak < 1 else 0.0
    area += _falling_integral(curve, min(-slope, 0.0), peak) if peak > 0 else 0.0
    return c + peak * (b + peak * a) - (offset + peak * width) ** 2 / 2, area


@kernel(allocates=False, inline=True)
def _half_square_to(cells: np.ndarray, cell: int, target: float) -> float:
    gap = max(cells[cell, 0] - target, target - cells[cell, 2], 0.0)
    return gap * gap / 2


@kernel(allocates=False, entry=True)
def _convolve(
    cells: np.ndarray,
    levels: np.ndarray,
    widths: np.ndarray,
    ceilings: np.ndarray,
    points: np.ndarray,
    found: np.ndarray,
) -> None:
    """log Σ_cells width·∫ exp(level - (point - node)²/2) du. Across a cell, that exponent is a parabola.

    The cells rise, and are in units of the step's spread. The rows of `ceilings` bound the level in each cell, in all
    those before it, and in all those after it. So only the cells that matter to a point are visited.
    """
    nearest = 0
    for point, target in enumerate(points):
        if point and target == points[point - 1]:
            found[point] = found[point - 1]
            continue
        while nearest > 0 and target < cells[nearest, 0]:
            nearest -= 1
        while nearest < len(cells) - 1 and target > cells[nearest, 2]:
            nearest += 1
        first = last = nearest
        least = levels[nearest, 1] - (cells[nearest, 1] - target) ** 2 / 2 - _NEGLIGIBLE
        while first > 0 and ceilings[1, first - 1] - _half_square_to(cells, first - 1, target) > least:
            first -= 1
            least = max(least, levels[first, 1] - (cells[first, 1] - target) ** 2 / 2 - _NEGLIGIBLE)
        while (
            last < len(cells) - 1 and ceilings[2, last + 1] - _half_square_to(cells, last + 1, target) > least
        ):
            last += 1
            least = max(least, levels[last, 1] - (cells[last, 1] - target) ** 2 / 2 - _NEGLIGIBLE)
        top, total = -math.inf, 0.0
        for cell in range(first, last + 1):
            if ceilings[0, cell] - _half_square_to(cells, cell, target) >= max(least, top - _NEGLIGIBLE):
                a, b, c = _parabola(levels, cell)
                height, area = _log_integral(
                    a, b, c, cells[cell, 0] - target, cells[cell, 2] - cells[cell, 0]
                )
                if height > top:
                    total *= math.exp(top - height)
                    top = height
                total += area * widths[cell] * math.exp(height - top)
        found[point] = top + math.log(total)


def _convolved(z: np.ndarray, levels: np.ndarray, step: tuple[float, ...], points: np.ndarray) -> np.ndarray:
    """The log of the prediction under a Normal step."""
    factor, shift, spread = step
    widths = z[:, 2] - z[:, 0]
    if factor < 0:
        z, levels, widths = z[::-1, ::-1], levels[::-1, ::-1].copy(), widths[::-1].copy()
    own = np.maximum(np.maximum(levels[:, 0], levels[:, 1]), levels[:, 2]) + 1
    ceilings = np.array([own, np.maximum.accumulate(own), np.maximum.accumulate(own[::-1])[::-1]])
    found = np.empty(points.size)
    _convolve((factor * z + shift) / spread, levels, widths, ceilings, points.ravel() / spread, found)
    return possible(found - math.log(spread * math.sqrt(2 * math.pi))).reshape(points.shape)


class QuadratureFilter(Quadrature):
    """An arm's rows are those of the present time.

    `_before` holds each arm's grid as it was some `_gaps` of steps ago. With a gap of 0, its prior is the model's own.
    Until an arm is pulled again, that grid is also its entry of `_grids`, and `_grid` gives the prediction.
    """

    rule = Rule(0.6, 30.0)

    def __init__(self, problem: Problem) -> None:
        assert problem.drift
        self._drift = problem.drift
        self._gaps = np.zeros(len(problem.arms), np.int64)
        self._before: list[Weighed] = []
        self._predictions: dict[int, Weighed] = {}
        super().__init__(problem)
        self._before = self._priors
        self._entries = self.independent.entries.max(axis=1)

    def _is_behind(self, arm: int) -> bool:
        return bool(self._gaps[arm]) and self._grids[arm] is self._before[arm]

    def _arm(self, arm: int) -> Arm:
        own = super()._arm(arm)
        if not (gap := int(self._gaps[arm])):
            return own
        return own._replace(predicted=functools.partial(self._predicted, own, self._before[arm], gap))

    def _predicted(self, own: Arm, before: Weighed, gap: int, z: np.ndarray) -> np.ndarray:
        grid = before.grid
        levels = grid.log_prior + grid.log_likelihood - before.log_total
        entry = self._entries[own.number]
        if self._drift.redraw_chances is not None:
            with np.errstate(divide="ignore"):
                log_staying = gap * np.log1p(-self._drift.redraw_chances[entry])
            stayed = log_staying + _interpolated(grid.z, levels, z)
            memo = self.memo(own.number, grid) if z is grid.z else {}
            if "prior" not in memo:
                memo["prior"] = own.log_prior(np.zeros(len(z), int), z)
            return np.logaddexp(stayed, np.log(-np.expm1(log_staying)) + memo["prior"])
        step = tuple(float(each[entry]) for each in self._drift.gaussian_over(gap))
        return _convolved(grid.z, levels, step, z)

    def _grid(self, arm: int) -> Weighed:
        if not self._is_behind(arm):
            return self._grids[arm]
        if arm not in self._predictions:
            old = self._before[arm].grid
            log_prior = self._arm(arm).log_prior(old.branch, old.z)
            grid = Grid(old.branch, old.z, log_prior, np.zeros(old.z.shape), old.mean)
            self._predictions[arm] = self._followed(arm, grid, self._seen[arm])
        return self._predictions[arm]

    def advance(self, steps: int, stream: Stream) -> None:
        if not steps:
            return
        is_behind = [old is now for old, now in zip(self._before, self._grids, strict=True)]
        gaps = np.where(is_behind, self._gaps + steps, steps)
        if self._drift.gaussian:
            self._drift.gaussian_over(int(gaps.max()))  # It refuses a drift that grows without limit.
        nothing = [ObservedRows(self.problem.observed.emptied())] * len(gaps)
        vars(self).update(_before=self._grids, _gaps=gaps, _seen=nothing, _predictions={})

    def _drawn_values(self, count: int, stream: Stream) -> np.ndarray:
        """An arm that is behind is drawn as it was, and then takes its steps. That needs no prediction."""
        z = np.array(
            [draw_many(each.mass, each.below, each.grid.z, stream.state, count)[1] for each in self._grids]
        ).T
        gaps = self._gaps * [old is now for old, now in zip(self._before, self._grids, strict=True)]
        if (chances := self._drift.redraw_chances) is not None:
            jumps = stream.rng.random(z.shape) >= (1 - chances[self._entries]) ** gaps
            for arm in np.flatnonzero(jumps.any(axis=0)).tolist():
                grid, mass, below, *_ = self._priors[arm]
                z[jumps[:, arm], arm] = draw_many(mass, below, grid.z, stream.state, jumps[:, arm].sum())[1]
        else:
            steps = [
                [each[entry] for each in self._drift.gaussian_over(gap)] if gap else [1.0, 0.0, 0.0]
                for entry, gap in zip(self._entries.tolist(), gaps.tolist(), strict=True)
            ]
            z = GaussianStep(*np.array(steps).T).draw(z, stream.rng)
        return z[:, :, None].repeat(self.independent.entries.shape[1], axis=2)

    def draw_means(self, context: np.ndarray, stream: Stream) -> np.ndarray:
        return Posterior.draw_means(self, context, stream)

    def copy(self) -> Self:
        copied = super().copy()
        copied._predictions = dict(self._predictions)
        return copied

    def state(self) -> dict[str, np.ndarray]:
        is_behind = np.array([old is now for old, now in zip(self._before, self._grids, strict=True)], float)
        before = stored("before", [found.grid for found in self._before])
        return super().state() | before | {"gaps": self._gaps, "is_behind": is_behind}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._gaps = np.zeros_like(self._gaps)
        super().restore(state)
        self._predictions = {}
        self._before = [
            self._grids[arm] if state["is_behind"][arm] else self._arm(arm).weighed(grid)
            for arm, grid in enumerate(restored("before", state))
        ]
        self._gaps = state["gaps"]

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

from bayesband.core.drift import GaussianStep
from bayesband.core.posterior import Posterior
from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel
from bayesband.numerics.stream import Stream
from bayesband.posteriors.quadrature.arm import Arm
from bayesband.posteriors.quadrature.grid import Grid, Rule, Weighed
from bayesband.posteriors.quadrature.posterior import Quadrature, restored, stored
from bayesband.posteriors.seen import Seen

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


@kernel(entry=True)
def _interpolated(z: np.ndarray, levels: np.ndarray, points: np.ndarray) -> np.ndarray:
    found = np.empty(len(points))
    for point, cell in enumerate(np.searchsorted(z[1:, 0], points, side="right")):
        a, b, c = _parabola(levels, cell)
        u = (points[point] - z[cell, 0]) / (z[cell, 2] - z[cell, 0])
        found[point] = c + u * (b + u * a) if u < 1 else levels[cell, 2]
    return found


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


@kernel(entry=True)
def _convolved(
    z: np.ndarray, levels: np.ndarray, factor: float, shift: float, spread: float, points: np.ndarray
) -> np.ndarray:
    """The log of the prediction under a Normal step. Across a cell, the log of its integrand is a parabola."""
    cells = len(z)
    a, b, c = np.empty(cells), np.empty(cells), np.empty(cells)
    lefts, rights, ceilings, bounds = np.empty(cells), np.empty(cells), np.empty(cells), np.empty(cells)
    for cell in range(cells):
        a[cell], b[cell], c[cell] = _parabola(levels, cell)
        ceilings[cell] = max(levels[cell, 0], levels[cell, 1], levels[cell, 2]) + 1
        lefts[cell] = (factor * z[cell, 0] + shift) / spread
        rights[cell] = (factor * z[cell, 2] + shift) / spread
    found = np.empty(len(points))
    for point in range(len(points)):
        if point and points[point] == points[point - 1]:
            found[point] = found[point - 1]
            continue
        target = points[point] / spread
        for cell in range(cells):
            gap = max(min(lefts[cell], rights[cell]) - target, target - max(lefts[cell], rights[cell]), 0.0)
            bounds[cell] = ceilings[cell] - gap * gap / 2
        first = int(bounds.argmax())
        top = -math.inf
        total = 0.0
        for turn in range(cells):
            cell = first + turn - cells * (first + turn >= cells)
            if bounds[cell] < top - _NEGLIGIBLE:
                continue
            width, offset = rights[cell] - lefts[cell], lefts[cell] - target
            curve, slope = a[cell] - width * width / 2, b[cell] - width * offset
            peak = min(max(-slope / (2 * curve), 0.0), 1.0) if curve < 0 else 1.0 * (curve + slope > 0)
            height = c[cell] + peak * (b[cell] + peak * a[cell]) - (offset + peak * width) ** 2 / 2
            slope += 2 * curve * peak
            area = _falling_integral(curve, min(slope, 0.0), 1 - peak) if peak < 1 else 0.0
            area += _falling_integral(curve, min(-slope, 0.0), peak) if peak > 0 else 0.0
            if height > top:
                total *= math.exp(top - height)
                top = height
            total += area * (z[cell, 2] - z[cell, 0]) * math.exp(height - top)
        level = top + math.log(total / (spread * math.sqrt(2 * math.pi)))
        found[point] = level if level < math.inf else -math.inf
    return found


class QuadratureFilter(Quadrature):
    """An arm's rows are those of the present time.

    `_before` holds each arm's grid as it was some `_gaps` of steps ago. With a gap of 0, its prior is the model's own.
    Until an arm is pulled again, that grid is also its entry of `_grids`, and `_grid` gives the prediction.
    """

    rule = Rule(0.4, 40.0)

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
            stayed = log_staying + _interpolated(grid.z, levels, z.ravel()).reshape(z.shape)
            memo = self.memo(own.number, grid) if z is grid.z else {}
            if "prior" not in memo:
                memo["prior"] = own.log_prior(np.zeros(len(z), int), z)
            return np.logaddexp(stayed, np.log(-np.expm1(log_staying)) + memo["prior"])
        factor, shift, spread = (float(each[entry]) for each in self._drift.gaussian_over(gap))
        return _convolved(grid.z, levels, factor, shift, spread, z.ravel()).reshape(z.shape)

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
        nothing = [Seen(self.problem.observed.emptied())] * len(gaps)
        vars(self).update(_before=self._grids, _gaps=gaps, _seen=nothing, _predictions={})

    def draw(self, count: int, stream: Stream) -> np.ndarray:
        """An arm that is behind is drawn as it was, and then takes its steps. That needs no prediction."""
        theta = self._drawn_from(self._grids, count, stream)
        is_behind = np.array([self._is_behind(arm) for arm in range(len(self._gaps))])
        gaps = np.zeros(len(self._gaps), int)
        gaps[self._entries] = self._gaps * is_behind
        if (chances := self._drift.redraw_chances) is not None:
            jumps = stream.rng.random(theta.shape) >= (1 - chances) ** gaps
            return np.where(jumps, self.model.draw_prior(count, stream.rng), theta) if jumps.any() else theta
        steps = np.array(
            [
                [each[entry] for each in self._drift.gaussian_over(gap)] if gap else [1.0, 0.0, 0.0]
                for entry, gap in enumerate(gaps.tolist())
            ]
        )
        return GaussianStep(*steps.T).draw(theta, stream.rng)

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

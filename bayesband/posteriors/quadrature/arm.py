"""A model's independent arms on grids: the first ones, which cover the prior, and how they follow the data."""

import functools
import math
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.model.density.independent import IndependentArms
from bayesband.model.problem import Problem
from bayesband.posteriors.quadrature import grid as grids
from bayesband.posteriors.quadrature.grid import MOST_CELLS, Grid, Rule, Weighed, nodes_between

_DRAWS = 4096
_MORE_DRAWS = 250_000
_MOST_VALUES = 1 << 24  # Draws times parameters.
_LEVELS = scipy.special.ndtr(np.linspace(-3.3, 3.3, 33))
_MOST_MODES = 64
_MISSING_MASS = 1e-4
_PRIORS: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


class Arm(NamedTuple):
    """One arm of a problem, with its mean reward at one `context`.

    `predicted` gives the log prior at some z, if drift has moved it from the model's own.
    """

    problem: Problem
    number: int
    rule: Rule
    context: np.ndarray
    predicted: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def independent(self) -> IndependentArms:
        return self.problem.independent  # type: ignore[return-value]

    @property
    def rounding(self) -> float:
        """The relative error of a mean reward."""
        return 1e-7 if self.independent.expected.formula is None else 1e-13

    def values(self, branch: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The arm's parameters at the nodes of these cells, one after another."""
        return self.independent.values(self.number, branch.repeat(z.shape[1]), z.ravel())

    def log_prior(self, branch: np.ndarray, z: np.ndarray) -> np.ndarray:
        if self.predicted:
            return self.predicted(z)
        return self.independent.log_prior(self.number, self.values(branch, z)).reshape(z.shape)

    def log_likelihood(self, branch: np.ndarray, z: np.ndarray, rows: Rows) -> np.ndarray:
        return self.independent.total_log_likelihood(self.values(branch, z), rows).reshape(z.shape)

    def evaluate(self, rows: Rows, branch: np.ndarray, z: np.ndarray) -> Grid:
        """These cells, given the arm's `rows`."""
        has_formula = self.independent.expected.formula is not None
        mean = self._mean(branch, z) if has_formula else np.full(z.shape, np.nan)
        return Grid(branch, z, self.log_prior(branch, z), self.log_likelihood(branch, z, rows), mean)

    def _mean(self, branch: np.ndarray, z: np.ndarray) -> np.ndarray:
        """It is infinite where it has overflowed, or could only be simulated."""
        found = self.independent.expected_reward(self.number, self.values(branch, z), self.context)
        return np.where(np.isfinite(found), self.problem.sign * found, np.inf).reshape(z.shape)

    def weighed(self, grid: Grid) -> Weighed:
        """A mean with no formula is costly, and may fail far out. So it is found only where there is mass."""
        if self.independent.expected.formula is not None:
            return grids.weighed(grid, self.rule, self.rounding)
        found = grids.weighed(
            grid._replace(mean=np.where(grid.mean < np.inf, grid.mean, np.nan)), self.rule, self.rounding
        )
        is_missing = ~np.isfinite(grid.mean[:, 1])
        if not (is_missing & (found.mass.sum(axis=1) > math.exp(-self.rule.depth))).any():
            return found
        wanted = is_missing & (found.mass.sum(axis=1) > math.exp(-self.rule.depth - 10))
        mean = found.grid.mean
        mean[wanted] = self._mean(grid.branch[wanted], grid.z[wanted])
        return grids.weighed(grid._replace(mean=mean), self.rule, self.rounding)

    def at_its_context(self, grid: Grid) -> Grid:
        """A grid that was made for another context."""
        has_formula = self.independent.expected.formula is not None
        return grid._replace(mean=self._mean(grid.branch, grid.z) if has_formula else grid.mean * np.nan)

    def refined(self, found: Weighed, rows: Rows) -> Weighed:
        """The same density, in cells that resolve it if at most `MOST_CELLS` can.

        Where every node is ruled out, the support may lie between two of them, so all the cells are split.
        """
        evaluate = functools.partial(self.evaluate, rows)
        while len(found.mass) < MOST_CELLS:
            is_lost = found.log_total == -np.inf
            if found.is_resolved and not is_lost:
                break
            excess = np.ones(len(found.mass)) if is_lost else found.excess
            found = self.weighed(grids.split(found.grid, excess, evaluate))
        return found

    def thinned(self, found: Weighed, rows: Rows, prior: Grid) -> Weighed:
        """Cells that a posterior has left behind are merged, as far as those of the `prior`, once they are most."""
        if len(found.mass) < 2 * len(prior.z):
            return found
        lefts, rights = prior.z[prior.branch == 0, ::2].T
        widest = (rights - lefts)[np.searchsorted(lefts, found.grid.z[:, 1]) - 1]
        are_spare = grids.are_spare(found, widest)
        if are_spare.mean() < 0.5:
            return found
        return self.weighed(grids.merged(found.grid, are_spare, functools.partial(self.evaluate, rows)))


def prior_grids(problem: Problem, rule: Rule) -> list[Weighed]:
    """Each arm's grid before any pull. Arms with one prior get the same cells, so that they tie exactly."""
    known = _PRIORS.setdefault(problem, {})
    if rule not in known:
        context = problem.traits.probe_contexts[:1]
        arms = [Arm(problem, number, rule, context) for number in range(len(problem.arms))]
        known[rule] = _covering(arms, _DRAWS)
        if missed := [arm for arm in arms if misses_mass(problem, known[rule][arm.number])]:
            for arm, found in zip(missed, _covering(missed, _MORE_DRAWS), strict=True):
                known[rule][arm.number] = found
    return known[rule]


def misses_mass(problem: Problem, prior: Weighed) -> bool:
    """Whether a prior has mass that its grid does not hold, such as a spike that no draw has met."""
    return problem.independent.is_normalised and not abs(prior.log_total) < _MISSING_MASS  # type: ignore[union-attr]


def _covering(arms: list[Arm], draws: int) -> list[Weighed]:
    problem = arms[0].problem
    independent = arms[0].independent
    count = min(draws, _MOST_VALUES // problem.parameters.size)
    drawn = independent.draw_prior(count, np.random.default_rng(0))
    nothing = problem.observed.emptied()
    edges_of: dict[bytes, np.ndarray] = {}
    found = []
    for arm in arms:
        branches = np.arange(len(independent.branches[arm.number]))
        probes = np.tile(np.linspace(-3, 3, 8), (len(branches), 1))
        key = arm.log_prior(branches, probes).tobytes() if draws == _DRAWS else b""
        edges = edges_of.get(key) if key else None
        if edges is None:
            edges = edges_of[key] = _edges(arm, branches, np.unique(drawn[:, arm.number]))
        z = np.tile(nodes_between(edges[:-1], edges[1:]), (len(branches), 1))
        cells = arm.evaluate(nothing, branches.repeat(len(edges) - 1), z)
        found.append(arm.refined(arm.weighed(cells), nothing))
        if found[-1].log_total == -np.inf:
            raise ModelError("the model's Potentials rule out every value of its prior")
    return found


def _edges(arm: Arm, branches: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The draws' quantiles, their modes, and ever wider cells beyond them."""
    levels = arm.log_prior(branches, np.tile(draws, (len(branches), 1)))
    is_mode = (levels[:, 1:-1] > np.maximum(levels[:, :-2], levels[:, 2:])).any(axis=0)
    inner = np.quantile(draws, _LEVELS)
    span = inner[-1] - inner[0] or 1.0
    if arm.independent.is_transformed(arm.number):
        # Further out on a log scale, a likelihood's formula may lose all its digits.
        beyond = (30 + span / 2) * 2.0 ** np.arange(-4, 1)
    else:
        beyond = span * np.append(2.0 ** np.arange(-3, 1), 10.0 ** np.arange(1, 16))
    return np.unique([*inner[0] - beyond, *inner, *draws[1:-1][is_mode][:_MOST_MODES], *inner[-1] + beyond])

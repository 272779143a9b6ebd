"""What the posteriors of many runs say of their independent conjugate arms, worked out for all of them at once."""

import functools
from typing import Any

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.posterior import ConjugateArms
from bayesband.information.assessment import Assessment
from bayesband.information.exact import independent
from bayesband.information.exact.grid import FAST, Rule
from bayesband.information.look import Known
from bayesband.information.means import IndependentMeans
from bayesband.numerics.kernels import kernel
from bayesband.posteriors.conjugate import families, shapes
from bayesband.simulation import beliefs

_MOST_NODES = 200_000


@kernel(allocates=False, inline=True)
def _load(arms: ConjugateArms, table: np.ndarray) -> None:
    for position in range(table.size):
        arms.state.table.flat[position] = table.flat[position]


@functools.cache
def _filler_of_means(kind: type) -> Any:
    """For one family's kind of state, as `families.draw_means_from_a_table` is."""

    @kernel(allocates=False, entry=True)
    def fill_means(design: np.ndarray, sign: float, tables: np.ndarray, means: np.ndarray) -> None:
        for run in range(len(tables)):
            families.expected(kind(tables[run]))(tables[run], design, means[run], means[run])
            for arm in range(means.shape[1]):
                means[run, arm] *= sign

    return fill_means


@kernel(allocates=False, entry=True)
def _fill_marginals(arms: ConjugateArms, tables: np.ndarray, found: np.ndarray, means: np.ndarray) -> None:
    for run in range(len(tables)):
        _load(arms, tables[run])
        families.marginals(arms, found[run], means[run])


def marginals(arms: ConjugateArms, tables: np.ndarray) -> IndependentMeans:
    """Of the runs that have these tables."""
    found = np.empty((len(tables), len(arms.design), 4))
    means = np.empty(found.shape[:2])
    _fill_marginals(arms, tables, found, means)
    return IndependentMeans(found, means, FAST)


@kernel(entry=True)
def _integrate(
    arms: ConjugateArms, tables: np.ndarray, rule: Rule, prob_best: np.ndarray, regret: np.ndarray
) -> None:
    """A run whose grid would be too large is left as it is."""
    blank = independent.blank_figures(len(arms.design))
    for run in range(len(tables)):
        _load(arms, tables[run])
        figures = independent.Figures(blank.shapes, blank.mean, prob_best[run], regret[run], blank.covariance)
        grid = independent.new_grid(arms, rule, np.int64(_MOST_NODES), figures)
        if grid.nodes.size:
            independent.integrate(grid, rule, figures)


class ManyRuns(beliefs.RunByRun):
    """Each figure is worked out on first use.

    `known` gives one run's own assessment, for what is not worked out here. The table of `arms` is scratch, and
    `random` has each run's stream for draws.
    """

    __slots__ = ("_arms", "_integrals", "_known", "_mean", "_own", "_random", "_tables")

    def __init__(self, known: Known, arms: ConjugateArms, tables: np.ndarray, random: np.ndarray) -> None:
        self._known = known
        self._arms = arms
        self._random = random
        self._tables = tables
        self._mean: np.ndarray | None = None
        self._integrals: np.ndarray | None = None
        self._own: dict[int, Assessment] = {}

    def __len__(self) -> int:
        return len(self._arms.design)

    @property
    def runs(self) -> int:
        return len(self._tables)

    @property
    def candidates(self) -> Actions:
        return self._known.actions

    def of_run(self, run: int) -> "OneOfMany":
        return OneOfMany(self, run)

    def own(self, run: int) -> Assessment:
        if run not in self._own:
            self._own[run] = self._known.assess(run, self.candidates)
        return self._own[run]

    def arms_of(self, run: int) -> ConjugateArms:
        return self._arms._replace(state=type(self._arms.state)(self._tables[run]))

    @property
    def mean(self) -> np.ndarray:
        if self._mean is None:
            self._mean = np.empty((len(self._tables), len(self)))
            state, design, sign = self._arms
            _filler_of_means(state.__class__)(design, sign, self._tables, self._mean)
        return self._mean

    @property
    def prob_best(self) -> np.ndarray:
        return self._integrated()[0]

    @property
    def regret(self) -> np.ndarray:
        return self._integrated()[1]

    def _integrated(self) -> np.ndarray:
        if self._integrals is None:
            found = np.full((2, self.runs, len(self)), np.nan)
            _integrate(self._arms, self._tables, FAST, *found)
            for run in np.flatnonzero(np.isnan(found[0, :, 0])).tolist():
                found[:, run] = self.own(run).prob_best, self.own(run).regret
            self._integrals = found
        return self._integrals

    def quantile(self, level: float, runs: slice = slice(None)) -> np.ndarray:
        found, means, _ = marginals(self._arms, self._tables[runs])
        return shapes.quantiles(found.reshape(-1, 4), means.ravel(), level).reshape(means.shape)

    def draws(self, count: int, runs: slice = slice(None)) -> np.ndarray:
        random = self._random
        return np.array(
            [families.drawn_means(self.arms_of(run), random[run], count) for run in range(self.runs)[runs]]
        )


class OneOfMany(beliefs.OneOfMany):
    """Its quantiles and draws need no assessment of its own."""

    def quantile(self, level: float) -> np.ndarray:
        return self._many.quantile(level, slice(self._run, self._run + 1))[0]

    def draws(self, count: int) -> np.ndarray:
        return self._many.draws(count, slice(self._run, self._run + 1))[0]

"""The exact assessment of independent arms under quadrature. Its integrals are in `tabulated`."""

from collections.abc import Callable

import numpy as np

from bayesband.core.actions import Listed
from bayesband.information.assessment import Gains
from bayesband.information.exact import independent, tabulated
from bayesband.information.exact.assessment import Exact
from bayesband.information.exact.tabulated import Integrands
from bayesband.information.sampled.assessment import Sampled
from bayesband.numerics.estimate import Estimate
from bayesband.numerics.kernels import kernel
from bayesband.numerics.stream import Stream
from bayesband.posteriors.quadrature import means
from bayesband.posteriors.quadrature.grid import Weighed, draw_many
from bayesband.posteriors.quadrature.posterior import Quadrature

_FLOOR = 1e-12
_LEFT_OUT = 1e-10  # The mass of a cell that an outcome's table need not cover.
_MOST_BEND = 0.05


@kernel(allocates=False, entry=True)
def _tabulate_each(
    mass: np.ndarray,
    mean: np.ndarray,
    excess: np.ndarray,
    counts: np.ndarray,
    tables: np.ndarray,
    points: np.ndarray,
    cdf: np.ndarray,
    hazard: np.ndarray,
    ratio: np.ndarray,
    expected: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for arm, count in enumerate(counts):
        cells = mass[arm, :count], mean[arm, :count], excess[arm, :count], tables[arm, :count]
        tabulated.tabulate(*cells, points, cdf[arm], hazard[arm], ratio[arm], expected[arm], scratch)


class OnGrids(Exact):
    """`grids` are the candidates', at this context. Unless it is `precise`, the bins are wider."""

    def __init__(
        self,
        actions: Listed,
        posterior: Quadrature,
        grids: list[Weighed],
        context: np.ndarray,
        precise: bool,
        stream: Stream,
        sampled: Callable[[], Sampled],
    ) -> None:
        self._posterior = posterior
        self._grids = grids
        self._context = context
        self._cells = cells = means.Cells.of(grids)
        self._points = tabulated.bin_points(*cells[:4], 1.8 if precise else 4.0)
        self._integrands = self._tabulated(slice(None), _table_of(cells.mean, 0))
        self._best = np.empty(self._integrands.cdf.shape)
        figures = independent.blank_figures(len(grids))
        self._covariances = tabulated.integrate(self._integrands, _FLOOR, figures, self._best)
        super().__init__(actions, figures, stream, sampled)
        gaps = np.diff(np.sort(self.mean))
        self.ties_exactly = not (
            (gaps > 0) & (gaps < 1e-5 * (np.abs(self.mean).max() + self.regret.max()))
        ).any()

    def _tabulated(self, actions: slice, tables: np.ndarray) -> Integrands:
        nodes = len(self._points) - 1
        count, columns = len(tables), tables.shape[3] - 1
        cdf, hazard = np.empty((2, count, nodes))
        integrands = Integrands(cdf, hazard, np.empty((count, columns, nodes)), np.empty((count, columns)))
        scratch = np.empty((2, nodes + 2, columns + 1))
        _tabulate_each(
            *(array[actions] for array in self._cells[:4]), tables, self._points, *integrands, scratch
        )
        return integrands

    def quantile(self, level: float) -> np.ndarray:
        return np.array(
            [means.quantile(each.mass, each.grid.mean, each.excess, level) for each in self._grids]
        )

    def _drawn_means(self, count: int, stream: Stream) -> np.ndarray:
        return np.array(
            [draw_many(each.mass, each.below, each.grid.mean, stream.state, count)[1] for each in self._grids]
        ).T

    def draws(self, count: int) -> np.ndarray:
        return self._drawn_means(count, self._stream)

    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        drawn = self._drawn_means(count, stream)
        return drawn.max(axis=1) - drawn[:, action]

    def lead_variance(self, leader: int) -> np.ndarray:
        variances = np.array(
            [
                (each.mass * (each.grid.mean - mean) ** 2).sum(where=each.excess[:, None] > 0)
                for each, mean in zip(self._grids, self.mean, strict=True)
            ]
        )
        return variances + variances[leader]

    def gains(self, wanted: np.ndarray) -> Gains:
        self._posterior.problem.require_pull()
        known = self._gains
        traits = self._posterior.problem.traits
        if np.count_nonzero(self.prob_best) == 1:
            known[:] = 0.0
        elif self.actions.hides_unplayed and traits.is_trial and traits.reward_is_outcome:
            tabulated.gains(self._covariances, self._integrands.expected, self.prob_best, known)
        elif self.actions.hides_unplayed:
            known[self.prob_best == 0] = 0.0
            for action in np.flatnonzero(wanted & np.isnan(known)).tolist():
                if (table := self._table_with_outcomes(action)) is None:
                    break
                own = self._tabulated(slice(action, action + 1), table[None])
                covariances = own.ratio @ self._best.T
                tabulated.complete(covariances[0], self.prob_best, action)
                tabulated.gains(covariances, own.expected, self.prob_best, known[action : action + 1])
        return self._known_gains(wanted)

    def _table_with_outcomes(self, action: int) -> np.ndarray | None:
        """None unless the outcomes are few enough, and the cells resolve p(y | θ)."""
        found = self._grids[action]
        arm = int(self.candidates.lone_arms[action])  # type: ignore[index]
        memo = self._posterior.memo(arm, found.grid)
        shares = found.mass.sum(axis=1)
        context, covered, table = memo.get("outcomes", (None, None, None))
        if context != self._context.tobytes() or shares[~covered].sum() > 1e3 * _LEFT_OUT:
            table = self._table(arm, found, shares > _LEFT_OUT)
            memo["outcomes"] = self._context.tobytes(), shares > _LEFT_OUT, table
        return table

    def _table(self, arm: int, found: Weighed, covered: np.ndarray) -> np.ndarray | None:
        arms = self._posterior.independent
        tables = self._posterior.problem.tables
        values = arms.values(arm, found.grid.branch[covered].repeat(3), found.grid.z[covered].ravel())
        theta = arms.theta(values[:, None])
        table: np.ndarray | None
        if np.isfinite(tables.sizes[arm]):
            table = tables.listed(theta, np.array([arm]), self._context)
        elif (table := tables.scalar(theta, arm, self._context, 1e-4)) is None:
            return None
        chances = table.reshape(-1, 3, table.shape[1])
        shares = found.mass[covered].sum(axis=1)
        if not shares @ np.abs(chances[:, 0] - 2 * chances[:, 1] + chances[:, 2]).sum(axis=1) < _MOST_BEND:
            return None
        table = _table_of(found.grid.mean, chances.shape[2])
        table[covered, :, tabulated.OUTCOMES :] = chances
        return table

    def parameter_gain(self, shares: np.ndarray) -> Estimate:
        return self._sampled.parameter_gain(shares)


def _table_of(mean: np.ndarray, outcomes: int) -> np.ndarray:
    """With room for so many outcomes."""
    table = np.zeros((*mean.shape, tabulated.OUTCOMES + outcomes))
    table[..., 0] = 1.0
    table[..., 1] = mean
    return table

"""I(A*; Y) from draws: a sum over discrete outcomes, quadrature over a scalar, Monte Carlo for the rest."""

import functools
import weakref
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from bayesband.inference.posterior import Population
from bayesband.inference.stream import Stream
from bayesband.inference.weighted import systematic
from bayesband.information.jackknife import grouped_sums
from bayesband.model.problem import Problem
from bayesband.model.rows import Rows
from bayesband.model.tables import Tabulator

_CELLS = 1 << 22  # Draws times outcomes in one table.
_TABULATORS: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def _tabulator(problem: Problem) -> Tabulator:
    if problem not in _TABULATORS:
        _TABULATORS[problem] = Tabulator(weakref.proxy(problem))
    return _TABULATORS[problem]


class Gains:
    """The gains of seeing arms, for one grouping of a population by its best action."""

    def __init__(
        self,
        population: Population,
        context: np.ndarray,
        groups: np.ndarray,
        edges: np.ndarray,
        stream: Stream,
        precise: bool,
    ) -> None:
        self._population, self._context, self._stream, self._precise = population, context, stream, precise
        self._problem, self._theta = population.points.problem, population.points.theta
        self._memo, self._tabulator = population.points.memo(context), _tabulator(self._problem)
        self._sums = functools.partial(grouped_sums, population.weights, groups, groups.max() + 1, edges)
        self._replicates = len(edges)
        self.survivors = np.inf
        """The least effective number of draws that are left, on average, after an action's outcome."""

    def is_cheap(self, arms: np.ndarray) -> bool:
        """Whether one small table holds them all, so that it pays to score them together and keep it."""
        return bool(self._tabulator.sizes[arms].sum() <= 128)

    def of_arms(self, arms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's replicated gain, and its Monte Carlo variance."""
        gains, variances = np.zeros((self._replicates, len(arms))), np.zeros(len(arms))
        listed = np.isfinite(self._tabulator.sizes[arms])
        for positions, table, starts in self._listed_tables(arms, np.flatnonzero(listed)):
            gains[:, positions] = np.add.reduceat(self._sums(table, False)[1], starts, axis=1)
            if self._precise:
                self._note_overlap(table, starts)
        for position in np.flatnonzero(~listed):
            gains[:, position], variances[position] = self.of_set(arms[position : position + 1])
        return gains, variances

    def _listed_tables(self, arms: np.ndarray, positions: np.ndarray) -> Iterator[tuple]:
        """Tables of many arms side by side, a bounded number of cells at a time."""
        key = arms[positions].tobytes()
        if (kept := self._memo.get("listed", [None]))[0] == key:
            yield positions, *kept[1:]
            return
        sizes = self._tabulator.sizes[arms[positions]].astype(int)
        step = max(_CELLS // (len(self._theta) * sizes.max(initial=1)), 1)
        for start in range(0, len(positions), step):
            some = slice(start, start + step)
            table = np.ascontiguousarray(
                self._tabulator.listed(self._theta, arms[positions[some]], self._context)
            )
            starts = np.cumsum(sizes[some]) - sizes[some]
            if len(positions) <= step:
                self._memo["listed"] = key, table, starts
            yield positions[some], table, starts

    def _table(self, arm: int) -> np.ndarray | None:
        if ("table", arm) in self._memo:
            return self._memo["table", arm]
        table: np.ndarray | None
        if np.isfinite(self._tabulator.sizes[arm]):
            table = self._tabulator.listed(self._theta, np.array([arm]), self._context)
        else:
            tolerance = 1e-9 if self._population.exact else 1e-4 if self._precise else 1e-3
            table = self._tabulator.scalar(self._theta, arm, self._context, tolerance)
        table = None if table is None else np.ascontiguousarray(table)
        if (cells := self._memo.get("cells", 0) + (0 if table is None else table.size)) <= 2 * _CELLS:
            self._memo["cells"], self._memo["table", arm] = cells, table
        return table

    def of_set(self, arms: np.ndarray) -> tuple[np.ndarray, float]:
        """The replicated gain of seeing these arms together, and its Monte Carlo variance."""
        most = 4 * _CELLS // len(self._theta) if self._precise or self._population.exact else 64
        sizes = self._tabulator.sizes[arms]
        joint: np.ndarray | None = None
        if len(arms) == 1 or np.log(sizes).sum() <= np.log(most) or self._population.exact:
            for arm in arms:
                table = self._table(int(arm))
                if table is None or (joint is not None and joint.shape[1] * table.shape[1] > most):
                    return self._sampled(arms)
                joint = (
                    table if joint is None else (joint[:, :, None] * table[:, None]).reshape(len(table), -1)
                )
        if joint is None:
            return self._sampled(arms)
        if self._precise:
            self._note_overlap(joint, np.zeros(1, int))
        return self._sums(joint, False)[1].sum(axis=1), 0.0

    def _sampled(self, arms: np.ndarray) -> tuple[np.ndarray, float]:
        """The mean over simulated outcomes of KL(P(A* | y) ‖ P(A*))."""
        problem, population, rng = self._problem, self._population, self._stream.rng
        count = 1024 if self._precise else 64
        step = max(min(_CELLS // (len(self._theta) * len(arms)), _CELLS // len(problem.arms)), 1)
        sources = rng.permutation(systematic(population.weights, count, rng))
        divergences, survivors = [], []
        for start in range(0, count, step):
            source = sources[start : start + step]
            values = problem.outcomes.draw(self._theta[source], self._context, rng)[:, arms]
            table = self._log_likelihood(arms, values)
            if not population.exact:  # A draw that explained its own outcome would inflate the gain.
                origins = np.arange(len(table)) if population.origins is None else population.origins
                table[origins[:, None] == origins[source]] = -np.inf
            table[population.weights == 0] = -np.inf
            table = np.exp(table - np.maximum(table.max(axis=0), -1e29), order="C")
            means, parts = self._sums(table, False)
            # An outcome that only the left-out block explains keeps its estimate from all draws.
            usable = means > 1e-9 * means[0]
            each = np.divide(parts, means, out=np.zeros_like(parts), where=usable)
            divergences.append(np.where(usable, each, each[0]))
            squares = population.weights**2 @ table**2
            survivors.append(np.divide(squares, means[0] ** 2, out=np.ones(len(source)), where=squares > 0))
        each = np.hstack(divergences)
        self.survivors = min(self.survivors, 1 / np.concatenate(survivors).mean())
        return each.mean(axis=1), each[0].var(ddof=1) / count

    def _log_likelihood(self, arms: np.ndarray, values: np.ndarray) -> np.ndarray:
        """With the axes (draw, outcome), for outcomes with the axes (outcome, arm, entry)."""
        rows = Rows.once(np.tile(arms, len(values)), values.reshape(-1, values.shape[2]), self._context)
        codes = rows.codes()
        scores = np.maximum(self._problem.log_likelihood(self._theta, rows.distinct()).T, -1e30)
        uses = scipy.sparse.csr_array((rows.weights, codes, np.arange(0, rows.size + 1, len(arms))))
        return (uses @ scores).T

    def _note_overlap(self, table: np.ndarray, starts: np.ndarray) -> None:
        weights = self._population.weights
        chances, squares = weights @ table, weights**2 @ table**2
        crowding = np.add.reduceat(
            np.divide(squares, chances, out=np.zeros_like(chances), where=chances > 0), starts
        )
        self.survivors = min(self.survivors, 1 / max(crowding.max(), 1e-300))

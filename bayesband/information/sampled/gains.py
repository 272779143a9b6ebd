"""The outcomes that the `estimator` sums over: all of them, the nodes of a quadrature, or a simulated sample."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
import scipy.special

from bayesband.core.posterior import Population
from bayesband.core.rows import Rows
from bayesband.information.assessment import Gains
from bayesband.information.sampled.estimator import Groups, gain_terms
from bayesband.numerics.estimate import UNKNOWN, Estimate
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size, systematic

_CELLS = 1 << 22  # Draws times outcomes in one table.
_MARGIN = 3.0  # Nats.


class GainsOfSeeing:
    """I(A*; Y) for the outcomes Y of some arms, from a population in its `groups`.

    `survivors` is the least effective number of draws that are left, on average, after any such outcome.
    `seed` is for outcomes that have to be simulated.
    """

    def __init__(
        self, population: Population, groups: Groups, context: np.ndarray, seed: int, precise: bool
    ) -> None:
        self._population = population
        self._groups = groups
        self._context = context
        self._seed = seed
        self._precise = precise
        self._model = population.points.model
        self._theta = population.points.theta
        self._memo = population.points.memo(context)
        self._tables = self._model.tables
        self.survivors = np.inf

    def is_cheap(self, arms: np.ndarray) -> bool:
        """Whether one small table holds them all, so that it pays to score them together and keep it."""
        return bool(self._tables.sizes[arms].sum() <= 128)

    def of_each(self, arms: np.ndarray) -> Gains:
        """The gain of seeing each of these arms alone."""
        gains = np.zeros((len(self._groups.edges), len(arms)))
        variances = np.zeros(len(arms))
        listed = np.isfinite(self._tables.sizes[arms])
        for positions, table, starts in self._listed_tables(arms, np.flatnonzero(listed)):
            gains[:, positions] = np.add.reduceat(gain_terms(self._groups, table).spread, starts, axis=1)
            if self._precise:
                self._note_overlap(table, starts)
        for position in np.flatnonzero(~listed):
            gains[:, position], variances[position] = self.of_all(arms[position : position + 1])
        return Gains(gains, variances)

    def _listed_tables(self, arms: np.ndarray, positions: np.ndarray) -> Iterator[tuple]:
        """Tables of many arms side by side, a bounded number of cells at a time."""
        key = arms[positions].astype(np.int64).tobytes()
        if (kept := self._memo.get("listed", [None]))[0] == key:
            yield positions, *kept[1:]
            return
        sizes = self._tables.sizes[arms[positions]].astype(int)
        step = max(_CELLS // (len(self._theta) * sizes.max(initial=1)), 1)
        for start in range(0, len(positions), step):
            some = slice(start, start + step)
            table = np.ascontiguousarray(
                self._tables.listed(self._theta, arms[positions[some]], self._context)
            )
            starts = np.cumsum(sizes[some]) - sizes[some]
            if len(positions) <= step:
                self._memo["listed"] = key, table, starts
            yield positions[some], table, starts

    def _table(self, arm: int) -> np.ndarray | None:
        if ("table", arm) in self._memo:
            return self._memo["table", arm]
        key, kept, starts = self._memo.get("listed", (b"", None, None))
        if len(found := np.flatnonzero(np.frombuffer(key, np.int64) == arm)):
            return kept[:, starts[found[0]] :][:, : int(self._tables.sizes[arm])]
        table: np.ndarray | None
        if np.isfinite(self._tables.sizes[arm]):
            table = self._tables.listed(self._theta, np.array([arm]), self._context)
        else:
            tolerance = 1e-4 if self._precise else 1e-3
            if self._population.exact:
                tolerance = 1e-9
            table = self._tables.scalar(self._theta, arm, self._context, tolerance)
        table = None if table is None else np.ascontiguousarray(table)
        if (cells := self._memo.get("cells", 0) + (0 if table is None else table.size)) <= 2 * _CELLS:
            self._memo["cells"] = cells
            self._memo["table", arm] = table
        return table

    def of_all(self, arms: np.ndarray) -> tuple[np.ndarray, float]:
        """The replicated gain of seeing these arms together, and its Monte Carlo variance."""
        joint = self._small_table(arms)
        return self._sampled(arms) if joint is None else self.of_table(joint)

    def of_table(self, table: np.ndarray) -> tuple[np.ndarray, float]:
        """The same, from the chances of every outcome, with the axes (draw, outcome)."""
        table = np.ascontiguousarray(table)
        if self._precise:
            self._note_overlap(table, np.zeros(1, int))
        return gain_terms(self._groups, table).spread.sum(axis=1), 0.0

    def about_parameters(self, arms: np.ndarray) -> Estimate:
        """I(θ; Y) = E log(p(Y | θ)/p(Y)), for the outcomes of these arms together."""
        if (table := self._small_table(arms)) is not None:
            return self.about_parameters_in(table)
        weights = self._population.weights
        rng = Stream(self._seed, *arms.tolist()).rng
        sources = systematic(weights, 512 if self._precise else 32, rng)
        ratios = []
        for some in np.array_split(sources, -(-len(sources) // self._outcomes_at_once(arms))):
            table = self._log_likelihood(
                arms, self._model.draw_outcomes(self._theta[some], self._context, rng)[:, arms]
            )
            ratios.append(
                table[some, np.arange(len(some))] - scipy.special.logsumexp(table, 0, weights[:, None])
            )
        each = np.concatenate(ratios)
        return self._unless_saturated(
            Estimate(max(float(each.mean()), 0.0), float(each.std() / len(each) ** 0.5))
        )

    def about_parameters_in(self, table: np.ndarray) -> Estimate:
        weights = self._population.weights
        by_outcome = np.maximum(table.T, 1e-300, order="C")  # NumPy is slow along a short last axis.
        ratios = by_outcome / (by_outcome @ weights)[:, None]
        each = np.einsum("ij,ij->j", by_outcome, np.log(ratios))
        gain = float(weights @ each)
        error = 0.0 if self._population.exact else float(np.sqrt(weights**2 @ (each - gain) ** 2))
        return self._unless_saturated(Estimate(gain, error))

    def _unless_saturated(self, gain: Estimate) -> Estimate:
        """S draws cannot show a gain above log S, and fall short of one that comes near it."""
        most = np.log(effective_size(self._population.weights)) - _MARGIN
        return gain if self._population.exact or gain.value < most else UNKNOWN

    def _outcomes_at_once(self, arms: np.ndarray) -> int:
        return max(min(_CELLS // (len(self._theta) * len(arms)), _CELLS // len(self._model.arms)), 1)

    def _small_table(self, arms: np.ndarray) -> np.ndarray | None:
        most = 4 * _CELLS // len(self._theta) if self._precise or self._population.exact else 64
        is_small = len(arms) == 1 or np.log(self._tables.sizes[arms]).sum() <= np.log(most)
        return self._joint_table(arms, most) if is_small or self._population.exact else None

    def _joint_table(self, arms: np.ndarray, most: int) -> np.ndarray | None:
        """Given θ the arms are independent, so their tables multiply. None past `most` joint outcomes."""
        joint = self._table(int(arms[0]))
        for arm in arms[1:]:
            table = self._table(int(arm))
            if joint is None or table is None or joint.shape[1] * table.shape[1] > most:
                return None
            joint = (joint[:, :, None] * table[:, None]).reshape(len(table), -1)
        return joint

    def _sampled(self, arms: np.ndarray) -> tuple[np.ndarray, float]:
        """The mean over simulated outcomes of KL(P(A* | y) ‖ P(A*))."""
        model = self._model
        population = self._population
        rng = Stream(self._seed, *arms.tolist()).rng
        count = 1024 if self._precise else 64
        step = self._outcomes_at_once(arms)
        sources = rng.permutation(systematic(population.weights, count, rng))
        divergences = []
        inverse_sizes = []
        for start in range(0, count, step):
            source = sources[start : start + step]
            values = model.draw_outcomes(self._theta[source], self._context, rng)[:, arms]
            table = self._log_likelihood(arms, values)
            if not population.exact:  # A draw that explained its own outcome would inflate the gain.
                origins = np.arange(len(table)) if population.origins is None else population.origins
                table[origins[:, None] == origins[source]] = -np.inf
            table[population.weights == 0] = -np.inf
            table = np.exp(table - np.maximum(table.max(axis=0), -1e29), order="C")
            means, parts = gain_terms(self._groups, table)
            # An outcome that only the left-out block explains keeps its estimate from all draws.
            usable = means > 1e-9 * means[0]
            each = np.divide(parts, means, out=np.zeros_like(parts), where=usable)
            divergences.append(np.where(usable, each, each[0]))
            squares = population.weights**2 @ table**2
            inverse_sizes.append(
                np.divide(squares, means[0] ** 2, out=np.ones(len(source)), where=squares > 0)
            )
        each = np.hstack(divergences)
        self.survivors = min(self.survivors, 1 / np.concatenate(inverse_sizes).mean())
        return each.mean(axis=1), each[0].var(ddof=1) / count

    def _log_likelihood(self, arms: np.ndarray, values: np.ndarray) -> np.ndarray:
        """With the axes (draw, outcome), for outcomes with the axes (outcome, arm, entry)."""
        rows = Rows.once(np.tile(arms, len(values)), values.reshape(-1, values.shape[2]), self._context)
        codes = rows.codes()
        scores = np.maximum(self._model.log_likelihood(self._theta, rows.distinct()).T, -1e30)
        uses = scipy.sparse.csr_array((rows.weights, codes, np.arange(0, rows.size + 1, len(arms))))
        return (uses @ scores).T

    def _note_overlap(self, table: np.ndarray, starts: np.ndarray) -> None:
        weights = self._population.weights
        chances = weights @ table
        squares = weights**2 @ table**2
        crowding = np.add.reduceat(
            np.divide(squares, chances, out=np.zeros_like(chances), where=chances > 0), starts
        )
        self.survivors = min(self.survivors, 1 / max(crowding.max(), 1e-300))

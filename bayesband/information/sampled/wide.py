"""An assessment from draws of very many arms. It never holds the whole table of draws by arms."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bayesband.core.posterior import Population
from bayesband.information.sampled import estimator
from bayesband.information.sampled.assessment import Sampled
from bayesband.information.sampled.grouping import Grouping
from bayesband.limits import require_memory
from bayesband.numerics import ties
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import systematic

MOST_IN_A_TABLE = 1250
"""Arms, past which their means are worked out for a few draws at a time."""
_CELLS = 1 << 19
_MOST_KEPT = 20_000_000  # Draws times arms, behind a quantile.


class Wide(Sampled):
    """For actions that are single arms. Ties are broken at random, and a report gives gains only for the winners."""

    def _pieces(self, theta: np.ndarray) -> Iterator[np.ndarray]:
        """Every arm's signed means, for one stretch of these draws after another."""
        step = max(_CELLS // self.actions.items, 8)
        model = self._undivided.points.model
        return (
            model.means(theta[start : start + step], self._context) for start in range(0, len(theta), step)
        )

    def _grouped(self, population: Population, context: np.ndarray) -> Grouping:
        rng = np.random.default_rng(0)
        best = []
        highest = []
        for values in map(self.candidates.values, self._pieces(population.points.theta)):
            best.append(ties.highest(values, rng))
            highest.append(values[np.arange(len(values)), best[-1]])
        winners, groups = np.unique(np.concatenate(best), return_inverse=True)
        return Grouping(np.empty((0, self.actions.items)), np.concatenate(highest), winners, groups)

    @cached_property
    def _block_sums(self) -> np.ndarray:
        """Σ weight·mean over each block of draws, with the axes (block, arm)."""
        edges = self._groups.edges if self.is_estimated else np.array([0, len(self._weights)])
        sums = np.zeros((len(edges) - 1, self.actions.items))
        for total, (start, stop) in zip(sums, itertools.pairwise(edges), strict=True):
            for means in self._pieces(self._population.points.theta[start:stop]):
                total += self._weights[start : start + len(means)] @ means
                start += len(means)
        return sums

    def _average_values(self, edges: np.ndarray) -> np.ndarray:
        sums = self._block_sums
        whole = sums.sum(axis=0)
        shares = [self._weights[start:stop].sum() for start, stop in itertools.pairwise(edges)]
        left = [(whole - part) / max(1 - share, 1e-300) for part, share in zip(sums, shares, strict=False)]
        return self.candidates.values(np.array([whole, *left]))

    @property
    def _arm_means(self) -> np.ndarray:  # type: ignore[override]
        return self._block_sums.sum(axis=0) if self._known.marginals is None else self._known.marginals.means

    def _means_of(self, arms: np.ndarray) -> np.ndarray:
        return np.concatenate([means[:, arms] for means in self._pieces(self._population.points.theta)])

    def _undivided_means(self) -> np.ndarray:
        return self._means_of(self._leading_arms(32))

    def _values_at(self, drawn: np.ndarray) -> np.ndarray:
        require_memory(
            16 * len(drawn) * len(self), "draws of every arm's mean", "use fewer arms, or another policy"
        )
        return np.concatenate(
            [*map(self.candidates.values, self._pieces(self._population.points.theta[drawn]))]
        )

    def draws(self, count: int) -> np.ndarray:
        return self._values_at(self._stream.rng.choice(len(self._weights), count, p=self._weights))

    def quantile(self, level: float) -> np.ndarray:
        if self._marginals is not None:
            return super().quantile(level)
        count = int(np.clip(_MOST_KEPT // len(self), 200, len(self._weights)))
        drawn = systematic(self._weights, count, np.random.default_rng(0))
        return np.quantile(self._values_at(drawn), level, axis=0, method="inverted_cdf")

    def mean_variance(self) -> np.ndarray:
        centred = self._values_at(np.arange(len(self._weights))) - self.mean
        return estimator.mean_variance(self._groups, np.ascontiguousarray(centred))

    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        own = self._means_of(self.candidates.every[[action]])[:, 0]
        return (self._grouping.highest - own)[systematic(self._weights, count, stream.rng)]

    def has_gains(self) -> np.ndarray:
        return (self.prob_best > 0) & self.resolves_entropy()

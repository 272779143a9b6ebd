"""A history's rewards in strata: how the arms met in them, and the bias of pooling over them."""

from functools import cached_property

import numpy as np
import scipy.sparse.csgraph

from bayesband.diagnostics import strata, two_way
from bayesband.diagnostics.gain import Bias
from bayesband.diagnostics.rewards import LEAST_PULLS, Rewards
from bayesband.limits import MOST_STRATA

_LEVEL = 0.004
_MOST_ADDED_ERROR = 3**0.5  # Over the pooled one. Together they are then twice that.


class Division:
    """`numbers` are the strata of the rewards' rows, from 0. `shared` are the same with the contexts left together."""

    def __init__(self, rewards: Rewards, numbers: np.ndarray, shared: np.ndarray, name: str = "") -> None:
        self.rewards = rewards
        self.name = name
        self.table = rewards.table(numbers)
        self.pooled = two_way.pooled(self.table)
        self._shared = shared
        self._contexts = rewards.cells[0] // len(rewards.problem.arms)
        # Each cell is compared with the best known one at its context.
        self.precisions = self.pooled.fit.weights.sum(axis=1)
        is_at = self._contexts == np.arange(len(rewards.contexts))[:, None]
        self._best_known = (is_at * self.precisions).argmax(axis=1)[self._contexts]
        self._errors = np.sqrt(1 / self.precisions + 1 / self.precisions[self._best_known])

    @classmethod
    def by_periods(cls, rewards: Rewards, unit: str, periods: np.ndarray) -> "Division":
        """Short periods are merged, and crossed with the user's labels, and with the contexts if those are few."""
        labels = strata.labels_of(rewards.events)
        count = int(labels.max()) + 1
        most = max(min(2 * strata.MOST_PERIODS, MOST_STRATA // count), 1)
        least = max(rewards.least_pulls * count, rewards.pulls.sum() / most)
        numbers = shared = strata.crossed(strata.merged(periods, rewards.pulls, least), labels)
        if 1 < len(rewards.contexts) < MOST_STRATA / count:
            contexts = rewards.places.codes()
            merged = np.zeros_like(periods)
            for is_here in contexts == np.arange(len(rewards.contexts))[:, None]:
                merged[is_here] = strata.merged(periods[is_here], rewards.pulls[is_here], least)
            numbers = strata.crossed(strata.crossed(merged, contexts), labels)
        return cls(rewards, numbers, shared, " and ".join(filter(None, [unit, "strata" * (count > 1)])))

    def have_hardly_met(self) -> bool:
        """Whether comparing within these strata would more than double some contrast's standard error."""
        factor = self.pooled.factor
        added = np.linalg.norm(factor - factor[self._best_known], axis=1)
        has_run = self.table.pulls.sum(axis=1) >= LEAST_PULLS
        return bool((added > _MOST_ADDED_ERROR * self._errors)[has_run].any())

    def size_of_the_bias(self) -> float:
        """The largest bias of a contrast, or error of that, in the contrast's errors. 0 if the strata seem alike."""
        if not self.pooled.chance < _LEVEL:
            return 0.0
        mean, factor = self.bias
        best = self._best_known
        sizes = np.maximum(np.abs(mean - mean[best]), np.linalg.norm(factor - factor[best], axis=1))
        return float((sizes / self._errors).max())

    @cached_property
    def bias(self) -> Bias:
        """In the data of each cell that has pulls."""
        fit = two_way.fitted(self.table, with_strata=True)
        return Bias(*two_way.bias_of_pooling(self.table, fit, self._traffic()))

    def _traffic(self) -> np.ndarray:
        """For each cell, the pulls in each stratum of all the linked arms at its context."""
        pulls = self.table.pulls
        by_context = np.zeros((len(self.rewards.contexts), pulls.shape[1]))
        np.add.at(by_context, self._contexts, pulls)
        of_cells, of_strata = _components(pulls)
        return by_context[self._contexts] * (of_cells[:, None] == of_strata)

    def linked(self) -> dict[bytes, np.ndarray]:
        """As in `Confounding`."""
        rewards = self.rewards
        arms = len(rewards.problem.arms)
        size = int(self._shared.max()) + 1
        pulls = np.bincount(rewards.events.arms * size + self._shared, rewards.pulls, arms * size)
        found = {b"": _linked_rows(pulls.reshape(arms, size))}
        if len(rewards.contexts) > 1:
            cells = np.full((len(rewards.contexts), arms), -1)
            cells.flat[rewards.cells[0]] = _linked_rows(self.table.pulls)
            found |= {context.tobytes(): each for context, each in zip(rewards.contexts, cells, strict=True)}
        return found


def _components(pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the graph that joins each row of a table to the strata that it has pulls in: the rows', and the strata's."""
    rows, columns = pulls.nonzero()
    size = sum(pulls.shape)
    graph = scipy.sparse.coo_array((np.ones(len(rows)), (rows, len(pulls) + columns)), (size, size))
    components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return components[: len(pulls)], components[len(pulls) :]


def _linked_rows(pulls: np.ndarray) -> np.ndarray:
    return np.where(pulls.sum(axis=1) >= LEAST_PULLS, _components(pulls)[0], -1)

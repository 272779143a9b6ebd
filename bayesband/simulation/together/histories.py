"""Many runs' pulls, as the rows that SMC's moves need.

A run's latest pulls *wait* if its weights could not take them in. `settle` gives some groups of runs. With each come
their rows, with the runs as a last axis and the weights that the particles already know, and the weights that wait.
"""

from collections.abc import Iterator

import numpy as np

from bayesband.core.rows import Rows, Totals
from bayesband.model.problem import Problem
from bayesband.posteriors.smc.passes import WIDE
from bayesband.simulation.together.posteriors import Pulls, Recent

Group = tuple[np.ndarray, Rows, np.ndarray]
_GROWTH = 1.25  # From one number of rows to the next that runs are padded to.


def _alone_if_wide(problem: Problem, runs: np.ndarray) -> list[np.ndarray]:
    is_wide = max(problem.density.size, len(problem.arms)) > WIDE
    return list(runs[:, None]) if is_wide or not len(runs) else [runs]


class CountHistories:
    """For outcomes whose history is each arm's pulls and total."""

    def __init__(self, problem: Problem, start: Rows, runs: int) -> None:
        assert problem.traits.least_counts is not None
        self._problem = problem
        self._least = problem.traits.least_counts
        # The axes are (whether it waits, row of the `Totals`, run).
        self._weights = np.zeros((2, 2 * len(self._least), runs))
        self._weights[0] = Totals.of(start, self._least).weights[:, None]

    def add(self, runs: np.ndarray, pulls: Pulls, waits: np.ndarray) -> None:
        above = pulls.values[:, :, 0] - self._least[pulls.arms]
        part, whose = waits[:, None] * 1, runs[:, None]
        np.add.at(self._weights, (part, pulls.arms, whose), 1 - above)
        np.add.at(self._weights, (part, pulls.arms + len(self._least), whose), above)

    def settle(self, waiting: np.ndarray) -> Iterator[Group]:
        for runs in _alone_if_wide(self._problem, waiting):
            known, new = self._weights[:, :, runs]
            self._weights[:, :, runs] = known + new, np.zeros_like(new)
            yield runs, Totals.with_weights(self._least, known), new

    def of_run(self, run: int) -> Rows:
        return Totals.with_weights(self._least, self._weights[0, :, run])


class RowHistories:
    """For any other. A run is padded by its own number of rows, so that its sums do not depend on its group."""

    def __init__(self, problem: Problem, start: Rows, runs: int) -> None:
        self._problem = problem
        self._rows = [start] * runs
        self._recent = Recent(problem, runs)
        self._waiting = np.zeros(runs, int)

    def add(self, runs: np.ndarray, pulls: Pulls, waits: np.ndarray) -> None:
        self._recent.add(runs, pulls)
        self._waiting[runs] = waits * pulls.arms.shape[1]

    def settle(self, waiting: np.ndarray) -> Iterator[Group]:
        found = {}
        for run in waiting.tolist():
            recent = self._recent.take(run)
            cut = recent.size - self._waiting[run]
            known, new = found[run] = Rows.joined([self._rows[run], recent.take(slice(cut))]).beside(
                recent.take(slice(cut, None))
            )
            self._rows[run] = known._replace(weights=known.weights + new)
        counts = np.array([max(found[run][0].size, 8) for run in waiting.tolist()])
        sizes = np.ceil(8 * _GROWTH ** np.ceil(np.log(counts / 8) / np.log(_GROWTH) + 1e-9)).astype(int)
        for size in np.unique(sizes):
            for runs in _alone_if_wide(self._problem, waiting[sizes == size]):
                padded = zip(*(_padded(*found[run], size) for run in runs.tolist()), strict=True)
                *rows, new = (np.stack(arrays, axis=-1) for arrays in padded)
                yield runs, Rows(*rows), new

    def of_run(self, run: int) -> Rows:
        self._rows[run] = Rows.joined([self._rows[run], self._recent.take(run)]).distinct()
        return self._rows[run]


def _padded(rows: Rows, new: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """With copies of the last row, which have no weight."""
    which = np.minimum(np.arange(size), rows.size - 1)
    is_real = np.arange(size) < rows.size
    return *rows.take(which).scaled(is_real), new[which] * is_real

"""Some runs' posteriors as a policy or a stopping rule sees them: assessments for `Belief`."""

from functools import cached_property

import numpy as np

from bayesband.core.actions import Actions
from bayesband.numerics.stream import Stream
from bayesband.simulation.together.posteriors import ManyPosteriors


class SomeRuns:
    """With the `runs`, which have been assessed, as a first axis. `random` has every run's state, for draws."""

    is_complete = True

    def __init__(self, posteriors: ManyPosteriors, runs: np.ndarray, random: np.ndarray) -> None:
        self.posteriors = posteriors
        self.positions = runs
        self.random = random
        self.runs = len(runs)
        self.mean, self.prob_best, self.regret = (figure[runs] for figure in posteriors.figures[:3])

    def __len__(self) -> int:
        return self.mean.shape[1]

    @property
    def candidates(self) -> Actions:
        return self.posteriors.problem.actions

    def of_run(self, position: int) -> "OneRun":
        return OneRun(self, position)

    @cached_property
    def gain(self) -> np.ndarray:
        return self.posteriors.gains(self.positions, np.ones(self.mean.shape), False)[0]

    def mean_variance(self) -> np.ndarray:
        return np.array([self.of_run(position).mean_variance() for position in range(self.runs)])

    def quantile(self, level: float) -> np.ndarray:
        return np.array([self.of_run(position).quantile(level) for position in range(self.runs)])

    def draws(self, count: int) -> np.ndarray:
        return np.array([self.of_run(position).draws(count) for position in range(self.runs)])


class OneRun:
    """One row of `SomeRuns`."""

    is_complete = True

    def __init__(self, some: SomeRuns, position: int) -> None:
        self._some = some
        self._position = position
        self._run = int(some.positions[position])
        self.candidates = self.actions = some.candidates
        self.mean = some.mean[position]
        self.prob_best = some.prob_best[position]
        self.regret = some.regret[position]

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def gain(self) -> np.ndarray:
        return self._some.gain[self._position]

    def mean_variance(self) -> np.ndarray:
        return self._some.posteriors.mean_variance(self._run)

    def quantile(self, level: float) -> np.ndarray:
        return self._some.posteriors.quantile(self._run, level)

    def draws(self, count: int) -> np.ndarray:
        return self._some.posteriors.draws(self._run, count, self._some.random[self._run])

    def lead_variance(self, leader: int) -> np.ndarray:
        draws = self.draws(200)
        return (draws - draws[:, [leader]]).var(axis=0)

    def losses(self, action: int, count: int, stream: Stream) -> np.ndarray:
        draws = self._some.posteriors.draws(self._run, count, stream.state)
        return draws.max(axis=1) - draws[:, action]

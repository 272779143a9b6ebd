"""Some runs' posteriors as a policy or a stopping rule sees them: assessments for `Belief`."""

import functools
from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.posterior import Points
from bayesband.information.assess import from_draws
from bayesband.information.assessment import Assessment, lead_variance_from
from bayesband.information.look import Known
from bayesband.information.means import Best, Means
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.simulation.beliefs import RunByRun
from bayesband.simulation.together.posteriors import ManyPosteriors


class KnownTogether(Known):
    """Of the runs at these `positions`. `stream` gives a run's for one look, the same however often it is asked."""

    def __init__(
        self, posteriors: ManyPosteriors, positions: np.ndarray, stream: Callable[[int], Stream]
    ) -> None:
        super().__init__(posteriors.problem.actions, len(positions))
        self._posteriors = posteriors
        self._positions = positions
        self._stream = functools.cache(stream)
        self._drawn = functools.cache(functools.partial(posteriors.population, stream=self._stream))

    def means_of(self, judged: Problem | None) -> Means:
        return self._posteriors.drawn_means(self._positions, judged, self._drawn)

    def best(self, runs: np.ndarray, is_open: np.ndarray) -> Best:
        """The posteriors' own figures serve a run whose arms are all open."""
        is_whole = is_open.all(axis=1)
        self._posteriors.assess(self._positions[runs[is_whole]])
        found = Best(*(figure[self._positions[runs]] for figure in self._posteriors.figures[:3]))
        if not is_whole.all():
            means = self._posteriors.drawn_means(self._positions[runs[~is_whole]], None, self._drawn)
            drawn = means.best(is_open[~is_whole])
            for figure, among_the_open in zip(found, drawn, strict=True):
                figure[~is_whole] = among_the_open
        return found

    def assess(self, run: int, actions: Actions, judged: Problem | None = None) -> Assessment:
        position = int(self._positions[run])
        drawn = self._drawn(position)
        if judged is not None:
            drawn = drawn._replace(points=Points(judged, drawn.points.theta))
        return from_draws(
            drawn, actions, self._posteriors.contexts[position, None], self.measuring(run), False
        )

    def measuring(self, run: int) -> Stream:
        return self._stream(int(self._positions[run]))


class SomeRuns(RunByRun):
    """With the `runs`, which have been assessed, as a first axis. `random` has every run's state, for draws."""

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
        return lead_variance_from(self.draws, leader)

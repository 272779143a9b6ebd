"""What the player needs of many runs' posteriors. A method takes the positions of the `runs` that it is to serve."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesband.core.posterior import Population
from bayesband.core.rows import Rows
from bayesband.information.means import DrawnMeans
from bayesband.model.problem import Problem
from bayesband.numerics.kernels import kernel
from bayesband.numerics.stream import Stream


class Pulls(NamedTuple):
    """The same number of pulls for each of some runs, with the axes (run, pull) first."""

    arms: np.ndarray
    values: np.ndarray
    contexts: np.ndarray

    @classmethod
    def blank(cls, problem: Problem, runs: int, pulls: int) -> "Pulls":
        values, contexts = (np.zeros((runs, pulls, each.shape[1])) for each in problem.observed[1:3])
        return cls(np.zeros((runs, pulls), np.int64), values, contexts)

    def columns(self, each: int) -> list[np.ndarray]:
        """As a program takes them, for `each` points of every run."""
        return [np.moveaxis(array, 0, -1).repeat(each, axis=-1) for array in self]

    def pieces(self, size: int) -> list["Pulls"]:
        return [
            Pulls(*(array[:, start : start + size] for array in self))
            for start in range(0, self.arms.shape[1], size)
        ]


class Recent:
    """Each run's pulls since they were last taken."""

    def __init__(self, problem: Problem, runs: int) -> None:
        self._pulls = Pulls.blank(problem, runs, 64)
        self.counts = np.zeros(runs, np.int64)

    def add(self, runs: np.ndarray, pulls: Pulls) -> None:
        positions = self.counts[runs, None] + np.arange(pulls.arms.shape[1])
        while positions.max() >= self._pulls.arms.shape[1]:
            self._pulls = Pulls(*(np.concatenate([array, array], axis=1) for array in self._pulls))
        for array, new in zip(self._pulls, pulls, strict=True):
            array[runs[:, None], positions] = new
        self.counts[runs] += pulls.arms.shape[1]

    def take(self, run: int) -> Rows:
        count = self.counts[run]
        self.counts[run] = 0
        return Rows(*(array[run, :count].copy() for array in self._pulls), np.ones(count))  # type: ignore[call-arg]


class Figures(NamedTuple):
    """What an assessment holds, with the runs as a first axis. `own_covariance` is Cov(μ_a, 1{A* = a})."""

    mean: np.ndarray
    prob_best: np.ndarray
    regret: np.ndarray
    own_covariance: np.ndarray
    entropy: np.ndarray


class ManyPosteriors(ABC):
    """`streams` has one for each run, for whatever learning draws. `outcome_streams` serve the gains.

    Attributes
    ----------
    contexts
        Each run's, as `look_at` left it.
    waiting
        A mask of the runs that cannot go on before `renew`.
    failed
        A mask of those that must be played again, alone and with more effort.
    figures
        They hold for the runs that `assess` has served, until those learn.
    """

    is_exact: bool

    def __init__(
        self, problem: Problem, streams: Sequence[Stream], outcome_streams: Sequence[Stream]
    ) -> None:
        self.problem = problem
        self.streams = streams
        self.outcome_streams = outcome_streams
        runs = len(streams)
        self.contexts = problem.traits.probe_contexts[:1].repeat(runs, axis=0)
        self.waiting = np.zeros(runs, bool)
        self.failed = np.zeros(runs, bool)
        self.figures = Figures(*np.zeros((4, runs, len(problem.arms))), np.zeros(runs))  # type: ignore[call-arg]

    @abstractmethod
    def learn(self, runs: np.ndarray, pulls: Pulls) -> None: ...

    def renew(self) -> None:  # noqa: B027
        """Serve all the runs that are waiting."""

    @abstractmethod
    def look_at(self, runs: np.ndarray, contexts: np.ndarray) -> None:
        """Take these contexts, one for each run, for all that follows."""

    @abstractmethod
    def best_under_a_draw(self, runs: np.ndarray, random: np.ndarray) -> np.ndarray:
        """Thompson sampling's arms. `random` has every run's state."""

    @abstractmethod
    def assess(self, runs: np.ndarray) -> None:
        """Bring the `figures` up to date."""

    @abstractmethod
    def gains(
        self, runs: np.ndarray, shares: np.ndarray, are_prob_best: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """After `assess`: the gains of the arms that have a share, and I_t under those shares."""

    @abstractmethod
    def mean_variance(self, run: int) -> np.ndarray: ...

    @abstractmethod
    def quantile(self, run: int, level: float) -> np.ndarray: ...

    @abstractmethod
    def draws(self, run: int, count: int, random: np.ndarray) -> np.ndarray:
        """The arms' signed mean rewards, with the axes (draw, arm)."""

    @abstractmethod
    def population(self, run: int, stream: Callable[[int], Stream]) -> Population:
        """Weighted values of θ, for a protocol's look. It asks for the run's `stream` only if they must be drawn."""

    def drawn_means(
        self, runs: np.ndarray, judged: Problem | None, drawn: Callable[[int], Population]
    ) -> DrawnMeans:
        """Of the reward, or of another. `drawn` gives a run's `population`."""
        model = judged or self.problem
        values = [model.means(drawn(run).points.theta, self.contexts[run, None]) for run in runs.tolist()]
        return DrawnMeans(
            np.array(values, order="C"), np.array([drawn(run).weights for run in runs.tolist()])
        )

    def is_surely_above_the_ceiling(self, run: int, shares: np.ndarray, are_prob_best: bool) -> bool:
        """For a ratio that seems to be: whether that is more than its error."""
        return True

    def review(self, runs: np.ndarray, is_wary: bool) -> None:  # noqa: B027
        """A last check of some runs. It `is_wary` where the truths need not suit the prior."""


@kernel(allocates=False, inline=True)
def add_score_of_a_count(at_least: np.ndarray, at_next: np.ndarray, above: float, scores: np.ndarray) -> None:
    """Add its log likelihood, up to a constant, from those of the least count and of the next, as in `Totals`."""
    if above == 0 or above == 1:
        own = at_next if above else at_least
        for point in range(len(scores)):
            scores[point] += own[point]
        return
    for point in range(len(scores)):
        score = at_least[point] + above * (at_next[point] - at_least[point])
        scores[point] += score if score < np.inf else -np.inf

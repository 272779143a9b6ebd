"""A history's rewards, as the tables that the `time` check fits."""

from functools import cached_property

import numpy as np

from bayesband.core.events import Events
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.diagnostics import strata, two_way
from bayesband.errors import ModelError
from bayesband.history.rewards import likely_rewards
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import ratio
from bayesband.posteriors.adjusted import IDENTITY, LOG, LOGIT, Link

LEAST_PULLS = 20  # In a period, or for an arm to count as having run.
_LEAST_EVENTS = 10  # In a period.
_DRAWS = 16
_OUTCOMES = 48_000  # Pulls times arms, behind the dispersion.


class Rewards:
    """A history's rewards, ready to be tabulated by any strata. `weights` discount its rows.

    `judged` has the reward that is asked about. `problem` is the same, with a reward that pulls show.
    """

    def __init__(
        self,
        problem: Problem,
        posterior: Posterior,
        events: Events,
        weights: np.ndarray | None,
        stream: Stream,
    ) -> None:
        self.judged = problem
        self.problem = with_a_seen_reward(problem)
        self.posterior = posterior
        self.stream = stream
        self.pulls = events.pulls if weights is None else events.pulls * weights
        is_used = self.pulls > 1e-6
        if self.problem.traits.shows_its_reward and np.isnan(events.values).any():
            is_used &= ~np.isnan(_totals_of(self.problem, events, None))
        self.events = events if is_used.all() else events.take(is_used)
        self._weights = None if weights is None else weights[is_used]
        self.pulls = self.pulls[is_used]

    @cached_property
    def can_be_judged(self) -> bool:
        traits = self.problem.traits
        return (
            self.pulls.sum() >= 2 * LEAST_PULLS
            and self.events.arms.min() < self.events.arms.max()
            and traits.shows_its_reward
            and not traits.no_pull
            and bool(np.isfinite(self._dispersion).all() and self._dispersion.all())
        )

    @cached_property
    def link(self) -> Link:
        if self.problem.traits.has_unit_rewards:
            return LOGIT
        low, _ = self.problem.outcomes.intervals(self.problem.reward.graph)
        return LOG if (low >= 0).all() else IDENTITY

    @cached_property
    def _totals(self) -> np.ndarray:
        return _totals_of(self.problem, self.events, self._weights)

    @cached_property
    def places(self) -> Rows:
        """The rows' contexts, with their pulls."""
        events = self.events
        return Rows(np.zeros(events.size, np.int64), events.values[:, :0], events.contexts, self.pulls)

    @cached_property
    def _distinct_places(self) -> Rows:
        return self.places.distinct()

    @cached_property
    def has_own_biases(self) -> bool:
        """A few labels each get their own. Under other contexts, the model's means are offsets."""
        contexts, places = self.problem.contexts, self._distinct_places
        are_labels = contexts.are_labels and contexts.are_pulls(places.contexts).all()
        return bool(are_labels) and places.size <= strata.MOST_CONTEXTS

    @cached_property
    def contexts(self) -> np.ndarray:
        """Those at which the arms' means are taken."""
        places = self._distinct_places
        taken = places.contexts if self.has_own_biases else places.contexts[[places.weights.argmax()]]
        return self.problem.contexts.of_rounds(taken)

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells that have pulls, as context · arms + arm; and each row's position among them."""
        contexts = self.places.codes() if self.has_own_biases else 0
        cells = contexts * len(self.problem.arms) + self.events.arms
        used = np.flatnonzero(np.bincount(cells))
        return used, np.searchsorted(used, cells)

    @cached_property
    def _dispersion(self) -> np.ndarray:
        """Each arm's φ, from pulls that the posterior predicts, since sums need not show their spread."""
        problem = self.problem
        arms = len(problem.arms)
        if problem.traits.is_trial and problem.reward.is_outcome:
            return np.ones(arms)
        if not problem.traits.can_draw:
            return self._dispersion_of_the_data()
        context = self.contexts[:1]
        size = max(_OUTCOMES // arms // _DRAWS, 20)
        squares, scales = np.zeros((2, arms))
        for point in self.posterior.draw(_DRAWS, self.stream)[:, None]:
            outcomes = problem.draw_outcomes(point, context, self.stream.rng, size)
            is_outcome = problem.reward.is_outcome
            rewards = outcomes[:, :, 0] if is_outcome else problem.reward.realised(point, context, outcomes)
            squares += rewards.var(axis=0)
            scales += self.link.variance(rewards.mean(axis=0))
        return self._floored(squares, scales)

    def _dispersion_of_the_data(self) -> np.ndarray:
        arms = self.events.arms
        count = len(self.problem.arms)
        means = np.bincount(arms, self._totals, count) / np.bincount(arms, self.pulls, count).clip(1e-9)
        squares = np.bincount(arms, self.pulls * (self._totals / self.pulls - means[arms]) ** 2, count)
        return self._floored(squares, np.bincount(arms, minlength=count) * self.link.variance(means))

    def _floored(self, squares: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """An arm that showed no event borrows from the others."""
        own = ratio(squares, scales)
        pulls = np.bincount(self.events.arms, self.pulls, len(own))
        return np.maximum(own, 0.1 * np.average(own, weights=pulls))

    @cached_property
    def least_pulls(self) -> float:
        if self.link is IDENTITY:
            return LEAST_PULLS
        mean = np.array(self._totals.sum() / self.pulls.sum())
        events = self.link.variance(mean) / np.average(self._dispersion[self.events.arms], weights=self.pulls)
        return max(LEAST_PULLS, _LEAST_EVENTS / max(float(events), 1e-300))

    @cached_property
    def _expected(self) -> np.ndarray:
        """Each row's posterior mean reward."""
        theta = self.posterior.draw(_DRAWS, self.stream)
        means = self.problem.mean_rewards(theta, self._distinct_places.contexts, self.stream.rng)
        return means[self.places.codes(), self.events.arms]

    def table(self, numbers: np.ndarray) -> two_way.Table:
        used, cells = self.cells
        shape = len(used), int(numbers.max()) + 1

        def tabulated(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells * shape[1] + numbers, values, shape[0] * shape[1]).reshape(shape)

        pulls = tabulated(self.pulls)
        offsets = np.zeros(shape)
        if not self.has_own_biases:
            expected = tabulated(self.pulls * self._expected)
            offsets[pulls > 0] = self.link.function(expected[pulls > 0] / pulls[pulls > 0])
        dispersion = self._dispersion[used % len(self.problem.arms)]
        return two_way.Table(
            self.link, pulls, tabulated(self._totals), offsets, dispersion
        ).with_half_an_event()

    def means(self, problem: Problem, theta: np.ndarray) -> np.ndarray:
        """With the axes (draw, context · arms + arm)."""
        return np.hstack(
            [problem.expected_rewards(theta, each[None], self.stream.rng) for each in self.contexts]
        )


def _totals_of(problem: Problem, events: Events, weights: np.ndarray | None) -> np.ndarray:
    """Of each row's rewards."""
    numbered = events._replace(contexts=np.column_stack([np.arange(events.size), events.contexts]))
    rows = numbered.rows(weights)
    rewards = likely_rewards(problem, rows._replace(contexts=rows.contexts[:, 1:]))
    return np.bincount(rows.contexts[:, 0].astype(np.int64), rewards * rows.weights, events.size)


def with_a_seen_reward(problem: Problem) -> Problem:
    """The problem, or if no pull shows its reward, the one that is judged by its first outcome."""
    return problem if problem.reward.is_observable else by_its_first_outcome(problem)


def by_its_first_outcome(problem: Problem) -> Problem:
    """The problem itself, if that outcome has no one mean."""
    if problem.reward.is_outcome:
        return problem
    try:
        return problem.judged_by(next(iter(problem.outcomes.channels)))
    except ModelError:
        return problem

"""A history as the off-policy estimators read it: its rounds, a target's shares, and a model's mean rewards."""

from typing import NamedTuple, Protocol

import numpy as np

from bayesband.core.actions import Listed
from bayesband.core.events import Events
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.errors import DataError, ModelError
from bayesband.history.history import Revision
from bayesband.history.rewards import waiting_rounds
from bayesband.model.problem import Problem
from bayesband.numerics.stream import REPORTING, Stream
from bayesband.posteriors.engines import Engine

_DRAWS = 2000
_LEAST_DRAWS = 32


class Fit(Protocol):
    """A posterior, and the means to fit its model again to a part of the history: see `agent.state`."""

    problem: Problem
    engine: Engine

    @property
    def posterior(self) -> Posterior: ...

    def blank(self) -> "Fit": ...

    def apply(self, change: Revision) -> None: ...

    def stream(self, purpose: int, *key: int) -> Stream: ...


class Rounds(NamedTuple):
    """A history with an entry for each round, or row of counts.

    Attributes
    ----------
    actions, chances
        The position of what was played among the listed actions, and its probability.
    pulls, rewards, variances, commonest
        How many pulls the round stands for; and the mean, the variance and the commonest of their rewards.
    contexts, context_of
        The distinct contexts, and each round's position among them.
    events
        The history itself.
    """

    actions: np.ndarray
    chances: np.ndarray
    pulls: np.ndarray
    rewards: np.ndarray
    variances: np.ndarray
    commonest: np.ndarray
    contexts: np.ndarray
    context_of: np.ndarray
    events: Events

    @classmethod
    def of(cls, problem: Problem, events: Events, actions: Listed) -> "Rounds":
        first = events.take(events.opens_a_round)
        played = events.take(events.chosen)
        is_count = ~np.isnan(played.trials)
        rows = Rows.once(played.arms, played.values, played.contexts)

        def earned(values: np.ndarray) -> np.ndarray:
            return np.bincount(played.rounds, problem.realised_rewards(rows._replace(values=values)))

        rewards = earned(np.where(is_count[:, None], 1.0, played.values))
        variances = np.zeros(first.size)
        commonest = rewards
        if is_count.any():
            rate = np.where(is_count, played.values[:, 0] / np.maximum(played.trials, 1), 1.0)
            failures = earned(np.zeros_like(played.values))
            variances = rate * (1 - rate) * (rewards - failures) ** 2
            commonest = np.where(rate > 0.5, rewards, failures)
            rewards = rate * rewards + (1 - rate) * failures
        places = Rows.once(np.zeros(first.size, int), first.values[:, :0], first.contexts)
        assert first.probabilities is not None
        return cls(
            _positions(played, actions),
            first.probabilities,
            first.pulls,
            rewards,
            variances,
            commonest,
            places.distinct().contexts,
            places.codes(),
            events,
        )

    def in_order(self) -> np.ndarray:
        """The rounds that have pulls, in the order of their times if all have one."""
        times = self.events.take(self.events.opens_a_round).when
        order = (
            np.argsort(times.values, kind="stable")
            if times and times.known.all()
            else np.arange(len(self.pulls))
        )
        return order[self.pulls[order] > 0]


def require_evaluable(problem: Problem, events: Events) -> None:
    actions = problem.actions
    actions.require_arms("evaluate")
    if actions.is_ordered:
        raise ModelError(
            "a cascade's history holds only the top of each list, so it cannot say what was played"
        )
    if not problem.contexts.are_pulls(events.contexts).all():
        raise DataError(
            "evaluate needs a history of pulls of the arms, but some rows hold other values of the action"
        )
    if not np.bincount(events.rounds, events.chosen)[events.rounds].all():
        raise DataError(
            "some rounds of this history do not say which arm was played; name the log's column with chosen="
        )
    if not events.pulls.sum() > 1:
        raise DataError("there is too little history to evaluate on")
    missing = np.ones(events.size, bool) if events.probabilities is None else np.isnan(events.probabilities)
    if missing.any():
        raise DataError(
            f"{missing.sum():,} of {events.size:,} events have no probability. Keep what choose(with_probability=True) "
            "gives, and pass it to update as probability=; for a log, name its column"
        )
    if not problem.reward.is_observable:
        raise ModelError("this bandit's reward depends on its parameters, so the history does not show it")
    if events.hides_its_pulls.any():
        raise DataError("evaluate needs each pull's reward, but this history has sums")
    if waiting_rounds(problem, events).any():
        raise DataError(
            "evaluate needs each pull's reward, but some still wait for an outcome; add those by their ids"
        )


def _positions(played: Events, actions: Listed) -> np.ndarray:
    """Of each round's action; -1 for one that is not listed."""
    if actions.lone_arms is not None:
        return played.arms
    masks = np.zeros((played.rounds[-1] + 1, actions.items), bool)
    masks[played.rounds, played.arms] = True
    known = {mask.tobytes(): position for position, mask in enumerate(actions.every)}
    return np.array([known.get(mask.tobytes(), -1) for mask in masks])


class Target(NamedTuple):
    """Its distinct allocations over the listed actions, and the one that it has in each round."""

    shares: np.ndarray
    of_round: np.ndarray


def posterior_means(fit: Fit, contexts: np.ndarray) -> np.ndarray:
    """In the user's sign, with the axes (context, arm). Any q is unbiased, so few draws will do."""
    problem = fit.problem
    posterior = fit.posterior
    stream = fit.stream(REPORTING, 4)
    if len(contexts) <= _LEAST_DRAWS:
        exact = [posterior.marginals(context[None]) for context in contexts]
        if all(each is not None and np.isfinite(each.means).all() for each in exact):
            return problem.sign * np.array([each.means for each in exact if each is not None])
        theta = posterior.draw(_DRAWS, stream)
        return np.array(
            [problem.expected_rewards(theta, each[None], stream.rng).mean(axis=0) for each in contexts]
        )
    return problem.mean_rewards(posterior.draw(_LEAST_DRAWS, stream), contexts, stream.rng)


def effective_size(rounds: Rounds, weights: np.ndarray) -> float:
    return (rounds.pulls @ weights) ** 2 / (rounds.pulls @ weights**2)

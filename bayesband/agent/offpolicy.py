"""What another policy would have earned on a log, from the chances with which its actions were chosen.

With the weights w = π(a | x) / p for the target π, the rewards r, and a model's mean rewards q:

| Estimator | Value | Source |
|---|---|---|
| `ips` | mean of w·r | Horvitz and Thompson, 1952 |
| `snips` | Σ w·r / Σ w | Swaminathan and Joachims, 2015 |
| `doubly_robust` | mean of Σ_a π(a | x)·q(x, a) + w·(r - q) | Dudík, Langford and Li, 2011 |

Each standard error is that of a mean of these terms, with the delta method for `snips`. q is the posterior mean, fitted
without the round's own fold, since a model that had seen a reward would make its term look less noisy than it is.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesband.agent.experiment import REPORTING, Experiment
from bayesband.core.actions import Listed
from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import DataError, ModelError

_FOLDS_IF_EXACT = 5
_FOLDS = 2
_DRAWS = 2000
_LEAST_DRAWS = 32
_LEAST_SIZE = 100
_LEAST_REWARDS = 10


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
    """

    actions: np.ndarray
    chances: np.ndarray
    pulls: np.ndarray
    rewards: np.ndarray
    variances: np.ndarray
    commonest: np.ndarray
    contexts: np.ndarray
    context_of: np.ndarray

    @classmethod
    def of(cls, experiment: Experiment, events: Events, actions: Listed) -> "Rounds":
        problem = experiment.problem
        first = events.take(events.opens_a_round)
        played = events.take(events.chosen)
        is_count = ~np.isnan(played.trials)
        rows = Rows.once(played.arms, played.values, played.contexts)

        def earned(values: np.ndarray) -> np.ndarray:
            pieces = rows._replace(values=values).pieces(1 << 14)
            return np.bincount(
                played.rounds, np.concatenate([problem.realised_rewards(each) for each in pieces])
            )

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
        )


def require_evaluable(experiment: Experiment, events: Events) -> None:
    actions = experiment.problem.actions
    actions.require_arms("evaluate")
    if actions.is_ordered:
        raise ModelError(
            "a cascade's history holds only the top of each list, so it cannot say what was played"
        )
    if len(np.unique(events.rounds[events.chosen])) < len(np.unique(events.rounds)):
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
    if not experiment.problem.reward.is_observable:
        raise ModelError("this bandit's reward depends on its parameters, so the history does not show it")
    if events.hides_its_pulls.any():
        raise DataError("evaluate needs each pull's reward, but this history has sums")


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


def estimates(
    experiment: Experiment, events: Events, actions: Listed, rounds: Rounds, target: Target
) -> tuple[pd.DataFrame, list[str]]:
    """The table of `Agent.evaluate`, and what is in doubt about it."""
    weights = (
        np.where(rounds.actions >= 0, target.shares[target.of_round, rounds.actions], 0.0) / rounds.chances
    )
    pulls = rounds.pulls
    count = pulls.sum()
    if not (total := pulls @ weights):
        raise DataError(
            "the target would have made none of the choices in this history, so it says nothing of it"
        )
    modelled, on_average = _modelled(experiment, events, actions, rounds, target)
    within = pulls @ (weights**2 * rounds.variances)

    def mean_of(terms: np.ndarray) -> tuple[float, float]:
        mean = pulls @ terms / count
        return mean, np.sqrt((pulls @ (terms - mean) ** 2 + within) / (count - 1) / count)

    normalised = pulls @ (weights * rounds.rewards) / total
    found = {
        "ips": mean_of(weights * rounds.rewards),
        "snips": (normalised, mean_of(weights * (rounds.rewards - normalised))[1] * count / total),
        "doubly_robust": mean_of(on_average + weights * (rounds.rewards - modelled)),
    }
    size = total**2 / (pulls @ weights**2)
    frame = pd.DataFrame(found.values(), pd.Index(list(found), name="estimator"), ["value", "se"])
    return frame.assign(ess=size), _doubts(rounds, weights, size)


def _modelled(
    experiment: Experiment, events: Events, actions: Listed, rounds: Rounds, target: Target
) -> tuple[np.ndarray, np.ndarray]:
    """For each round, q of the action that was played, and its mean under the target."""
    folds = _FOLDS_IF_EXACT if experiment.engine.is_exact else _FOLDS
    played = np.zeros(len(rounds.pulls))
    on_average = np.zeros(len(rounds.pulls))
    for fold in range(min(folds, len(played))):
        # A row of many pulls cannot be split, and is far too large to be overfitted.
        kept = (events.rounds % folds != fold) | (events.pulls > _LEAST_SIZE)
        others = experiment.blank()
        others.add(events.take(kept).renumbered())
        own = slice(fold, None, folds)
        needed, which = np.unique(rounds.context_of[own], return_inverse=True)
        values = actions.values(_posterior_means(others, rounds.contexts[needed]))
        played[own] = values[which, rounds.actions[own]]
        pairs, pair_of = np.unique(
            np.column_stack([which, target.of_round[own]]), axis=0, return_inverse=True
        )
        on_average[own] = (values[pairs[:, 0]] * target.shares[pairs[:, 1]]).sum(axis=1)[pair_of.ravel()]
    return played, on_average


def _posterior_means(experiment: Experiment, contexts: np.ndarray) -> np.ndarray:
    """In the user's sign, with the axes (context, arm). Any q is unbiased, so few draws will do."""
    problem = experiment.problem
    posterior = experiment.posterior
    stream = experiment.stream(REPORTING, 4)
    if len(contexts) <= _LEAST_DRAWS:
        exact = [posterior.marginals(context[None]) for context in contexts]
        if all(each is not None and np.isfinite(each.means).all() for each in exact):
            return problem.sign * np.array([each.means for each in exact if each is not None])
        theta = posterior.draw(_DRAWS, stream)
        return np.array(
            [problem.expected_rewards(theta, each[None], stream.rng).mean(axis=0) for each in contexts]
        )
    points = posterior.draw(_LEAST_DRAWS, stream)[:, None]
    total = np.zeros((len(contexts), len(problem.arms)))
    for point in points:
        total += problem.expected_rewards(point, contexts, stream.rng)
    return total / len(points)


def _doubts(rounds: Rounds, weights: np.ndarray, size: float) -> list[str]:
    pulls = rounds.pulls
    count = pulls.sum()
    found = []
    # With rare rewards, what counts is how many of those the target would have had.
    usual = np.quantile(rounds.commonest, 0.5, weights=pulls, method="inverted_cdf")
    distances = np.abs(rounds.rewards - usual)
    squares = pulls @ (weights**2 * (distances**2 + rounds.variances))
    unusual = (pulls @ (weights * distances)) ** 2 / squares if squares else 0.0
    if size < _LEAST_SIZE:
        found.append(
            f"the effective sample is small: {size:.0f} of {count:,.0f} pulls, so the standard errors are unreliable. "
            "Log more rounds under a policy that is nearer the target, or that has a floor"
        )
    elif unusual < _LEAST_REWARDS:
        found.append(
            f"the effective sample of rewards is small: the estimates rest on about {unusual:.0f} that differ from the "
            "usual one, so the standard errors are unreliable. Log more rounds"
        )
    mean = pulls @ weights / count
    error = np.sqrt(pulls @ (weights - mean) ** 2) / count
    if abs(mean - 1) > max(5 * error, 0.02):  # Weights are skewed, so four errors is not rare enough.
        found.append(
            f"the weights average {mean:.3g}, and should average 1. Either the probabilities are not those that "
            "were used, or the target plays what the log's policy never could in some rounds; the estimates are "
            "then biased"
        )
    return found

"""What no policy can beat: theorem G of `docs/theory/theorems.md`.

    E[Regret] ≥ Σ_{n<T} E[μ_A* - μ of the action that looks best after n pulls of every arm]

A `Learning` simulates such a learner. Giving it more than the pulls would only lower the sum.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesband.bounds.constants.prior import Draws, Prior
from bayesband.core.actions import Actions
from bayesband.numerics.estimate import UNKNOWN, Estimate
from bayesband.numerics.weights import systematic
from bayesband.posteriors.conjugate import families
from bayesband.posteriors.conjugate.laws import Law, selected

_MOST_POINTS = 2000
_MOST_PARAMETERS = 200
_CELLS = 60_000  # Draws times arms.


class Learning(NamedTuple):
    """From numbers of pulls, `simulate` gives true and posterior means, each with the axes (draw, arm).

    The prior is worth about `pulls` of them, and the means have every moment below `order`.
    """

    simulate: Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]
    pulls: float
    order: float = math.inf


def spread_pulls(horizon: int, worth: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A number of pulls n < T for each entry, and weights such that the mean of weight·f(n) estimates Σ_{n<T} f(n).

    A posterior's variance falls like 1/(`worth` + n), so n is drawn in that proportion, one from each stratum.
    """
    worth = np.clip(worth, 1, 1e15)
    span = np.log1p(horizon / worth)
    position = worth * np.expm1(span * (np.arange(len(worth)) + rng.random(len(worth))) / len(worth))
    return np.minimum(np.floor(position), horizon - 1), (position + worth) * span


def least_regret(
    learning: Learning, actions: Actions, horizon: int, count: int, rng: np.random.Generator
) -> Estimate:
    pulls, weights = spread_pulls(horizon, np.full(count, learning.pulls), rng)
    true, believed = learning.simulate(pulls, rng)
    best = actions.best_rewards(true)
    losses = weights * (best - actions.reward(actions.best_of_each(believed, rng), true))
    if learning.order <= 4:  # One wild draw must not raise a lower bound.
        losses = np.minimum(losses, np.quantile(losses, 0.999))
    return Estimate(max(float(losses.mean()), 0.0), float(losses.std() / math.sqrt(count)))


def conjugate_learning(law: Law) -> Learning:
    def simulate(pulls: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        arms = np.tile(np.arange(len(law.mean())), (len(pulls), 1))
        true, posterior = selected(law, arms).after(pulls[:, None], rng)
        return true, posterior.mean()

    return Learning(simulate, float(np.median(law.pulls())), float(law.order()))


def _gaussian_learning(means: np.ndarray, factor: np.ndarray, noise: np.ndarray) -> Learning:
    """With μ = means + Fᵀz, each principal direction of z is learned on its own, with its own signal for a pull."""
    signals, directions = np.linalg.eigh((factor / noise) @ (factor / noise).T)
    signals = np.maximum(signals, 0)
    factor = directions.T @ factor

    def simulate(pulls: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        unknown = 1 / (1 + pulls[:, None] * signals)
        believed = np.sqrt(1 - unknown) * rng.standard_normal(unknown.shape)
        true = believed + np.sqrt(unknown) * rng.standard_normal(unknown.shape)
        return means + true @ factor, means + believed @ factor

    return Learning(simulate, 1 / max(signals.mean(), 1e-300))


def _learning_from_trials(draws: Draws, sign: float, rng: np.random.Generator) -> Learning:
    """For any prior on successes. The learner is also told that θ is one of some draws, and weighs those."""
    if len(draws.weights) > _MOST_POINTS:
        kept = systematic(draws.weights, _MOST_POINTS, rng)
        draws = draws._replace(weights=np.full(_MOST_POINTS, 1 / _MOST_POINTS), means=draws.means[kept])
    chances = np.clip(sign * draws.means, 1e-300, 1 - 1e-16)

    def simulate(pulls: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        truths = rng.choice(len(chances), len(pulls), p=draws.weights)
        successes = rng.binomial(pulls[:, None].astype(np.int64), chances[truths])
        scores = successes @ np.log(chances).T + (pulls[:, None] - successes) @ np.log1p(-chances).T
        scores += np.log(draws.weights)
        weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -100))
        return draws.means[truths], weights @ draws.means / weights.sum(axis=1, keepdims=True)

    differences = (chances - chances.mean(axis=1, keepdims=True)).var(axis=0).mean()
    return Learning(simulate, (chances * (1 - chances)).mean() / max(differences, 1e-300))


def least_regret_rate(prior: Prior, context: np.ndarray, draws: Draws | None, horizon: int) -> Estimate:
    """The bound over T, where a `Learning` is known. Its terms fall with n, so the rate holds for fewer rounds too.

    Every simulation pays for this, so it takes few draws, and gives away two of its standard errors.
    """
    problem = prior.problem
    rng = prior.stream.rng
    arms = prior.posterior.conjugate_arms(context)
    factor = arms and families.of_state(type(arms.state)).factor
    marginals = prior.posterior.marginals(context)
    count = min(max(_CELLS // len(problem.arms), 256), 4000)
    if not problem.actions.is_additive:
        return UNKNOWN
    if law := prior.law(context):
        learning = conjugate_learning(law)
    elif arms and factor and marginals and len(arms.state.table) <= _MOST_PARAMETERS:
        learning = _gaussian_learning(
            marginals.means, factor(arms.state.table, arms.design), arms.design[:, -1]
        )
    elif (
        draws
        and problem.traits.is_trial
        and problem.reward.is_outcome
        and not problem.traits.has_simulated_means
    ):
        learning = _learning_from_trials(draws, problem.sign, rng)
        count = min(count, _MOST_POINTS**2 // 2 // min(len(draws.weights), _MOST_POINTS))
    else:
        return UNKNOWN
    total, error = least_regret(learning, problem.actions, horizon, count, rng)
    return Estimate(max(total - 2 * error, 0.0), error).times(1 / horizon)

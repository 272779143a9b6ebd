"""What the bounds under drift need: part F of `docs/theory/theorems.md`. It holds for one horizon alone."""

import math
from typing import Any

import numpy as np

from bayesband.bounds.constants.budget import Budget, fano_bound
from bayesband.bounds.constants.classical import gaussian_spreads
from bayesband.bounds.constants.prior import Prior
from bayesband.bounds.constants.setting import Setting
from bayesband.core.drift import steps_in
from bayesband.core.model import Model
from bayesband.model.bandit import problem_of
from bayesband.numerics.estimate import UNKNOWN, Estimate
from bayesband.posteriors.conjugate import families, normal

_CELLS = 20_000_000  # Paths times rounds times entries.
_PATHS = 32, 2000
_STRETCHES = 64
PATH_BUDGET = "a bound on H(A*_1, …, A*_T)"


def drift_facts(
    prior: Prior, setting: Setting, contexts: np.ndarray, chances: np.ndarray, first: Budget
) -> dict[str, Any]:
    """They replace the facts of the same names. `first` is the budget if nothing drifted."""
    problem = prior.problem
    facts: dict[str, Any] = {
        "drift": "modelled" if problem.drift else "ignored",
        "drift_horizon": setting.horizon,
        "rounds_per_step": setting.rounds_per_step if problem.drift else setting.rounds_per_true_step,
        "uniform_regret_rate": _uniform_regret_rate(prior, setting, contexts, chances),
        "prior_entropy": UNKNOWN,
        "budget": "none",
        "budget_parameters": 0,
        "independent_items": False,
    }
    if not problem.drift or problem.traits.has_contexts or math.isinf(problem.actions.size):
        return facts
    gaps = (steps_in(range(t, t + 1), setting.rounds_per_step) for t in range(setting.horizon - 1))
    moves = [steps for steps in gaps if steps]
    budget = path_entropy(first.nats, _change_rate(prior, moves, contexts), len(moves), problem.actions.size)
    facts |= {
        "prior_entropy": budget,
        "budget": PATH_BUDGET,
        "entropy_source": "estimated from paths of the drift",
    }
    if problem.actions.is_additive and gaussian_spreads(prior.posterior, contexts) is not None:
        facts["sigma2"] = _mean_sigma2(prior, setting, contexts)
        facts["sigma2_source"] = (
            "the mean over rounds of the largest variance of a mean, with no data, plus its noise's"
        )
    return facts | _random_walks(prior, contexts, setting.rounds_per_step)


def path_entropy(first: Estimate, rate: Estimate, moves: int, actions: float) -> Estimate:
    """H(A*_1, …, A*_T) ≤ H(A*_1) + S·[h(p) + p·log(K - 1)], by Fano's inequality.

    θ `moves` S times, and p is the `rate` at which a move changes the best action.
    """

    def each_move(chance: float) -> float:
        return fano_bound(min(chance, 1 - 1 / actions), actions)  # The bound peaks there, at log K.

    value = each_move(rate.value)
    return first.plus(Estimate(value, each_move(rate.value + rate.error) - value).times(moves))


def _path_count(model: Model, size: int, horizon: int) -> int:
    return int(np.clip(_CELLS // (horizon * max(size, len(model.arms))), *_PATHS))


def _change_rate(prior: Prior, moves: list[int], context: np.ndarray) -> Estimate:
    """The mean chance that the best action changes in a move, each of so many steps.

    Three more changes allow for those too rare to meet.
    """
    problem = prior.problem
    assert problem.drift
    rng = prior.stream.rng
    count = _path_count(problem, problem.parameters.size, len(moves) + 1)

    def best_at(theta: np.ndarray) -> np.ndarray:
        return problem.actions.best_of_each(problem.means(theta, context, rng), rng).reshape(count, -1)

    theta = prior.sample(count)
    best = best_at(theta)
    changes = np.zeros(count)
    for steps in moves:
        theta = problem.drift.advance(theta, steps, rng)
        before, best = best, best_at(theta)
        changes += (best != before).any(axis=1)
    total = max(len(moves), 1)
    return Estimate((changes.sum() + 3) / count / total, changes.std(ddof=1) / math.sqrt(count) / total)


def _uniform_regret_rate(prior: Prior, setting: Setting, contexts: np.ndarray, chances: np.ndarray) -> float:
    truth = problem_of(setting.truths.bandit)
    rng = prior.stream.rng
    count = _path_count(truth, truth.parameters.size, setting.horizon)
    if truth.traits.has_contexts:
        contexts = contexts[rng.choice(len(contexts), count, p=chances)]
    # One round at random from each of some stretches stands for that stretch.
    edges = np.linspace(0, setting.horizon, min(setting.horizon, _STRETCHES) + 1).round().astype(int)
    rounds = rng.integers(edges[:-1], edges[1:]).tolist()
    gaps = np.diff([steps_in(range(t), setting.rounds_per_true_step) for t in rounds], prepend=0)
    theta = setting.truths.draw(count, prior.stream)
    total = 0.0
    for gap, length in zip(gaps.tolist(), np.diff(edges), strict=True):
        theta = truth.drift.advance(theta, gap, rng) if truth.drift and gap else theta
        means = truth.means(theta, contexts, rng) * (truth.sign * prior.problem.sign)
        total += length * prior.problem.actions.regrets_at_random(means, rng).mean()
    return float(np.maximum(total / setting.horizon, 0.0))


def _mean_sigma2(prior: Prior, setting: Setting, context: np.ndarray) -> float:
    """Outcomes only lower a Gaussian variance, so the prediction with none bounds it in every round."""
    predicted = prior.posterior.copy()
    total = 0.0
    for t in range(setting.horizon):
        spreads = gaussian_spreads(predicted, context)
        assert spreads is not None
        total += (spreads.mean + spreads.noise).max()
        if steps := steps_in(range(t, t + 1), setting.rounds_per_step):
            predicted.advance(steps, prior.stream)
    return total / setting.horizon


def _random_walks(prior: Prior, context: np.ndarray, rounds_per_step: float) -> dict[str, float]:
    """For independent Gaussian random walks: the largest variances of a start, a round's drift, and a noise."""
    problem = prior.problem
    arms = prior.posterior.conjugate_arms(context)
    step = problem.drift and problem.drift.gaussian
    if not (arms and step and families.of_state(type(arms.state)) is normal.FAMILY):
        return {}
    if not (step.is_entrywise and (step.factor == 1).all() and prior.posterior.independent_arms(context)):
        return {}
    return {
        "walk_start": float(normal.variances(arms.state.table, arms.design).max()),
        "walk_step": float(step.spread.max() ** 2 / rounds_per_step),
        "walk_noise": float(arms.design[:, -1].max() ** 2),
    }

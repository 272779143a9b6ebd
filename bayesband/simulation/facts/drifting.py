"""What the bounds under drift need: part F of `docs/theory/theorems.md`. It holds for one horizon alone."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesband.core.model import Model
from bayesband.core.theorem import UNKNOWN, Estimate
from bayesband.model.bandit import problem_of
from bayesband.posteriors.conjugate import families, normal
from bayesband.simulation.facts.budget import Budget, fano_bound
from bayesband.simulation.facts.constants import gaussian_spreads
from bayesband.simulation.facts.prior import Prior, regrets_at_random
from bayesband.simulation.plan import Plan
from bayesband.simulation.truths import Truths

_CELLS = 20_000_000  # Paths times rounds times entries.
_PATHS = 32, 2000
_STRETCHES = 64
PATH_BUDGET = "a bound on H(A*_1, …, A*_T)"


def drift_facts(
    prior: Prior, truths: Truths, plan: Plan, contexts: np.ndarray, chances: np.ndarray, first: Budget
) -> dict[str, Any]:
    """They replace the facts of the same names. `first` is the budget if nothing drifted."""
    problem = prior.problem
    facts: dict[str, Any] = {
        "drift": "modelled" if problem.drift else "ignored",
        "drift_horizon": plan.horizon,
        "uniform_regret_rate": _uniform_regret_rate(prior, truths, plan, contexts, chances),
        "prior_entropy": UNKNOWN,
        "budget": "none",
        "budget_parameters": 0,
        "independent_items": False,
    }
    if not problem.drift or contexts.size or math.isinf(problem.actions.size):
        return facts
    budget = path_entropy(first.nats, _change_rate(prior, plan, contexts), plan.horizon, problem.actions.size)
    facts |= {
        "prior_entropy": budget,
        "budget": PATH_BUDGET,
        "entropy_source": "estimated from paths of the drift",
    }
    if problem.actions.is_additive and gaussian_spreads(prior.posterior, contexts) is not None:
        facts["sigma2"] = _mean_sigma2(prior, plan, contexts)
        facts["sigma2_source"] = (
            "the mean over rounds of the largest variance of a mean, with no data, plus its noise's"
        )
    return facts | _random_walks(prior, contexts)


def path_entropy(first: Estimate, rate: Estimate, horizon: int, actions: float) -> Estimate:
    """H(A*_1, …, A*_T) ≤ H(A*_1) + (T - 1)·[h(p) + p·log(K - 1)], by Fano's inequality. p is the `rate` of changes."""

    def each_round(chance: float) -> float:
        return fano_bound(min(chance, 1 - 1 / actions), actions)  # The bound peaks there, at log K.

    value = each_round(rate.value)
    return first.plus(Estimate(value, each_round(rate.value + rate.error) - value).times(horizon - 1))


def _path_count(model: Model, size: int, horizon: int) -> int:
    return int(np.clip(_CELLS // (horizon * max(size, len(model.arms))), *_PATHS))


def _paths(model: Model, theta: np.ndarray, horizon: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    for _ in range(horizon):
        yield theta
        theta = model.drift.advance(theta, 1, rng) if model.drift else theta


def _change_rate(prior: Prior, plan: Plan, context: np.ndarray) -> Estimate:
    """The mean chance that the best action changes in a round. Three more changes allow for those too rare to meet."""
    problem = prior.problem
    rng = prior.stream.rng
    count = _path_count(problem, problem.parameters.size, plan.horizon)
    changes = np.zeros(count)
    before = None
    for theta in _paths(problem, prior.sample(count), plan.horizon, rng):
        best = problem.actions.best_of_each(problem.means(theta, context, rng), rng).reshape(count, -1)
        changes += 0 if before is None else (best != before).any(axis=1)
        before = best
    rounds = max(plan.horizon - 1, 1)
    return Estimate((changes.sum() + 3) / count / rounds, changes.std(ddof=1) / math.sqrt(count) / rounds)


def _uniform_regret_rate(
    prior: Prior, truths: Truths, plan: Plan, contexts: np.ndarray, chances: np.ndarray
) -> float:
    truth = problem_of(truths.bandit)
    rng = prior.stream.rng
    count = _path_count(truth, truth.parameters.size, plan.horizon)
    if contexts.size:
        contexts = contexts[rng.choice(len(contexts), count, p=chances)]
    # One round at random from each of some stretches stands for that stretch.
    edges = np.linspace(0, plan.horizon, min(plan.horizon, _STRETCHES) + 1).round().astype(int)
    gaps = np.diff(rng.integers(edges[:-1], edges[1:]), prepend=0)
    theta = truths.draw(count, prior.stream)
    total = 0.0
    for gap, length in zip(gaps.tolist(), np.diff(edges), strict=True):
        theta = truth.drift.advance(theta, gap, rng) if truth.drift and gap else theta
        means = truth.means(theta, contexts, rng) * (truth.sign * prior.problem.sign)
        total += length * regrets_at_random(prior.problem.actions, means, rng).mean()
    return float(np.maximum(total / plan.horizon, 0.0))


def _mean_sigma2(prior: Prior, plan: Plan, context: np.ndarray) -> float:
    """Outcomes only lower a Gaussian variance, so the prediction with none bounds it in every round."""
    predicted = prior.posterior.copy()
    total = 0.0
    for _ in range(plan.horizon):
        spreads = gaussian_spreads(predicted, context)
        assert spreads is not None
        total += (spreads.mean + spreads.noise).max()
        predicted.advance(1, prior.stream)
    return total / plan.horizon


def _random_walks(prior: Prior, context: np.ndarray) -> dict[str, float]:
    """The largest variances of a start, a step and a noise, if each arm's mean is its own Gaussian random walk."""
    problem = prior.problem
    arms = prior.posterior.conjugate_arms(context)
    step = problem.drift and problem.drift.gaussian
    if not (arms and step and families.of_state(type(arms.state)) is normal.FAMILY):
        return {}
    if not (step.is_entrywise and (step.factor == 1).all() and prior.posterior.independent_arms(context)):
        return {}
    return {
        "walk_start": float(normal.variances(arms.state.table, arms.design).max()),
        "walk_step": float(step.spread.max() ** 2),
        "walk_noise": float(arms.design[:, -1].max() ** 2),
    }

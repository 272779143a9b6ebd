"""What the bounds that ignore the number of actions need: part E of `docs/theory/theorems.md`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayesband.bounds.constants.classical import Spreads
from bayesband.bounds.constants.prior import Prior
from bayesband.bounds.constants.setting import Setting
from bayesband.model import properties
from bayesband.model.continuum import BallProblem
from bayesband.numerics.estimate import Estimate, mean_and_error
from bayesband.posteriors.conjugate import families

_DRAWS = 4000
_CELLS = 8_000_000
_BLOCKS = 8


def of_arms(
    prior: Prior, contexts: np.ndarray, spreads: Spreads | None, rank: float, sigma2: float
) -> dict[str, Any]:
    """For actions that are single arms, whose means vary in `rank` dimensions at any one context."""
    problem = prior.problem
    if spreads is not None and np.ptp(spreads.noise) == 0:
        size = len(problem.conjugacy.blocks[0].positions)
        return {
            "dimension": size if problem.traits.has_contexts else min(size, rank),
            "action_variance": Estimate(float(spreads.mean.max())),
            "noise_variance": float(spreads.noise.max()),
        }
    if problem.traits.has_contexts or rank >= len(problem.arms) or not math.isfinite(sigma2):
        return {}
    count = int(np.clip(_CELLS // len(problem.arms), 256, _DRAWS))
    means = problem.means(prior.sample(count), contexts)
    return {
        "dimension": rank,
        "action_variance": _from_draws(means, lambda some: some.var(axis=0, ddof=1).max(), sigma2),
    }


def of_a_ball(prior: Prior, contexts: np.ndarray) -> dict[str, Any]:
    problem = prior.problem
    assert isinstance(problem, BallProblem)
    radius = problem.actions.radius
    arms = [each for context in contexts if (each := prior.posterior.conjugate_arms(context[None]))]
    factor_of = arms and families.of_state(type(arms[0].state)).factor
    if factor_of and len({each.design[0, -1] for each in arms}) == 1:
        factors = [factor_of(each.state.table, each.design) for each in arms]
        variance = max(_greatest_variance(factor, radius) for factor in factors)
        noise = float(arms[0].design[0, -1] ** 2)
        dimension = len(factors[0]) if problem.traits.has_contexts else np.linalg.matrix_rank(factors[0])
        return {"dimension": dimension, "action_variance": Estimate(variance), "noise_variance": noise}
    if problem.traits.has_contexts:
        return {}
    sigma2 = properties.sub_gaussian_on_a_ball(problem, np.vstack(problem.at_each_axis(contexts)))
    if math.isinf(sigma2):
        return {}
    means = problem.means(prior.sample(_DRAWS), contexts)

    def variance_of(some: np.ndarray) -> float:
        return _greatest_variance((some - some.mean(axis=0)) / math.sqrt(len(some) - 1), radius)

    return {
        "dimension": int(np.count_nonzero(np.ptp(means, axis=0))),
        "action_variance": _from_draws(means, variance_of, sigma2),
        "ball_sigma2": sigma2,
    }


def _greatest_variance(factor: np.ndarray, radius: float) -> float:
    """At least Var(b + gᵀa) for every action, where the columns' inner products are the covariances of (b, g)."""
    return float(np.linalg.norm(factor[:, 0]) + radius * np.linalg.norm(factor[:, 1:], 2)) ** 2


def _from_draws(means: np.ndarray, figure: Callable[[np.ndarray], float], sigma2: float) -> Estimate:
    """n draws can miss an event whose chance is 3/n. It could move a mean over its whole range, whose square is 4σ²."""
    unseen = 3 / len(means) * 4 * sigma2
    each = [figure(block) for block in np.array_split(means, _BLOCKS)]
    return Estimate(float(figure(means)) + unseen, mean_and_error(np.array(each)).error)


def parameter_budget(prior: Prior, setting: Setting, contexts: np.ndarray, linear: dict[str, Any]) -> float:
    """At least what all the rounds can gain about Gaussian parameters: (d/2)·log(1 + T·x/d), for a round's signal x."""
    actions = prior.problem.actions
    if setting.has_context_function or setting.posterior_ages:
        return math.nan
    if "noise_variance" in linear and actions.hides_unplayed:
        size = linear["dimension"]
        signal = linear["action_variance"].value / linear["noise_variance"]
        return size / 2 * math.log1p(setting.horizon * signal / max(size, 1))
    signals = []
    for context in contexts:
        arms = prior.posterior.conjugate_arms(context[None])
        if not (arms and actions.has_arms and (of := families.of_state(type(arms.state)).signal)):
            return math.nan
        signals.append(np.sort(of(arms.state.table, arms.design))[-actions.most_shown :].sum())
        size = len(arms.state.table)
    return size / 2 * math.log1p(setting.horizon * max(signals) / size)

"""What the classical Γ is made from: σ², the rank of the means, and whether the arms are independent."""

from typing import NamedTuple

import numpy as np

from bayesband.core.posterior import Posterior
from bayesband.model import properties
from bayesband.model.problem import Problem
from bayesband.posteriors.conjugate import families


class Spreads(NamedTuple):
    """For a Gaussian model, with the axes (context, arm): the variance of each mean, and of its noise."""

    mean: np.ndarray
    noise: np.ndarray


def gaussian_spreads(posterior: Posterior, contexts: np.ndarray) -> Spreads | None:
    means = []
    noises = []
    for context in contexts:
        arms = posterior.conjugate_arms(context[None])
        if arms is None or (variances := families.of_state(type(arms.state)).variances) is None:
            return None
        means.append(variances(arms.state.table, arms.design))
        noises.append(arms.design[:, -1] ** 2)
    return Spreads(np.array(means), np.array(noises))


def sub_gaussian(problem: Problem, contexts: np.ndarray, spreads: Spreads | None) -> tuple[np.ndarray, str]:
    """σ² of one arm's reward under every posterior predictive, at each context, and how it is known."""
    unknown = np.full(len(contexts), np.inf)
    if not problem.actions.has_arms:
        return unknown, "the best of a continuum of actions has no finite entropy"
    if not problem.actions.is_additive:
        return unknown, "an action's reward is not known to be the sum of arms that it shows"
    if spreads is not None:
        largest = (spreads.mean + spreads.noise).max(axis=1)
        return largest, "the largest prior variance of a mean plus its noise variance"
    if not problem.reward.is_observable:
        return unknown, "the reward is a function of the parameters, not of what is seen"
    if np.isfinite(ranges := properties.reward_range(problem, contexts)).all():
        return ranges**2 / 4, f"rewards lie within a range of {ranges.max():.4g}"
    if np.isfinite(constants := properties.bounded_mean_constant(problem, contexts)).all():
        return constants, "bounded means with Gaussian noise"
    return unknown, "the reward is unbounded, and not known to be sub-Gaussian"


def arms_stay_independent(problem: Problem, posterior: Posterior, contexts: np.ndarray) -> bool:
    """Independence now survives every update only if no context can tie the arms together."""
    if properties.arms_are_independent(problem):
        return True
    return not problem.traits.has_contexts and posterior.independent_arms(contexts) is not None


def mean_rank(problem: Problem, contexts: np.ndarray, chances: np.ndarray, sigma2: np.ndarray) -> float:
    """Over contexts it is weighted by σ², so that 2·rank·σ² is the mean of Γ(x)."""
    ranks = np.minimum(properties.ranks(problem, contexts), problem.actions.size)
    if (ranks == ranks[0]).all():
        return float(ranks[0])
    weights = chances * sigma2 if 0 < chances @ sigma2 < np.inf else chances
    return float(weights @ ranks / weights.sum())

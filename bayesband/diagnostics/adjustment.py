"""From the bias of pooling in the data to the one in the posterior's means, which `posteriors.adjusted` takes off."""

import numpy as np

from bayesband.diagnostics.division import Division
from bayesband.diagnostics.gain import Bias, Gain
from bayesband.diagnostics.rewards import LEAST_PULLS, Rewards
from bayesband.numerics.weights import ratio
from bayesband.posteriors.adjusted import IDENTITY, LOG, Adjustment, Link

_MOST_JOINT_CELLS = 400  # With more, the gain leaves out what the arms share.
_PRIOR_DRAWS = 4000
_POSTERIOR_DRAWS = 1000
_SIMULATED_DRAWS = 200
_LEAST_PRECISION = 5  # About so many events make a mean's link Normal.
_LEAST_CORRELATION = 0.97


def adjustment(division: Division) -> Adjustment | None:
    """None for a reward that neither a pull shows, nor its outcome's mean predicts."""
    rewards = division.rewards
    bias, factor = _in_the_posterior(division)
    link = rewards.link
    if rewards.judged is not rewards.problem:
        if (carried := _slopes(rewards)) is None:
            return None
        link, slopes = carried
        bias, factor = bias * slopes, factor * slopes[:, None]
    shape = len(rewards.contexts), len(rewards.problem.arms)
    contexts = rewards.contexts if rewards.has_own_biases else rewards.contexts[:, :0]
    return Adjustment(division.name, link, contexts, bias.reshape(shape), factor.reshape(*shape, -1))


def _in_the_posterior(division: Division) -> Bias:
    """For every cell, from the bias in the data of those that have pulls."""
    rewards = division.rewards
    problem = rewards.problem
    used = rewards.cells[0]
    precisions = division.precisions
    is_cheap = problem.traits.has_mean_formula
    is_joint = is_cheap and len(rewards.contexts) * len(problem.arms) <= _MOST_JOINT_CELLS
    theta = problem.draw_prior(_PRIOR_DRAWS if is_joint else _SIMULATED_DRAWS, rewards.stream.rng)
    gain = Gain(_on_the_link(rewards, theta), used, precisions, is_joint)
    found = gain.taken_up(division.bias)
    # A conjugate prior's gain is fixed. Under drift, a posterior is narrower for having seen earlier steps.
    if problem.drift or problem.conjugacy.blocks:
        return found
    theta = rewards.posterior.draw(_POSTERIOR_DRAWS if is_cheap else _SIMULATED_DRAWS, rewards.stream)
    means = _on_the_link(rewards, theta)
    observed = division.pooled.fit.cells + (0 if rewards.has_own_biases else means[:, used].mean(axis=0))
    is_well_known = division.table.pulls.sum(axis=1) >= LEAST_PULLS
    if rewards.link is not IDENTITY:
        is_well_known &= precisions >= _LEAST_PRECISION
    pooling = gain.of_learned_pooling(means, observed, is_well_known)
    return found.plus(pooling) if pooling else found


def _on_the_link(rewards: Rewards, theta: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(rewards.link.function(rewards.means(rewards.problem, theta))).clip(-1e100, 1e100)


def _slopes(rewards: Rewards) -> tuple[Link, np.ndarray] | None:
    """For a reward that no pull shows: how it moves with its outcome's mean, if it all but follows that."""
    theta = rewards.posterior.draw(_POSTERIOR_DRAWS, rewards.stream)
    means = rewards.means(rewards.judged, theta)
    link = LOG if (means > 0).all() else IDENTITY
    x, y = (
        each - each.mean(axis=0)
        for each in (rewards.link.function(rewards.means(rewards.problem, theta)), link.function(means))
    )
    xx, xy, yy = (x * x).sum(axis=0), (x * y).sum(axis=0), (y * y).sum(axis=0)
    follows = (np.abs(xy) >= _LEAST_CORRELATION * np.sqrt(xx * yy))[rewards.cells[0]].all()
    return (link, ratio(xy, xx)) if follows else None

"""Whether the prior conflicts with the data: whether they have pushed the posterior far into the prior's tail.

If the model is right, a posterior draw is distributed as the prior is, over repeated experiments. So a posterior median
lies in a tail that has the prior chance α at most 2α of the time. Every arm's mean reward and every continuous
parameter is tested, and they share one α. The edge of a flat prior is a tail too, but no conflict (Evans and Moshonov,
2006). So the median must also be beyond the prior's quartile by more than the distance between its quartiles.

A strong prior holds the posterior in place. So each arm's observed mean is also held, in the same way, against the
means that the prior predicts for that many pulls.
"""

from typing import NamedTuple

import numpy as np

from bayesband.core.finding import Finding
from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream

_LEVEL = 0.007  # For each of the two tests.
_LEAST_PULLS = 25
_PRIOR_DRAWS = 20_000
_POSTERIOR_DRAWS = 400
_CELLS = 4_000_000


class _Far(NamedTuple):
    """The position of a quantity that is far out, its value, and the prior's 95% interval for it."""

    position: int
    value: float
    low: float
    high: float


@np.errstate(all="ignore")
def conflict(
    problem: Problem, posterior: Posterior, context: np.ndarray, rows: Rows, stream: Stream
) -> Finding | None:
    """The mean rewards are judged at one `context`, where `rows` were seen."""
    parameters = problem.parameters
    continuous = [name for name in parameters.layout.shapes if name not in parameters.discrete]
    positions = parameters.positions(continuous)
    arms = problem.arms.values if problem.traits.has_mean_formula else ()
    names = [f"the mean reward of arm {shown(arm)}" for arm in arms]
    names += [f'"{entry}"' for name in continuous for entry in parameters.layout.column_names(name)]
    if not names:
        return None

    def quantities(theta: np.ndarray) -> np.ndarray:
        means = problem.expected_rewards(theta, context) if arms else theta[:, :0]
        return np.nan_to_num(np.column_stack([means, theta[:, positions]]))

    theta = problem.draw_prior(int(np.clip(_CELLS // len(names), 1000, _PRIOR_DRAWS)), stream.rng)
    prior = quantities(theta)
    medians = np.median(quantities(posterior.draw(_POSTERIOR_DRAWS, stream)), axis=0)
    found = "but the data have pulled it to {:.3g}, and it may belong further still"
    far = _farthest(prior, medians, len(arms))
    if not far and arms and problem.reward.is_outcome:
        far = _farthest(
            *_sample_means(problem, theta, prior[:, : len(arms)], context, rows, stream.rng), len(arms)
        )
        found = "for a sample of this size, but it was {:.3g}"
    if not far:
        return None
    message = (
        f"the prior conflicts with the data: it expects {names[far.position]} from {far.low:.3g} to {far.high:.3g}, "
        f"{found.format(far.value)}. Put the prior on the scale of the data, or widen it; with_bandit runs this "
        "history under another model"
    )
    return Finding("prior", "conflict", message, undermines=False)


def _sample_means(
    problem: Problem,
    theta: np.ndarray,
    means: np.ndarray,
    context: np.ndarray,
    rows: Rows,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Each arm's sample mean under draws from the prior, and as it was seen: NaN where its pulls are too few."""
    pulls = np.bincount(rows.arms, rows.weights, means.shape[1])
    seen = np.bincount(rows.arms, rows.weights * rows.values[:, 0], means.shape[1]) / pulls
    seen[pulls < _LEAST_PULLS] = np.nan
    counts = np.maximum(pulls, 1).astype(np.int64)
    if problem.traits.is_trial:
        return rng.binomial(counts, means.clip(0, 1)) / counts, seen
    if problem.reward_variance.formula is None:
        return means, seen * np.nan
    errors = np.sqrt(problem.reward_variance(theta, context) / counts)
    # The mean of rare or skewed amounts is far from Normal.
    is_skewed = (problem.outcomes.limits.low[:, 0] >= 0) & (
        np.median(means / errors, axis=0) < np.sqrt(_LEAST_PULLS)
    )
    return np.nan_to_num(means + errors * rng.standard_normal(means.shape)), np.where(is_skewed, np.nan, seen)


def _farthest(prior: np.ndarray, values: np.ndarray, preferred: int) -> _Far | None:
    """Of the columns of `prior`; and of the first `preferred` of them, if one of those is far out."""
    tail = _LEVEL / 2 / len(values)
    levels = [tail, 0.025, 0.25, 0.75, 0.975, 1 - tail]
    lowest, low, first, third, high, highest = np.quantile(prior, levels, axis=0, method="nearest")
    width = third - first
    margin = width * (tail * len(prior) < 1)  # For a tail that the draws cannot resolve.
    below = np.minimum(lowest - margin, first - width) - values
    above = values - np.maximum(highest + margin, third + width)
    distances = np.where((below > 0) | (above > 0), np.maximum(below, above) / width, 0.0)
    if not distances.any():
        return None
    worst = int((distances[:preferred] if distances[:preferred].any() else distances).argmax())
    return _Far(worst, values[worst], low[worst], high[worst])

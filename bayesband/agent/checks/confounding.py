"""The `time` check: whether pooling over periods confounds a comparison of arms.

What the model leaves unexplained is fitted, by weighted least squares, as arm + period. The check fails if both hold:

- The period effects τ differ, by a χ² test.
- The arms' shares s of their pulls differ enough between periods for that to matter. Pooling adds (s_a - s_b)·τ to the
  difference of two arms; this, or its standard error, is over a quarter of the difference's own standard error.
"""

from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.agent import periods
from bayesband.agent.checks.replicates import Moments, predicted_pulls
from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.core.stream import Stream
from bayesband.core.times import DAY

_LEVEL = 0.003
_MATERIAL = 0.25
_LEAST_PULLS = 100  # In a period. Skewed rewards need more, for their mean to be near Normal.
_MOST_PERIODS = 400
_MOST_CONTEXTS = 100_000
_DRAWS = 32
_REMEDY = (
    "Give each period a baseline that the arms share, as the model periodic does, and judge the arms with average=True "
    "(analyze periodic LOG --time COLUMN)"
)


class _Table(NamedTuple):
    """With the axes (arm, period): the mean residual, and the inverse of its variance."""

    means: np.ndarray
    precisions: np.ndarray


def confounding(posterior: Posterior, events: Events, weights: np.ndarray | None, stream: Stream) -> str:
    """The check's message, or nothing if it passes. `weights` discount the rows."""
    local = events.local_times()
    if local is None or len(posterior.model.arms) < 2:
        return ""
    is_known = ~np.isnan(local) & (events.pulls > 0)
    if not is_known.all():
        events, local = events.take(is_known), local[is_known]
        weights = None if weights is None else weights[is_known]
    events, hidden = _with_sums_as_means(posterior, events, weights, stream)
    is_dated = local.dtype.kind == "M"
    finest = periods.of_length(local, periods.HOUR) if is_dated else periods.at_most(local, _MOST_PERIODS)
    rows = events._replace(contexts=np.column_stack([finest, events.contexts])).rows(weights).distinct()
    if not rows.weights.sum() >= 2 * _LEAST_PULLS:
        return ""
    finest = rows.contexts[:, 0].astype(np.int64)
    rows, finest, rewards, residuals = _residuals(
        posterior, rows._replace(contexts=rows.contexts[:, 1:]), finest, stream
    )
    arms = len(posterior.model.arms)
    pulls = np.bincount(rows.arms, rows.weights, arms)
    with np.errstate(invalid="ignore"):
        pooled = posterior.model.sign * np.bincount(rows.arms, rows.weights * rewards, arms) / pulls
    leader = int(np.where(pulls >= min(_LEAST_PULLS, pulls.max()), pooled, -np.inf).argmax())

    groupings = (
        {"days": finest // (DAY // periods.HOUR), "hours": finest} if is_dated else {"periods": finest}
    )
    for unit, numbers in groupings.items():
        if unit == "hours" and np.ptp(numbers) > _MOST_PERIODS:
            break
        table = _tabulated(rows, numbers, residuals, hidden)
        # One row for each arm, with a date of its own, may only say when each was made.
        may_be_apart = events.when is not None and unit == "days"
        if table and (text := _judged(table, leader, pulls, posterior.model.arms.values, unit, may_be_apart)):
            return f"{text}. {_REMEDY}"
    return ""


def _with_sums_as_means(
    posterior: Posterior, events: Events, weights: np.ndarray | None, stream: Stream
) -> tuple[Events, np.ndarray]:
    """Each row of sums as that many pulls at its mean. The model says what that hides of each arm's rewards: the sums
    of their squared and cubed distances from the row's mean."""
    model = posterior.model
    hidden = np.zeros((2, len(model.arms)))
    is_sum = events.hides_its_pulls
    if not is_sum.any():
        return events, hidden
    assert events.forms is not None
    counts = sums.addends(events.forms, events.trials, events.conversions)
    mean, variance = sums.moments(events.values, events.squares, counts)
    mean = np.where(sums.are_logs(events.forms), np.exp(np.minimum(mean + variance / 2, 300)), mean)
    values = np.where(is_sum[:, None], mean * counts / np.maximum(events.trials, 1)[:, None], events.values)
    within = np.maximum(events.pulls - 1, 0) * is_sum * (1.0 if weights is None else weights)
    context = events.contexts[[within.argmax()]]
    predicted = predicted_pulls(posterior, context, stream)
    for arm in np.unique(events.arms[is_sum]):
        rewards = model.realised_rewards(Rows.once(np.full(len(predicted), arm), predicted[:, arm], context))
        if moments := Moments.of(predicted[:, arm, 0] if np.isnan(rewards).any() else rewards):
            powers = np.array([moments.variance, moments.skewness * moments.variance**1.5])
            hidden[:, arm] = within[events.arms == arm].sum() * powers
    return events._replace(values=values, trials=np.full(events.size, np.nan), repeats=events.pulls), hidden


def _residuals(posterior: Posterior, rows: Rows, numbers: np.ndarray, stream: Stream) -> tuple:
    """The rows and period numbers that are kept, their rewards, and those less the posterior mean at their contexts."""
    model = posterior.model
    if rows.contexts.size and rows.size > _MOST_CONTEXTS:
        kept = stream.rng.choice(rows.size, _MOST_CONTEXTS, replace=False)
        rows, numbers = rows.take(kept), numbers[kept]
    rewards = np.concatenate([model.realised_rewards(piece) for piece in rows.pieces(1 << 14)])
    if np.isnan(
        rewards
    ).any():  # The reward is not seen, so nothing that the model predicts can be taken off.
        rewards = rows.values[:, 0] * (not rows.contexts.size)
    elif rows.contexts.size:
        return rows, numbers, rewards, rewards - _expected(posterior, rows, stream)
    return rows, numbers, rewards, rewards


def _expected(posterior: Posterior, rows: Rows, stream: Stream) -> np.ndarray:
    places = rows._replace(arms=np.zeros_like(rows.arms), values=rows.values[:, :0])
    contexts = places.distinct().contexts
    total = np.zeros((len(contexts), len(posterior.model.arms)))
    for point in posterior.draw(_DRAWS, stream):
        for start in range(0, len(contexts), 4096):
            some = slice(start, start + 4096)
            total[some] += posterior.model.expected_rewards(point[None], contexts[some], stream.rng)
    return total[places.codes(), rows.arms] / _DRAWS


def _tabulated(rows: Rows, numbers: np.ndarray, residuals: np.ndarray, hidden: np.ndarray) -> _Table | None:
    """None if the rewards never vary, or there are too few pulls for two periods."""
    weights = rows.weights
    arms = hidden.shape[1]
    pulls = np.bincount(rows.arms, weights, arms)
    centred = (
        residuals - (np.bincount(rows.arms, weights * residuals, arms) / np.maximum(pulls, 1e-300))[rows.arms]
    )
    squares = np.bincount(rows.arms, weights * centred**2, arms) + hidden[0]
    variance = squares.sum() / weights.sum()
    if not 0 < variance < np.inf:
        return None
    skewness = (weights @ (centred / variance**0.5) ** 3 + hidden[1].sum() / variance**1.5) / weights.sum()
    least = max(_LEAST_PULLS, 10 * skewness**2, weights.sum() / _MOST_PERIODS / 2)
    numbers = _merged(numbers, weights, least)
    if not (count := int(numbers.max()) + 1) > 1:
        return None
    # An arm with few pulls, or with no success yet, borrows the others' variance.
    variances = (squares + least * variance) / (pulls + least)
    cells = rows.arms * count + numbers
    sizes, totals = (
        np.bincount(cells, each, arms * count).reshape(arms, count) for each in (weights, weights * centred)
    )
    return _Table(totals / np.maximum(sizes, 1e-300), sizes / variances[:, None])


def _merged(numbers: np.ndarray, weights: np.ndarray, least: float) -> np.ndarray:
    """Periods numbered from 0, with neighbours joined until each has `least` pulls."""
    ranks = np.unique(numbers, return_inverse=True)[1]
    merged = []
    period, gathered = 0, 0.0
    for size in np.bincount(ranks, weights).tolist():
        merged.append(period)
        gathered += size
        if gathered >= least:
            period, gathered = period + 1, 0.0
    return np.minimum(merged, max(period - 1, 0))[ranks]


def _judged(
    table: _Table, leader: int, pulls: np.ndarray, labels: tuple, unit: str, may_be_apart: bool
) -> str:
    means, precisions = table
    by_arm = np.maximum(precisions.sum(axis=1), 1e-300)
    shares = precisions / by_arm[:, None]
    information = np.diag(precisions.sum(axis=0)) - precisions.T @ shares
    scales, directions = np.linalg.eigh(information)
    is_identified = scales > 1e-9 * precisions.sum()
    covariance = directions[:, is_identified] / scales[is_identified] @ directions[:, is_identified].T
    scores = (precisions * means).sum(axis=0)
    effects = covariance @ scores

    contrasts = (shares[leader] - shares) * (pulls > 0)[:, None]
    is_apart = np.abs(contrasts @ directions[:, ~is_identified]).max(axis=1) > 1e-6
    if may_be_apart and (apart := is_apart & (pulls >= _LEAST_PULLS)).any():
        return (
            f"arms {shown(labels[leader])} and {shown(labels[apart.argmax()])} ran on different {unit}, "
            "with no other arm to "
            "link them, so their comparison is confounded with any change over time. Run them side by side"
        )
    if not is_identified.any() or scipy.special.chdtrc(is_identified.sum(), scores @ effects) > _LEVEL:
        return ""
    biases = contrasts @ effects
    bias_errors = np.sqrt(np.maximum((contrasts @ covariance * contrasts).sum(axis=1), 0))
    errors = np.sqrt(1 / by_arm[leader] + 1 / by_arm)
    sizes = np.maximum(np.abs(biases), bias_errors) / errors
    rival = int(sizes.argmax())
    if sizes[rival] < _MATERIAL:
        return ""
    return (
        f"the arms' shares of the traffic differ between {unit}, and so do the rewards, "
        "so pooling over time is confounded: "
        f"it moves the difference of {shown(labels[leader])} and {shown(labels[rival])} by about {biases[rival]:+.2g}, "
        f"beside a standard error of {errors[rival]:.2g}"
    )

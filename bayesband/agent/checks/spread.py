"""Whether single pulls have more spread, or more zeros, than the model gives them: a posterior predictive check.

The data are drawn again under each of many posterior draws (Gelman and others, 2013, chapter 6). An arm's variance and
its zeros both follow its mean, which the posterior has already fitted. So each is regressed on the mean across the
replicates, and what is left over is standardised. The check fails if the data are beyond every replicate, in their
worst arm or in all the arms together.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.core.stream import Stream

_REPLICATES = 400
_CELLS = 12_000  # Outcomes that are drawn for one replicate.
_MOST_PULLS = 2000  # Of each arm.
_LEAST_PULLS = 20
_MOST_ARMS = 64
_LEAST_SCORE = 3.0
_LEAST_RATIO = 1.15
_LEAST_SHARE = 0.02  # Of pulls that are extra zeros.
_LEAST_SHARE_OF_AMOUNTS = 0.1  # Rounding makes some of those 0.


class _Excess(NamedTuple):
    """The worst arm's statistic, and what the replicates give at the same mean."""

    arm: int
    seen: float
    predicted: float


def too_much_spread(variance: str, arm: object, are_whole: bool) -> str:
    remedy = (
        "pm.NegativeBinomial"
        if are_whole
        else "a larger or an unknown noise, or a longer tail such as pm.StudentT"
    )
    return (
        f"the outcomes have too much spread: in arm {shown(arm)} the variance is {variance} times the model's, so the "
        f"intervals are too narrow. Try {remedy}"
    )


def too_many_zeros(seen: float, predicted: float, arm: object, are_whole: bool) -> str:
    remedy = (
        "pm.ZeroInflatedPoisson or pm.NegativeBinomial"
        if are_whole
        else "pm.HurdleGamma or pm.HurdleLogNormal"
    )
    return (
        f"the outcomes have too many zeros: {seen:.0%} in arm {shown(arm)}, where the model predicts "
        f"{max(predicted, 0):.0%}. Try {remedy}"
    )


def of_pulls(posterior: Posterior, rows: Rows, stream: Stream) -> list[str] | None:
    """The check's messages, or None if no arm has enough pulls. The weights of `rows` are whole."""
    model = posterior.model
    pulls = _sample(rows, len(model.arms), stream.rng)
    if not pulls.size:
        return None
    arms, groups = np.unique(pulls.arms, return_inverse=True)
    averaging = (groups[:, None] == np.arange(len(arms))) / np.bincount(groups)
    found = []
    for table in np.moveaxis(
        np.concatenate([pulls.values[None], _replicates(posterior, pulls, stream)]), 2, 0
    ):
        if not np.isfinite(table).all() or np.isin(table, (0, 1)).all():
            continue
        are_whole = not (table[1:] % 1).any()
        residuals = table - table[1:].mean(axis=0) * model.traits.has_contexts
        means = residuals @ averaging
        variances = (residuals - means[:, groups]) ** 2 @ averaging
        spread = _excess(np.log(variances + 0.01 * np.median(variances[1:], axis=0) + 1e-300), means, 0.01)
        if spread and (ratio := np.exp(spread.seen - spread.predicted)) > _LEAST_RATIO:
            found.append(too_much_spread(f"{ratio:.3g}", model.arms.values[arms[spread.arm]], are_whole))
        zeros = _excess((table == 0) @ averaging, means, 1 / np.bincount(groups))
        if zeros and zeros.seen - zeros.predicted > (_LEAST_SHARE if are_whole else _LEAST_SHARE_OF_AMOUNTS):
            found.append(
                too_many_zeros(zeros.seen, zeros.predicted, model.arms.values[arms[zeros.arm]], are_whole)
            )
    return found


def _sample(rows: Rows, arms: int, rng: np.random.Generator) -> Rows:
    """A row for each pull, of as many as can be replicated quickly."""
    counts = np.bincount(rows.arms, rows.weights, arms)
    rounds = max(_CELLS // arms, 5 * _LEAST_PULLS)
    # With no context, one drawn round serves a pull of every arm.
    kept = np.argsort(-counts, kind="stable")[
        : min(_MOST_ARMS, rounds // (2 * _LEAST_PULLS)) if rows.contexts.size else _MOST_ARMS
    ]
    sharing = int(np.count_nonzero(counts[kept])) if rows.contexts.size else 1
    most = min(rounds / max(sharing, 1), _MOST_PULLS)
    chances = np.zeros(arms)
    chances[kept] = np.minimum(most / counts[kept].clip(1), 1.0) * (counts[kept] >= _LEAST_PULLS)
    return rows.take(
        np.arange(rows.size).repeat(rng.binomial(rows.weights.astype(np.int64), chances[rows.arms]))
    )


def _replicates(posterior: Posterior, pulls: Rows, stream: Stream) -> np.ndarray:
    """With the axes (replicate, pull, entry)."""
    if pulls.contexts.size:
        rounds = np.arange(pulls.size)
        contexts = pulls.contexts
    else:
        rounds = pd.Series(pulls.arms).groupby(pulls.arms).cumcount().to_numpy()
        contexts = pulls.contexts[:1]
    draw = posterior.model.draw_outcomes
    points = posterior.draw(_REPLICATES, stream)[:, None]
    return np.array(
        [draw(point, contexts, stream.rng, int(rounds.max()) + 1)[rounds, pulls.arms] for point in points]
    )


def _excess(statistics: np.ndarray, means: np.ndarray, least_error: float | np.ndarray) -> _Excess | None:
    """The arrays have the axes (data set, arm), with the real data first."""
    moved = means - means[1:].mean(axis=0)
    centre = statistics[1:].mean(axis=0)
    slopes = (moved * (statistics - centre))[1:].sum(axis=0) / np.maximum(
        (moved[1:] ** 2).sum(axis=0), 1e-300
    )
    # A line says little beyond the replicates' own means.
    predicted = centre + slopes * np.clip(moved, moved[1:].min(axis=0), moved[1:].max(axis=0))
    scores = (statistics - predicted) / np.maximum((statistics - predicted)[1:].std(axis=0), least_error)
    for score in (scores.max(axis=1), scores.sum(axis=1) / np.sqrt(scores.shape[1])):
        if score[0] > max(score[1:].max(), _LEAST_SCORE):
            arm = int(scores[0].argmax())
            return _Excess(arm, statistics[0, arm], predicted[0, arm])
    return None

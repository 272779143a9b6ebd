"""Whether the model could have produced the data: a posterior predictive check (Gelman and others, 2013, chapter 6).

The history is drawn again under each of many posterior draws. A statistic T fails if the data lie well beyond every
replicate. With k arms to test,

    T(data) > max T + (max T - median T)·(1 + log₁₀ k)/4.

For a Normal statistic that is 3.5 to 4 standard errors, and a long tail widens it.
Each statistic is one that a comparison of means rests on.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.finding import Finding, distinct
from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.diagnostics.replicates import Tallies, designs, totals_by
from bayesband.errors import ModelError
from bayesband.model.problem import Problem
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import ratio

Statistic = Callable[[Tallies], str]
"""It gives its message if it fails, and otherwise nothing."""

_REPLICATES = (20, 200)  # Data that lie within a few replicates need no more (Besag and Clifford, 1991).
_LEAST_EVENTS = 3  # Rare events must exceed every replicate's by this many.
_LEAST_WIDER = 1.15
_LEAST_WIDER_BETWEEN_ROWS = 1.5
_LEAST_NARROWER = 4.0
_LEAST_ZEROS = 0.02
_LEAST_ZEROS_OF_AMOUNTS = 0.1  # Rounding makes some of those 0.
_LEAST_SQUARES = 1.0  # A smaller χ² fails nothing.
_MOST_SWEEPS = 300


def posterior_predictive_check(
    problem: Problem, posterior: Posterior, events: Events, statistics: Sequence[Statistic], stream: Stream
) -> tuple[Finding, ...] | None:
    """The statistics that fail. None if there are no `events`, or the model cannot replicate them."""
    traits = problem.traits
    events = events.take(events.pulls > 0)
    if not events.size or traits.no_pull or not (traits.is_trial or traits.can_draw):
        return None
    if not (parts := designs(problem, events, stream.rng)):
        return None
    for count in _REPLICATES:
        try:
            with np.errstate(all="ignore"):
                found = distinct(
                    Finding("fit", statistic.__name__, message)
                    for design in parts
                    for tallies in design.replicated(posterior.draw(count, stream), stream.rng)
                    for statistic in statistics
                    if (message := statistic(tallies))
                )
        except ModelError:  # Some draws of θ give no outcomes.
            return None
        if not found:
            break
    return found


def _beyond(values: np.ndarray, least: float | np.ndarray = 0.0) -> int | None:
    """The column in which the data lie furthest beyond the replicates, and by over `least`, if there is one.

    `values` has the axes (data set, column), with the data first.
    """
    highest = values[1:].max(axis=0)
    reach = highest - np.median(values[1:], axis=0)
    margin = np.maximum(reach * (1 + math.log10(values.shape[1])) / 4, least)
    excess = np.nan_to_num(values[0] - highest - margin, nan=-1.0, posinf=-1.0)
    return int(np.where(excess > 0, excess / (margin + 1e-300), -1).argmax()) if (excess > 0).any() else None


def _averages(tallies: Tallies, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With the axes (data set, group)."""
    return ratio(totals_by(tallies.groups, values * weights), totals_by(tallies.groups, weights))


def _few_events(tallies: Tallies) -> np.ndarray:
    """The average that so many events make up in each group, or 0 for amounts."""
    is_discrete = tallies.kind == "conversion" or (tallies.are_whole and tallies.kind != "log")
    return _LEAST_EVENTS * is_discrete / totals_by(tallies.groups, tallies.counts).min(axis=0).clip(1)


def _arm(tallies: Tallies, group: int) -> str:
    return f"arm {shown(tallies.labels.values[tallies.arms[(tallies.groups == group).argmax()]])}"


def mean(tallies: Tallies) -> str:
    """Each arm's mean, at each context if those are few."""
    if tallies.kind == "conversion" and tallies.form < sums.HURDLE:
        return ""
    residuals = _averages(tallies, tallies.means - tallies.expected, tallies.counts)
    means = _averages(tallies, tallies.means, tallies.counts)
    least = np.maximum(_few_events(tallies), 1e-9 * np.abs(means[0]))
    for side in (1, -1):
        if (group := _beyond(side * residuals, least)) is not None:
            name = {"trial": "rate", "outcome": "mean", "log": "mean log", "conversion": "rate of conversion"}
            return (
                f"the data contradict the model: {_arm(tallies, group)} showed a {name[tallies.kind]} of "
                f"{means[0, group]:.4g}, where it predicts {np.median(means[1:, group]):.4g}. Put the prior on the "
                "scale of the data, or choose another model for the outcome"
                + ", such as the gallery's measurements, which suits any scale"
                * _is_plain_amount(tallies)
            )
    return ""


def _is_plain_amount(tallies: Tallies) -> bool:
    return not tallies.are_whole and tallies.form in (sums.MEAN, sums.SPREAD)


def _has_a_spread(tallies: Tallies) -> bool:
    """A log-normal outcome's is judged by its logs."""
    return tallies.kind == ("log" if tallies.form % sums.HURDLE == sums.LOGS else "outcome")


def _variances(tallies: Tallies) -> tuple[np.ndarray, np.ndarray]:
    """Each group's variance within its rows, over the replicates' average; and its degrees of freedom."""
    freedom = np.where(np.isnan(tallies.variances), 0, tallies.counts - 1).clip(0)
    variances = _averages(tallies, np.nan_to_num(tallies.variances), freedom)
    freedom = totals_by(tallies.groups, freedom).min(axis=0)
    return ratio(variances, variances[1:].mean(axis=0)) * (freedom > 0), freedom


def _squares(tallies: Tallies) -> np.ndarray:
    """Of each row's values about their predicted mean."""
    counts = tallies.counts
    return np.nan_to_num(tallies.variances) * (counts - 1) + counts * (tallies.means - tallies.expected) ** 2


def _rows_differ(tallies: Tallies) -> bool:
    """Whether the rows of a group have unlike means, as under a day's effect. Other checks judge that."""
    centres = _averages(tallies, tallies.means, tallies.counts)[:, tallies.groups]
    weights = ratio(tallies.counts, _pull_variances(tallies, _squares(tallies))[tallies.groups])
    squares = (weights * (tallies.means - centres) ** 2).sum(axis=1, keepdims=True)
    return _beyond(squares, _LEAST_SQUARES) is not None


def _wider(tallies: Tallies, where: str, factor: float) -> str:
    if tallies.are_whole:
        remedy = "pm.NegativeBinomial"
    elif _is_plain_amount(tallies):
        remedy = (
            "the gallery's measurements, which learns each arm's noise, or a longer tail such as pm.StudentT"
        )
    else:
        remedy = "a spread that is learned for each arm, as the gallery's revenue has"
    return (
        f"the outcomes have too much spread: {where} the variance is {factor:.3g} times the model's, so the intervals "
        f"are too narrow. Try {remedy}"
    )


def too_much_spread(tallies: Tallies) -> str:
    """The variance within rows: in each arm, and in all the arms together."""
    if not _has_a_spread(tallies):
        return ""
    variances, freedom = _variances(tallies)
    least = ratio(_few_events(tallies), _averages(tallies, tallies.means, tallies.counts)[1:].mean(axis=0))
    group = _beyond(variances * (variances[0] > _LEAST_WIDER), least)
    if group is not None:
        return _wider(tallies, f"in {_arm(tallies, group)}", variances[0, group])
    pooled = ratio(variances @ freedom[:, None], freedom.sum())
    if pooled[0, 0] > _LEAST_WIDER and _beyond(pooled, ratio(least @ freedom, freedom.sum())) is not None:
        return _wider(tallies, "over all the arms", pooled[0, 0])
    return ""


def too_little_spread(tallies: Tallies) -> str:
    """A noise that is far too large leaves the means to the prior."""
    if not _has_a_spread(tallies):
        return ""
    variances, _ = _variances(tallies)
    # A learned noise also takes up what moves from day to day.
    overall = _averages(tallies, ratio(_squares(tallies), tallies.counts), tallies.counts)
    shown_share = np.maximum(
        variances[0], ratio(overall[0], overall[1:].mean(axis=0)) * _rows_differ(tallies)
    )
    group = _beyond(-np.log(variances + 1e-6) * (shown_share < 1 / _LEAST_NARROWER))
    if group is None:
        return ""
    return (
        f"the outcomes have too little spread: in {_arm(tallies, group)} the variance is {variances[0, group]:.3g} "
        "times the model's. Put the noise on the scale of the data, or learn it"
        + ", as the gallery's measurements does"
        * _is_plain_amount(tallies)
    )


def too_many_zeros(tallies: Tallies) -> str:
    if tallies.kind != "conversion" or tallies.form >= sums.HURDLE:
        return ""
    zeros = _averages(tallies, 1 - tallies.means, tallies.counts)
    predicted = np.median(zeros[1:], axis=0)
    matters = zeros[0] - predicted > (_LEAST_ZEROS if tallies.are_whole else _LEAST_ZEROS_OF_AMOUNTS)
    if (group := _beyond(zeros * matters, _few_events(tallies))) is None:
        return ""
    if tallies.are_whole and _rows_differ(tallies):  # Counts at a rate that moves have more zeros too.
        return ""
    remedy = (
        "pm.ZeroInflatedPoisson or pm.NegativeBinomial"
        if tallies.are_whole
        else "the gallery's revenue, or pm.HurdleGamma"
    )
    return (
        f"the outcomes have too many zeros: {zeros[0, group]:.0%} in {_arm(tallies, group)}, where the model "
        f"predicts {predicted[group]:.0%}. Try {remedy}"
    )


def spread_between_rows(tallies: Tallies) -> str:
    """Pearson's χ² of the rows' means, less what the arms share in a period: the `time` check judges that."""
    is_conversion = tallies.kind == "conversion" and tallies.form >= sums.HURDLE
    if not (tallies.kind == "trial" or is_conversion or _has_a_spread(tallies)):
        return ""
    counts, means = tallies.counts, tallies.means
    if len(tallies.groups) == tallies.groups.max() + 1:
        return ""
    weights = ratio(counts, _pull_variances(tallies, _squares(tallies))[tallies.groups])
    statistic = _residual_squares(tallies, weights, as_factors=False)
    if means.min() >= 0:
        statistic = np.minimum(statistic, _residual_squares(tallies, weights, as_factors=True))
    factor = statistic[0] / (np.median(statistic[1:]) + 0.1)
    are_pulls = np.median(counts[0]) <= 1
    if factor < (_LEAST_WIDER if are_pulls else _LEAST_WIDER_BETWEEN_ROWS):
        return ""
    if _beyond(statistic[:, None], _LEAST_SQUARES) is None:
        return ""
    if are_pulls and tallies.kind in ("outcome", "log"):
        return _wider(tallies, "over all the arms", factor)
    return (
        f"the rows of one arm differ more than chance allows: their variance is {factor:.3g} times the model's, so "
        "the intervals are too narrow. If one user has many pulls, give a pull to each user. If the rows are "
        "segments or days that affect the arms differently, make those a context, as the gallery's segmented does"
    )


def _pull_variances(tallies: Tallies, squares: np.ndarray) -> np.ndarray:
    """Each group's, in the replicates. A row that does not show its variance counts as one pull."""
    counts = np.where(np.isnan(tallies.variances), tallies.counts.clip(0, 1), tallies.counts)
    return ratio(*(np.bincount(tallies.groups, each[1:].sum(axis=0)) for each in (squares, counts)))


def _residual_squares(tallies: Tallies, weights: np.ndarray, as_factors: bool) -> np.ndarray:
    """After fitting group and period effects, as terms or as factors, by turns (Deming and Stephan, 1940)."""
    is_shared = np.bincount(tallies.periods).max() > 1
    effects = [tallies.groups, tallies.periods] if is_shared else [tallies.groups]
    seen = [totals_by(numbers, weights * tallies.means) for numbers in effects]
    sizes = [totals_by(numbers, weights) for numbers in effects]
    fitted = np.broadcast_to(tallies.expected, weights.shape)
    squares = np.full(len(weights), np.inf)
    for _ in range(_MOST_SWEEPS):
        for numbers, totals, size in zip(effects, seen, sizes, strict=True):
            own = totals_by(numbers, weights * fitted)
            if as_factors:
                fitted = fitted * ratio(totals, own)[:, numbers]
            else:
                fitted = fitted + ratio(totals - own, size)[:, numbers]
        before, squares = squares, (weights * (tallies.means - fitted) ** 2).sum(axis=1)
        has_settled = not (np.abs(before - squares) > 1e-3 * (1 + squares)).any()
        if has_settled or squares[0] < _LEAST_SQUARES:
            break
    return squares


OF_A_PULL: tuple[Statistic, ...] = (too_much_spread, too_little_spread, too_many_zeros)
"""The statistics that still hold where the means may have moved."""
STATISTICS: tuple[Statistic, ...] = (*OF_A_PULL, mean, spread_between_rows)

"""Whether sums of pulls have another mean, more spread or more zeros than the model gives them.

A mean fails if it is far from what each of several posterior draws predicts, as in `misfit`.

Sums show their spread in two ways. Their squares give the variance within a row. And the rows of one arm and context,
such as its days, should differ by chance alone, which is Pearson's χ² test. What all the arms share on a day is left
out of that, since the `time` check judges whether it matters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special

from bayesband.agent.checks.replicates import DRAWS, Moments, predicted_pulls
from bayesband.agent.checks.spread import too_many_zeros, too_much_spread
from bayesband.core import sums
from bayesband.core.events import Events
from bayesband.core.labels import shown
from bayesband.core.posterior import Posterior
from bayesband.core.rows import Rows
from bayesband.core.stream import Stream

_MOST_CELLS = 64
_MOST_CONTEXTS = 8
_LEVEL = 0.002
_LEAST_SCORE = 4.0
_LEAST_WITHIN = 1.2
_LEAST_BETWEEN = 1.5
_SWEEPS = 30
_FAR = 6.0  # Standard errors.
_RIVALS = 4  # Draws of θ that must all fail.


class _Cell(NamedTuple):
    """One outcome's rows for an arm at a context. `counts` are their addends, and `model` describes one addend.

    `pulls` are replicated, with the axes (draw of θ, pull).
    """

    arm: object
    events: Events
    entry: int
    counts: np.ndarray
    model: Moments
    pulls: np.ndarray

    @property
    def totals(self) -> np.ndarray:
        return self.events.values[:, self.entry]

    @property
    def are_whole(self) -> bool:
        return self.events.forms is None or self.events.forms[0, self.entry] % sums.HURDLE == sums.WHOLE


def of_sums(posterior: Posterior, events: Events, stream: Stream) -> list[str] | None:
    """The check's messages, or None if these rows of sums show nothing of their spread."""
    cells = list(_cells(posterior, events, stream))
    results = [test(cell) for test in (_mean, _within, _zeros) for cell in cells]
    results += [
        _between([cell for cell in cells if cell.entry == entry]) for entry in range(events.values.shape[1])
    ]
    if all(result is None for result in results):
        return None
    by_kind = {text.partition(":")[0]: text for text in reversed(results) if text}
    return list(by_kind.values())[::-1]


def _cells(posterior: Posterior, events: Events, stream: Stream) -> Iterator[_Cell]:
    model = posterior.model
    numbers = Rows.once(events.arms, events.values, events.contexts).cells()
    predicted: dict[bytes, np.ndarray] = {}
    pulls = np.bincount(numbers, events.trials)
    for number in np.argsort(-pulls, kind="stable")[: min(_MOST_CELLS, np.count_nonzero(pulls))]:
        own = events.take((numbers == number) & (events.trials > 0))
        label = model.arms.values[own.arms[0]]
        if own.forms is None:
            rate = own.values.sum() / own.trials.sum()
            if variance := rate * (1 - rate):
                yield _Cell(
                    label, own, 0, own.trials, Moments(variance, variance**-0.5, 1.0, 1), np.empty((0, 0))
                )
            continue
        key = own.contexts[0].tobytes()
        if key not in predicted and len(predicted) < _MOST_CONTEXTS:
            predicted[key] = predicted_pulls(posterior, own.contexts[:1], stream)
        counts = sums.addends(own.forms, own.trials, own.conversions)
        for entry, values in enumerate(predicted[key][:, own.arms[0]].T if key in predicted else ()):
            form = own.forms[0, entry]
            if moments := Moments.of(_addends(values, form)):
                yield _Cell(label, own, entry, counts[:, entry], moments, values.reshape(DRAWS, -1))


def _addends(values: np.ndarray, form: float) -> np.ndarray:
    kept = values[values != 0] if form >= sums.HURDLE else values
    return np.log(kept) if form % sums.HURDLE == sums.LOGS else kept


def _mean(cell: _Cell) -> str | None:
    """None unless it fails, since a mean that fits says nothing of the spread."""
    if cell.events.forms is None:
        return None
    form = cell.events.forms[0, cell.entry]
    tests = [("mean", cell.totals.sum(), cell.counts.sum(), [_addends(each, form) for each in cell.pulls])]
    if form >= sums.HURDLE:
        tests.append(
            ("rate of conversion", cell.counts.sum(), cell.events.trials.sum(), list(1.0 * (cell.pulls != 0)))
        )
    for name, total, count, draws in tests:
        if count and all(_is_far(total / count, count, addends) for addends in draws[:_RIVALS]):
            return (
                f"the data contradict the model: arm {shown(cell.arm)} showed a {name} of {total / count:.4g}, "
                f"where it predicts {np.concatenate(draws).mean():.4g}. Put the prior and the noise on the scale of "
                "the data, or give the mean another form"
            )
    return None


def _is_far(mean: float, count: float, addends: np.ndarray) -> bool:
    """False where either mean has too few addends to be near Normal."""
    moments = Moments.of(addends)
    if not moments or min(count, moments.size) < max(10 * moments.skewness**2, 5):
        return False
    return abs(mean - addends.mean()) > _FAR * np.sqrt(moments.variance * (1 / count + 1 / moments.size))


def _within(cell: _Cell) -> str | None:
    if cell.events.squares is None:
        return None
    squares = cell.events.squares[:, cell.entry]
    known = ~np.isnan(squares) & (cell.counts > 1)
    freedom = (cell.counts[known] - 1).sum()
    if freedom < 10 * cell.model.kurtosis:
        return None
    ratio = (
        (squares[known] - cell.totals[known] ** 2 / cell.counts[known]).sum() / freedom / cell.model.variance
    )
    error = np.hypot(np.sqrt((cell.model.kurtosis - 1) / freedom), cell.model.error)
    fails = ratio > max(_LEAST_WITHIN, np.exp(_LEAST_SCORE * error))
    return too_much_spread(f"{ratio:.3g}", cell.arm, cell.are_whole) if fails else ""


def _zeros(cell: _Cell) -> str | None:
    forms = cell.events.forms
    if cell.events.conversions is None or forms is None or forms[0, cell.entry] >= sums.HURDLE:
        return None
    predicted = float((cell.pulls == 0).mean())
    conversions = cell.events.conversions[:, cell.entry]
    if not (pulls := cell.events.trials[~np.isnan(conversions)].sum()):
        return None
    seen = 1 - np.nansum(conversions) / pulls
    error = 0.5 * np.sqrt(1 / pulls + 1 / cell.model.size)
    return (
        too_many_zeros(seen, predicted, cell.arm, cell.are_whole)
        if seen - predicted > _LEAST_SCORE * error
        else ""
    )


def _between(cells: list[_Cell]) -> str | None:
    """Rows with too few addends for their mean to be near Normal are left out."""
    parts = [_standardised(cell).assign(cell=number) for number, cell in enumerate(cells)]
    if not any(map(len, parts)):
        return None
    table = pd.concat(parts)
    by_cell = pd.factorize(table["cell"])[0]
    # Rows that have no time of their own are paired across the arms in their order.
    table["turn"] = table.groupby(["cell", "time"]).cumcount()
    by_period = table.groupby(["time", "turn"]).ngroup().to_numpy()
    if np.bincount(by_period).max() == 1:
        by_period = np.zeros_like(by_period)
    freedom = len(table) - by_cell.max() - by_period.max() - 1
    if freedom < 1:
        return None
    weights = table["weight"].to_numpy()
    residuals = table["mean"].to_numpy()
    for groups in [by_cell, by_period] * _SWEEPS:
        residuals = (
            residuals - (np.bincount(groups, weights * residuals) / np.bincount(groups, weights))[groups]
        )
    statistic = weights @ residuals**2
    if statistic < max(_LEAST_BETWEEN * freedom, scipy.special.chdtri(freedom, _LEVEL)):
        return ""
    return (
        f"the rows of one arm differ more than chance allows: their variance is {statistic / freedom:.3g} times the "
        "model's, so the intervals are too narrow. If one user has many pulls, give a pull to each user. If the "
        "rows are segments or days that affect the arms differently, make those a context; or else widen the "
        "outcome's spread"
    )


def _standardised(cell: _Cell) -> pd.DataFrame:
    """Each row's mean, and the inverse of its variance."""
    kept = cell.counts >= max(10 * cell.model.skewness**2, 1)
    times = cell.events.local_times()
    columns = {
        "mean": cell.totals / np.maximum(cell.counts, 1),
        "weight": cell.counts / (cell.model.variance * (1 + 2 * cell.model.error)),
        "time": "" if times is None else times.astype(str),
    }
    return pd.DataFrame(columns)[kept & (kept.sum() > 1)]

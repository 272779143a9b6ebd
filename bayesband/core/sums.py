"""Sums of pulls, as a few weighted pulls that have the same sums.

Where sums are sufficient, any pulls with those sums have one likelihood, up to a constant (the factorisation theorem).
So every engine takes sums exactly, without knowing of them. These *stand-ins* are not data: a check of the model's fit
must not take them for real pulls.

For a total S over n pulls, with the mean m = S/n and the variance v = squares/n - m², the stand-ins are:

| Form | Stand-ins |
|---|---|
| `WHOLE` | ⌊m⌋ + 1 as often as S leaves a remainder, and otherwise ⌊m⌋ |
| `MEAN` | m, n times |
| `SPREAD` | m + √(v·j/k), k times, and m - √(v·k/j), j times, where k + j = n |
| `LOGS` | The exponentials of those, since the sums are of logs |

Behind a hurdle, n is the number of conversions, and the other pulls are 0.
"""

import numpy as np

from bayesband.core.rows import Rows

WHOLE, MEAN, SPREAD, LOGS = range(4)
HURDLE = 4
"""Added to a form, for an outcome that is 0 unless the pull converts."""


def are_logs(forms: np.ndarray) -> np.ndarray:
    return forms % HURDLE == LOGS


def addends(forms: np.ndarray, trials: np.ndarray, conversions: np.ndarray | None) -> np.ndarray:
    """How many pulls each total is spread over, with the axes (row, entry)."""
    return np.where(forms >= HURDLE, np.nan if conversions is None else conversions, trials[:, None])


def moments(
    totals: np.ndarray, squares: np.ndarray | None, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The addends' mean and variance. The variance is 0 where the squares are not known."""
    counts = np.maximum(counts, 1)
    mean = totals / counts
    variance = np.zeros_like(mean) if squares is None else np.fmax(squares / counts - mean**2, 0.0)
    return mean, variance * (counts > 1)


def stand_ins(
    sums: Rows,
    trials: np.ndarray,
    forms: np.ndarray,
    squares: np.ndarray | None,
    conversions: np.ndarray | None,
) -> Rows:
    """The values of `sums` are totals over `trials` pulls. The other arrays have the axes (row, entry)."""
    is_unseen = np.isnan(sums.values)
    counts = np.where(is_unseen, 0.0, addends(forms, trials, conversions))
    high, low, highs = _two_points(np.nan_to_num(sums.values), squares, counts, forms % HURDLE)
    # Each entry lists its high pulls, its low ones and its zeros. Entries are independent, so any pairing will do.
    ends = np.sort(np.column_stack([highs, counts, trials]), axis=1)
    weights = np.diff(ends, axis=1, prepend=0.0)
    rows, stretches = np.nonzero(weights)
    end = ends[rows, stretches][:, None]
    values = np.select([end <= highs[rows], end <= counts[rows]], [high[rows], low[rows]], 0.0)
    values[is_unseen[rows]] = np.nan
    return sums.take(rows)._replace(values=values).scaled(weights[rows, stretches])


def _two_points(
    totals: np.ndarray, squares: np.ndarray | None, counts: np.ndarray, forms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A high value, a low one, and how many of the pulls are high."""
    mean, variance = moments(totals, squares, counts)
    variance = variance * (forms >= SPREAD)
    highs = counts // 2 * (variance > 0)
    odds = np.maximum(highs, 1) / np.maximum(counts - highs, 1)
    high = mean + np.sqrt(variance / odds)
    low = mean - np.sqrt(variance * odds)
    with np.errstate(over="ignore"):
        high = np.where(forms == LOGS, np.exp(high), high)
        low = np.where(forms == LOGS, np.exp(low), low)
    floor, remainder = np.divmod(totals, np.maximum(counts, 1))
    is_whole = forms == WHOLE
    return (
        np.where(is_whole, floor + 1, high),
        np.where(is_whole, floor, low),
        np.where(is_whole, remainder, highs),
    )

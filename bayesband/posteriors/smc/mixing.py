"""Whether moved particles have forgotten where they began, and have stopped drifting.

Arrays have the particles along their last axis, and each result has the other axes.
"""

import numpy as np


@np.errstate(all="ignore")
def _squashed(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both on one bounded scale, so that a few particles far out in a heavy tail decide nothing."""
    centre = before.mean(axis=-1, keepdims=True)
    scale = 2 * np.maximum(np.abs(before - centre).mean(axis=-1, keepdims=True), 1e-300)
    # Single precision is ample for a correlation, and its tanh is far quicker.
    first, second = (np.tanh((each - centre) / scale, dtype=np.float32) for each in (before, after))
    return first, second


def drift(before: np.ndarray, after: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """How far the mean has moved, and along a new first axis the spread, in standard errors."""
    first, second = _squashed(before, after)
    change = np.array([second - first, second**2 - first**2])
    # Half of a change's variance is its start's, which copies share.
    count = change.shape[-1]
    error = change.std(axis=-1) * np.sqrt((1 / np.minimum(distinct, count) + 1 / count) / 2)
    return np.abs(change.mean(axis=-1)) / np.maximum(error, 1e-9)


def memory(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The correlation between where the particles were and where they are."""
    first, second = (each - each.mean(axis=-1, keepdims=True) for each in _squashed(before, after))
    spread = np.sqrt((first * first).sum(axis=-1) * (second * second).sum(axis=-1))
    return np.divide((first * second).sum(axis=-1), spread, out=np.zeros_like(spread), where=spread > 0)

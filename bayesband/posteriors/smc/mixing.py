"""Whether moved particles have forgotten where they began, and have stopped drifting."""

import numpy as np


@np.errstate(over="ignore")
def _squashed(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both on one bounded scale, so that a few particles far out in a heavy tail decide nothing."""
    centre = before.mean(axis=0)
    scale = 2 * np.maximum(np.abs(before - centre).mean(axis=0), 1e-300)
    # Single precision is ample for a correlation, and its tanh is far quicker.
    first, second = (np.tanh((each - centre) / scale, dtype=np.float32) for each in (before, after))
    return first.astype(float), second.astype(float)


def drift(before: np.ndarray, after: np.ndarray, distinct: float) -> np.ndarray:
    """How far each column's mean, and then each one's spread, has moved, in standard errors."""
    first, second = _squashed(before, after)
    change = np.hstack([second - first, second**2 - first**2])
    # Half of a change's variance is its start's, which copies share.
    error = change.std(axis=0) * np.sqrt((1 / distinct + 1 / len(change)) / 2)
    return np.abs(change.mean(axis=0)) / np.maximum(error, 1e-9)


def memory(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each coordinate's correlation between where the particles began and where they are."""
    first, second = _squashed(before, after)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", first, first) * np.einsum("ij,ij->j", second, second))
    return np.divide(
        np.einsum("ij,ij->j", first, second), spread, out=np.zeros_like(spread), where=spread > 0
    )

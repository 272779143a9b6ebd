"""When two mean rewards count as equal.

Exact ties are broken by a uniformly random order of the actions, which counts as a part of θ. So tied actions share
P(A*) equally, and every identity about A* stands.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

_ROUNDING = 1e-14  # A sum of the same terms in another order may differ by this share.


@register_jitable
def least_tie(highest: Any) -> Any:
    """The least value that ties with `highest`."""
    return highest * (1 - _ROUNDING * np.sign(highest))


@register_jitable
def regret_of(reward: Any, best: Any) -> Any:
    """What a reward falls short of the best by, which is 0 for a tie."""
    loss = best - reward
    return abs(loss) * (loss > _ROUNDING * abs(best))


def are_highest(values: np.ndarray) -> np.ndarray:
    """A mask of the highest values along the last axis."""
    return values >= least_tie(values.max(axis=-1, keepdims=True))


def highest(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The position of each row's highest value. Only ties use random numbers."""
    tied = are_highest(values)
    if np.count_nonzero(tied) == len(values):
        return tied.argmax(axis=1)
    return np.where(tied, rng.random(values.shape), -1.0).argmax(axis=1)


def several_highest(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of each row's `count` highest values, from the highest down."""
    order = np.argsort(-values, axis=1)[:, : count + 1]
    top = np.take_along_axis(values, order, axis=1)
    if (tied := (top[:, 1:] >= least_tie(top[:, :-1])).any(axis=1)).any():
        order[tied] = np.lexsort((rng.random(values[tied].shape), -values[tied]))[:, : count + 1]
    return order[:, :count]

"""Many terms of a KL divergence at once, with no branch and no call, so that the processor takes several at a time."""

import math

import numpy as np

from bayesband.numerics.kernels import kernel

_ROOT_OF_A_HALF = np.float64(math.sqrt(0.5)).view(np.int64)


@kernel(allocates=False, inline=True)
def _atanh_over(square: float) -> float:
    """(atanh(s)/s - 1)/s², from s², for |s| up to 0.18."""
    tail = 1 / 11 + square * (1 / 13 + square * (1 / 15 + square * (1 / 17)))
    return 1 / 3 + square * (1 / 5 + square * (1 / 7 + square * (1 / 9 + square * tail)))


@kernel(allocates=False, sums=True, entry=True)
def weigh_divergences(weights: np.ndarray, changes: np.ndarray) -> None:
    """Multiply each weight by (1 + u)·log(1 + u) - u, for a probability that changes by the share u.

    With 1 + u = m·2^e and m near 1, the log is e·log 2 + 2·atanh(s), where s = (m - 1)/(m + 1). Where e is 0, the
    first term of that series cancels against u by hand, so that a small change keeps its digits.
    """
    for term in range(len(weights)):
        u = changes[term] if changes[term] > -1 else -1.0
        ratio = 1 + u
        bits = np.float64(ratio + 1e-300).view(np.int64)
        exponent = (bits - _ROOT_OF_A_HALF) >> 52
        above = np.int64(bits - (exponent << 52)).view(np.float64) - 1 if exponent else u
        s = above / (above + 2)
        rest = 2 * ratio * s * s * s * _atanh_over(s * s)
        first = ratio * (np.int32(exponent) * math.log(2) + 2 * s) - u if exponent else u * s
        weights[term] *= first + rest

"""The entropy of the best action."""

import math

import numpy as np

from bayesband.numerics.kernels import kernel


@kernel(allocates=False, entry=True)
def entropy(prob_best: np.ndarray) -> float:
    """H(A*) = -Σ α·log α."""
    leader = 0
    total = 0.0
    others = 0.0
    for action in range(len(prob_best)):
        leader = action if prob_best[action] > prob_best[leader] else leader
    for action in range(len(prob_best)):
        if action != leader and prob_best[action] > 0:
            total -= prob_best[action] * math.log(prob_best[action])
            others += prob_best[action]
    # The leader's chance may have rounded to 1, so it is taken from the others'.
    return total - (1 - others) * math.log1p(-others)

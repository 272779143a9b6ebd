"""What a round can cost for not playing as Thompson sampling would: theorem H in `docs/theory/theorems.md`."""

import math

import numpy as np

from bayesband.numerics.kernels import kernel

_LEAST_CHANCE = 1e-12  # Below this, an arm's mean given that it is best is lost in rounding.


@kernel(allocates=False, entry=True)
def hellinger_term(
    prob_best: np.ndarray, shares: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> float:
    """r·‖√α - √π‖₂, where r is the range of the means E μ_a and E[μ_a | A* = a].

    ``covariance[a]`` is that of μ_a with 1{A* = a}. The split of the regret that leaves this term is after Qin, Wen,
    Lu and Van Roy (2022).
    """
    lowest = highest = mean[0]
    squares = 0.0
    for arm in range(len(mean)):
        alpha = max(prob_best[arm], 0.0)
        if_best = mean[arm] + covariance[arm] / alpha if alpha > _LEAST_CHANCE else mean[arm]
        lowest = min(lowest, mean[arm], if_best)
        highest = max(highest, mean[arm], if_best)
        squares += (math.sqrt(alpha) - math.sqrt(max(shares[arm], 0.0))) ** 2
    return (highest - lowest) * math.sqrt(squares)

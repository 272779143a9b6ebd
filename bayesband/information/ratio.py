"""The information ratio, and the ceiling that it has in each round where rewards lie between 0 and 1."""

import math

import numpy as np

from bayesband.numerics.kernels import kernel


@kernel(allocates=False, inline=True, entry=True)
def information_ratio(regret: float, gain: float) -> float:
    """Γ_t = Δ_t² / I_t. With no regret it is 0, even where there is nothing to learn."""
    if gain > 0:
        return regret * regret / gain
    if regret > 0:
        return math.inf
    return regret + gain  # 0, or the NaN of a gain that is not known.


@kernel(allocates=False, entry=True)
def ratio_ceiling(prob_best: np.ndarray, mean: np.ndarray, covariance: np.ndarray, sign: float) -> float:
    """C_t ≥ Γ_t, for Thompson sampling and IDS: A2 in `docs/theory/theorems.md`. Over the arms that may be best,

        C_t = 2·Σ_a (1 - α(a))·E[μ_a | A* = a]        for rewards
        C_t = 2·Σ_a (1 - α(a))·E[μ_a | A* ≠ a]        for costs

    `mean` is signed, and ``covariance[a]`` is that of the signed μ_a with 1{A* = a}.
    """
    total = 0.0
    for arm in range(len(mean)):
        alpha = prob_best[arm]
        if alpha > 0 and sign > 0:
            total += (1 - alpha) * min(mean[arm] + covariance[arm] / alpha, 1.0)
        elif alpha > 0:
            total += covariance[arm] - (1 - alpha) * mean[arm]
    return 2 * max(total, 0.0)


@kernel(allocates=False, inline=True, entry=True)
def is_above_ceiling(regret: float, gain: float, ceiling: float, error: float) -> bool:
    """Whether Δ_t² - C_t·I_t is above four times its `error`, and above what a simulation's integrals can be off by."""
    return regret * regret - ceiling * gain > 4 * error + 1e-3 * ceiling * gain + 1e-14

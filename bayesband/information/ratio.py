"""The information ratio."""

import math

from bayesband.kernels import kernel


@kernel(allocates=False, inline=True, entry=True)
def information_ratio(regret: float, gain: float) -> float:
    """Γ_t = Δ_t² / I_t. With no regret it is 0, even where there is nothing to learn."""
    if gain > 0:
        return regret * regret / gain
    if regret > 0:
        return math.inf
    return regret + gain  # 0, or the NaN of a gain that is not known.

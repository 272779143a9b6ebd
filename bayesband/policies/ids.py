"""Information-directed sampling (Russo and Van Roy, 2014)."""

from dataclasses import dataclass

import numpy as np

from bayesband.information.belief import Belief
from bayesband.kernels import kernel


@kernel(allocates=False, entry=True)
def least_ratio(regret: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    """The π that minimises (π·regret)² / (π·gain). It mixes two actions at most."""
    first = 0
    for action in range(len(out)):
        out[action] = 0.0
        first = action if regret[action] < regret[first] else first
    second, share, least = first, 0.0, np.inf
    for low in range(len(out) if regret[first] > 0 else 0):
        if gain[low] > 0 and regret[low] ** 2 < least * gain[low]:
            first, second, share, least = low, low, 0.0, regret[low] ** 2 / gain[low]
        for high in range(len(out)):
            cost, benefit = regret[high] - regret[low], gain[high] - gain[low]
            if cost > 0 and benefit > 0:
                weight = regret[low] / cost - 2 * gain[low] / benefit  # Where the ratio's slope is 0.
                ratio = (regret[low] + weight * cost) ** 2 / (gain[low] + weight * benefit)
                if 0 < weight < 1 and ratio < least:
                    first, second, share, least = low, high, weight, ratio
    out[first] += 1 - share
    out[second] += share


def _mixture(regret: np.ndarray, gain: np.ndarray) -> np.ndarray:
    shares = np.empty(len(regret))
    least_ratio(np.ascontiguousarray(regret), np.ascontiguousarray(gain), shares)
    return shares


@dataclass(frozen=True)
class IDS:
    """Minimise Δ_t² / I_t. With exact gains its ratio is never above Thompson sampling's."""

    name = "ids"

    def allocation(self, belief: Belief) -> np.ndarray:
        return _mixture(belief.regret, belief.gain)


@dataclass(frozen=True)
class VarianceIDS:
    """IDS with Var_A*(E[μ_a | A*]) in place of the gain. It is cheaper, and blind to what else a pull shows."""

    name = "variance_ids"

    def allocation(self, belief: Belief) -> np.ndarray:
        return _mixture(belief.regret, belief.mean_variance)

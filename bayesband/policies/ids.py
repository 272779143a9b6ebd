"""Information-directed sampling (Russo and Van Roy, 2014): the allocation π that minimises (π·Δ)² / (π·g)."""

from dataclasses import dataclass

import numpy as np

from bayesband.information.belief import Belief
from bayesband.numerics.kernels import kernel
from bayesband.policies.base import Strategy

_ROUNDING = 1e-9  # Equal arms' integrals differ by less than this share.


@dataclass(frozen=True)
class IDS(Strategy):
    """Minimise Δ_t² / I_t. With exact gains its ratio is never above Thompson sampling's."""

    name = "ids"
    reads_the_round = False
    plays_the_highest = True

    def allocation(self, belief: Belief) -> np.ndarray:
        return _mixture(belief.regret, belief.gain)


@dataclass(frozen=True)
class VarianceIDS(Strategy):
    """IDS with Var_A*(E[μ_a | A*]) in place of the gain. It is cheaper, and blind to what else a pull shows."""

    name = "variance_ids"
    reads_the_round = False
    plays_the_highest = True

    def allocation(self, belief: Belief) -> np.ndarray:
        return _mixture(belief.regret, belief.mean_variance)


def _mixture(regret: np.ndarray, gain: np.ndarray) -> np.ndarray:
    shares = np.empty(len(regret))
    least_ratio(np.ascontiguousarray(regret), np.ascontiguousarray(gain), shares)
    return shares


@kernel(allocates=False, entry=True)
def least_ratio(regret: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    """The π that minimises (π·regret)² / (π·gain). It mixes two actions at most, with their ties."""
    first = 0
    for action in range(len(out)):
        out[action] = 0.0
        if regret[action] < regret[first]:
            first = action
    second = first
    share = 0.0  # Of the second.
    least = np.inf
    for low in range(len(out) if regret[first] > 0 else 0):
        if gain[low] > 0 and regret[low] ** 2 < least * gain[low]:
            first = second = low
            share = 0.0
            least = regret[low] ** 2 / gain[low]
        for high in range(len(out)):
            cost = regret[high] - regret[low]
            benefit = gain[high] - gain[low]
            if cost > 0 and benefit > 0:
                weight = regret[low] / cost - 2 * gain[low] / benefit  # Where the ratio's slope is 0.
                ratio = (regret[low] + weight * cost) ** 2 / (gain[low] + weight * benefit)
                if 0 < weight < 1 and ratio < least:
                    first, second = low, high
                    share = weight
                    least = ratio
    _share_out(1 - share, first, regret, gain, out)
    if share > 0:
        _share_out(share, second, regret, gain, out)


@kernel(allocates=False, inline=True)
def _is_tied(action: int, other: int, regret: np.ndarray, gain: np.ndarray) -> bool:
    """With no regret the ratio is 0, whatever the gain."""
    same_regret = abs(regret[other] - regret[action]) <= _ROUNDING * regret[action]
    same_gain = abs(gain[other] - gain[action]) <= _ROUNDING * gain[action]
    return other == action or (same_regret and (same_gain or regret[action] == 0))


@kernel(allocates=False)
def _share_out(share: float, action: int, regret: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    """Add `share` to an action and those that tie with it, in equal parts."""
    tied = 0
    for other in range(len(out)):
        tied += _is_tied(action, other, regret, gain)
    for other in range(len(out)):
        if _is_tied(action, other, regret, gain):
            out[other] += share / tied

"""Top-two Thompson sampling (Russo, 2016)."""

from dataclasses import dataclass

import numpy as np

from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief, behind
from bayesband.limits import is_number
from bayesband.numerics.kernels import kernel
from bayesband.policies.base import Strategy, share_the_highest


@dataclass(frozen=True)
class TopTwo(Strategy):
    """Play a Thompson draw's winner with probability `beta`, and otherwise the next different winner.

    It identifies the best arm sooner than Thompson sampling, at the price of regret that grows linearly.
    Where no other arm has a chance that can be told from 0, the challenger is the one fewest standard
    deviations behind. Otherwise, with α the chances of being best,

        π(a) = β·α(a) + (1 - β)·α(a)·Σ_{b ≠ a} α(b) / (1 - α(b))

    Examples
    --------
    >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), bb.TopTwo(beta=0.5))
    >>> agent.update(["A", "B", "C"], [90, 50, 10], trials=100)
    >>> agent.allocation().values.round(2)
    array([0.5, 0.5, 0. ])
    """

    name = "top_two"
    reads_the_round = False
    beta: float = 0.5

    def __post_init__(self) -> None:
        if not (is_number(self.beta) and 0 < self.beta <= 1):
            raise BayesbandError(f"beta={self.beta!r} must be above 0 and at most 1")
        object.__setattr__(self, "beta", float(self.beta))

    def allocation(self, belief: Belief) -> np.ndarray:
        alpha = belief.prob_best
        shares = np.empty(len(alpha))
        leader = sure_leader(alpha)
        if leader < 0:
            by_chances(self.beta, alpha, shares)
        else:
            by_distances(self.beta, leader, belief.mean, behind(belief)[0].lead_variance(leader), shares)
        return shares


@kernel(allocates=False, entry=True)
def sure_leader(alpha: np.ndarray) -> int:
    """The only arm that may be the best, or -1."""
    leader = -1
    for arm in range(len(alpha)):
        if alpha[arm] > 0:
            if leader >= 0:
                return -1
            leader = arm
    return leader


@kernel(allocates=False, entry=True)
def by_chances(beta: float, alpha: np.ndarray, shares: np.ndarray) -> None:
    """The equation of `TopTwo`. The leader's 1 - α is summed, since subtracting would lose it."""
    leader = 0
    for arm in range(len(alpha)):
        leader = arm if alpha[arm] > alpha[leader] else leader
    others = 0.0
    their_odds = 0.0
    for arm in range(len(alpha)):
        if arm != leader:
            others += alpha[arm]
            their_odds += alpha[arm] / (1 - alpha[arm])
    for arm in range(len(alpha)):
        odds = their_odds
        if arm != leader:
            odds += alpha[leader] / others - alpha[arm] / (1 - alpha[arm])
        shares[arm] = alpha[arm] * (beta + (1 - beta) * odds)


@kernel(allocates=False, entry=True)
def by_distances(
    beta: float, leader: int, mean: np.ndarray, variance: np.ndarray, shares: np.ndarray
) -> None:
    """`variance` is that of the lead over each arm, and is overwritten."""
    for arm in range(len(mean)):
        variance[arm] = (mean[arm] - mean[leader]) / max(variance[arm], 1e-200) ** 0.5
    variance[leader] = -np.inf
    share_the_highest(variance, shares)
    for arm in range(len(mean)):
        shares[arm] = (1 - beta) * shares[arm] + beta * (arm == leader)

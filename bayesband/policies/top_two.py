"""Top-two Thompson sampling (Russo, 2016)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.model import Model
from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief, behind
from bayesband.limits import is_number
from bayesband.numerics.kernels import kernel, methods
from bayesband.policies.base import Strategy, Turn, choose_by_shares, share_the_highest
from bayesband.simulation.compiled import tracking


@kernel(allocates=False, entry=True)
def _sure_leader(alpha: np.ndarray) -> int:
    """The only arm that may be the best, or -1."""
    leader = -1
    for arm in range(len(alpha)):
        if alpha[arm] > 0:
            if leader >= 0:
                return -1
            leader = arm
    return leader


@kernel(allocates=False, entry=True)
def _by_chances(beta: float, alpha: np.ndarray, shares: np.ndarray) -> None:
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
def _by_distances(
    beta: float, leader: int, mean: np.ndarray, variance: np.ndarray, shares: np.ndarray
) -> None:
    """`variance` is that of the lead over each arm, and is overwritten."""
    for arm in range(len(mean)):
        variance[arm] = (mean[arm] - mean[leader]) / max(variance[arm], 1e-200) ** 0.5
    variance[leader] = -np.inf
    share_the_highest(variance, shares)
    for arm in range(len(mean)):
        shares[arm] = (1 - beta) * shares[arm] + beta * (arm == leader)


@kernel(allocates=False)
def _allocate(policy: Any, tracker: Any, turn: Turn) -> None:
    leader = _sure_leader(tracker.figures.prob_best)
    if leader < 0:
        _by_chances(policy.beta, tracker.figures.prob_best, turn.shares)
    else:
        tracking.lead_variance(tracker)(tracker, leader, turn.means)
        _by_distances(policy.beta, leader, tracker.figures.mean, turn.means, turn.shares)


@methods(choose=choose_by_shares, allocate=_allocate)
class TopTwoKernels(NamedTuple):
    beta: float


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
    kernels_need_shares = True
    beta: float = 0.5

    def __post_init__(self) -> None:
        if not (is_number(self.beta) and 0 < self.beta <= 1):
            raise BayesbandError(f"beta={self.beta!r} must be above 0 and at most 1")
        object.__setattr__(self, "beta", float(self.beta))

    def kernels_for(self, model: Model) -> TopTwoKernels:
        return TopTwoKernels(self.beta)

    def allocation(self, belief: Belief) -> np.ndarray:
        alpha = belief.prob_best
        shares = np.empty(len(alpha))
        leader = _sure_leader(alpha)
        if leader < 0:
            _by_chances(self.beta, alpha, shares)
        else:
            _by_distances(self.beta, leader, belief.mean, behind(belief)[0].lead_variance(leader), shares)
        return shares

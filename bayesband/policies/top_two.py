"""Top-two Thompson sampling (Russo, 2016)."""

from dataclasses import dataclass

import numpy as np

from bayesband.errors import BayesbandError
from bayesband.information.belief import Belief
from bayesband.policies.base import Strategy, on_the_highest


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
    beta: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.beta, int | float | np.floating) and 0 < self.beta <= 1):
            raise BayesbandError(f"beta={self.beta!r} must be above 0 and at most 1")
        object.__setattr__(self, "beta", float(self.beta))

    def allocation(self, belief: Belief) -> np.ndarray:
        alpha = belief.prob_best
        leader = belief.prob_best.argmax()
        others = np.where(np.arange(len(alpha)) == leader, 0.0, alpha)
        if len(alpha) == 1:
            return alpha
        if not others.any():
            draws = belief.draws(200)
            spread = np.maximum((draws - draws[:, [leader]]).std(axis=0), 1e-100)
            challenger = on_the_highest(
                np.where(alpha > 0, -np.inf, (belief.mean - belief.mean[leader]) / spread)
            )
            return self.beta * alpha + (1 - self.beta) * challenger
        # The odds α / (1 - α); the leader's denominator is summed, since subtracting would lose it.
        odds = others / (1 - others)
        challengers = alpha * (odds.sum() - odds) + others * (alpha[leader] / others.sum())
        return self.beta * alpha + (1 - self.beta) * challengers

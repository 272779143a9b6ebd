"""Success or failure, where every arm's outcome is seen whichever is chosen.

Use it to choose among forecasters or rules that can all be scored afterwards. The regret then does not
grow with the number of arms, except through H(A*).
"""

from typing import Literal

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str], alpha: float = 1, beta: float = 1, goal: Literal["max", "min"] = "max"
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        p = pm.Beta("p", aligned(alpha, arms), aligned(beta, arms), dims="arm")
        pm.Bernoulli("y", p, dims="arm")
    return bb.Bandit(model, goal=goal, feedback="full")

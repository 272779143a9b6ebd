"""One arm pays, and the first arm, which is never the best, reveals which.

Use it to see what information-directed sampling is for. With K arms after the first, Thompson sampling
tries them in turn, for a regret of (K - 1)/2; IDS pays once to be told.
"""

import numpy as np
import pymc as pm

import bayesband as bb


def bandit(arms: list[str]) -> bb.Bandit:
    if len(arms) < 2:
        raise bb.ModelError("this model needs the revealing arm and at least one other")
    positions = np.arange(len(arms))
    with pm.Model(coords={"arm": arms}) as model:
        theta = pm.DiscreteUniform("theta", 1, len(arms) - 1)
        payoff = pm.math.switch(positions == 0, 1 / (2 * theta), pm.math.eq(positions, theta))
        pm.DiracDelta("y", payoff, dims="arm")
    return bb.Bandit(model)

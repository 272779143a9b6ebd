"""Arms in a ring, where playing one also shows its `neighbours` on either side.

Use it as a pattern for side observations, as when an offer to one user shows how their friends respond. With 0 it is a
plain bandit, and from half the arms up it has full feedback.
"""

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(arms: list[str], neighbours: int = 1, alpha: float = 1, beta: float = 1) -> bb.Bandit:
    apart = np.abs(np.subtract.outer(range(len(arms)), range(len(arms))))
    with pm.Model(coords={"arm": arms}) as model:
        p = pm.Beta("p", aligned(alpha, arms), aligned(beta, arms), dims="arm")
        pm.Bernoulli("y", p, dims="arm")
    return bb.Bandit(model, feedback=np.minimum(apart, len(arms) - apart) <= neighbours)

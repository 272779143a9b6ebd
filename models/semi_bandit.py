"""A set of items chosen together, with each one's success seen and their sum earned.

Use it to fill `size` slots on a page, when each item's clicks are recorded and do not depend on the
other items shown.
"""

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(arms: list[str], size: int = 2, alpha: float = 1, beta: float = 1) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        p = pm.Beta("p", aligned(alpha, arms), aligned(beta, arms), dims="arm")
        pm.Bernoulli("y", p, dims="arm")
    return bb.Bandit(model, feedback="semi", actions=size)

"""A list of items that is read from the top until one is clicked.

Use it for search results or recommendations of `size` places. The items below a click were not seen, so they count as
neither a success nor a failure.
"""

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(arms: list[str], size: int = 2, alpha: float = 1, beta: float = 10) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        p = pm.Beta("p", aligned(alpha, arms), aligned(beta, arms), dims="arm")
        pm.Bernoulli("y", p, dims="arm")
    return bb.Bandit(model, feedback="cascade", actions=size)

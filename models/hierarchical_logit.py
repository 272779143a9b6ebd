"""Success or failure, with the arms' log-odds drawn from one learned distribution.

Use it for many similar arms, such as headlines for one story: an arm with little data borrows from
the rest. `mu` and `sigma` are the prior on the typical log-odds, and `spread` on how far arms differ.
"""

from typing import Literal

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    mu: float = -1,
    sigma: float = 1.5,
    spread: float = 1,
    goal: Literal["max", "min"] = "max",
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        centre = pm.Normal("centre", aligned(mu, arms), aligned(sigma, arms))
        scale = pm.HalfNormal("scale", aligned(spread, arms))
        # Offsets in units of the scale avoid a funnel when the arms are nearly equal.
        logit = centre + scale * pm.Normal("offset", dims="arm")
        pm.Deterministic("p", pm.math.sigmoid(logit), dims="arm")
        pm.Bernoulli("y", logit_p=logit, dims="arm")
    return bb.Bandit(model, goal=goal)

"""Success or failure, with a Student-t prior on each arm's log-odds.

Use it when most arms are ordinary and a few are far better or worse. A smaller `nu` makes those
likelier, so the data overrule the prior sooner.
"""

from typing import Literal

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str], nu: float = 3, mu: float = 0, sigma: float = 1, goal: Literal["max", "min"] = "max"
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        logit = pm.StudentT(
            "logit", nu=aligned(nu, arms), mu=aligned(mu, arms), sigma=aligned(sigma, arms), dims="arm"
        )
        pm.Bernoulli("y", logit_p=logit, dims="arm")
    return bb.Bandit(model, goal=goal)

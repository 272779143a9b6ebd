"""Success or failure, with a Student-t prior on each arm's log-odds.

Use it when most arms are ordinary and a few are far better or worse. A smaller `nu` makes those
likelier, so the data overrule the prior sooner.
"""

from typing import Literal

import pymc as pm

import bayesband as bb


def bandit(
    arms: list[str], nu: float = 3, mu: float = 0, sigma: float = 1, goal: Literal["max", "min"] = "max"
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        logit = pm.StudentT("logit", nu=nu, mu=mu, sigma=sigma, dims="arm")
        pm.Bernoulli("y", logit_p=logit, dims="arm")
    return bb.Bandit(model, goal=goal)

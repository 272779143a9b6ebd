"""Revenue per visitor: nothing, or a log-normal amount.

Use it when an arm can change both how many buy and how much they spend. Log a 0 for each visitor who
does not buy. `alpha` and `beta` are the prior on buying, and `spend` is a typical purchase.
"""

import numpy as np
import pymc as pm

import bayesband as bb


def bandit(arms: list[str], alpha: float = 1, beta: float = 9, spend: float = 20) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        conversion = pm.Beta("conversion", alpha, beta, dims="arm")
        log_spend = pm.Normal("log_spend", np.log(spend), 0.5, dims="arm")
        # A bounded spread keeps the expected revenue finite.
        spread = pm.Uniform("spread", 0.05, 2)
        pm.HurdleLogNormal("revenue", conversion, log_spend, spread, dims="arm", default_transform=None)
    return bb.Bandit(model)

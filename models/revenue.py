"""Revenue per visitor: nothing, or an amount.

Use it when an arm can change both how many buy and how much they spend. Log a 0 for each visitor who
does not buy. `alpha` and `beta` are the prior on buying, and `spend` is a typical purchase.

Amounts are log-normal, so an arm earns conversion · exp(log_spend + spread² / 2) a visitor. Each arm has
its own spread, since a few large orders can outweigh a lower typical one. `spread="shared"` gives all arms
one. An agent that release 0.2.0 stored needs that.

With `shape` the amounts are Gamma instead, so that a log needs only the visitors, conversions and total
revenue. It is (mean / standard deviation)² of past purchases, and is taken as known.
"""

from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    alpha: float = 1,
    beta: float = 9,
    spend: float = 20,
    shape: float | None = None,
    spread: Literal["arm", "shared"] = "arm",
) -> bb.Bandit:
    if spread not in ("arm", "shared"):
        raise bb.ModelError(f'spread={spread!r} must be "arm" or "shared"')
    alpha, beta, spend, shape = (aligned(each, arms) for each in (alpha, beta, spend, shape))
    with pm.Model(coords={"arm": arms}) as model:
        conversion = pm.Beta("conversion", alpha, beta, dims="arm")
        log_spend = pm.Normal("log_spend", np.log(spend), 0.5, dims="arm")
        if shape is None:
            # A bounded spread keeps the expected revenue finite.
            sigma = pm.Uniform("spread", 0.05, 2, dims="arm" if spread == "arm" else None)
            pm.HurdleLogNormal("revenue", conversion, log_spend, sigma, dims="arm", default_transform=None)
        else:
            rate = shape * pm.math.exp(-log_spend)
            pm.HurdleGamma("revenue", conversion, shape, rate, dims="arm", default_transform=None)
    return bb.Bandit(model)

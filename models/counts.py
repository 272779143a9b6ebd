"""A Poisson count at each pull, with an independent Gamma prior on each arm's rate.

Use it for pages per visit or faults per batch. The prior counts as `alpha` events in `beta` earlier
pulls. Counts are not sub-Gaussian, so their regret is bounded through their moments.
"""

from typing import Literal

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str], alpha: float = 2, beta: float = 1, goal: Literal["max", "min"] = "max"
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        rate = pm.Gamma("rate", aligned(alpha, arms), aligned(beta, arms), dims="arm")
        pm.Poisson("y", rate, dims="arm")
    return bb.Bandit(model, goal=goal)

"""Success or failure, with an independent Beta prior on each arm's rate.

Use it for clicks or conversions when one arm says nothing about another. The prior counts as
`alpha` earlier successes and `beta` earlier failures.
"""

from typing import Literal

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    alpha: float = 1,
    beta: float = 1,
    goal: Literal["max", "min"] = "max",
    feedback: Literal["bandit", "full", "semi"] = "bandit",
    actions: int | None = None,
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        p = pm.Beta("p", aligned(alpha, arms), aligned(beta, arms), dims="arm")
        pm.Bernoulli("y", p, dims="arm")
    return bb.Bandit(model, goal=goal, feedback=feedback, actions=actions)

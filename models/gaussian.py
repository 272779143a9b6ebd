"""A measurement with known noise, and an independent Normal prior on each arm's mean.

Use it for scores or timings whose standard deviation, `noise`, you know from earlier data. `mu` and
`sigma` describe the means that you find plausible, in the measurement's units.
"""

from typing import Literal

import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    mu: float = 0,
    sigma: float = 1,
    noise: float = 1,
    goal: Literal["max", "min"] = "max",
    feedback: Literal["bandit", "full", "semi"] = "bandit",
    actions: int | None = None,
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms}) as model:
        mean = pm.Normal("mu", aligned(mu, arms), aligned(sigma, arms), dims="arm")
        pm.Normal("y", mean, aligned(noise, arms), dims="arm")
    return bb.Bandit(model, goal=goal, feedback=feedback, actions=actions)

"""A measurement with known noise, and an independent Normal prior on each arm's mean.

Use it for scores or timings whose standard deviation, `noise`, you know from earlier data. `mu` and
`sigma` describe the means that you find plausible, in the measurement's units.
"""

from typing import Literal

import pymc as pm

import bayesband as bb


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
        mean = pm.Normal("mu", mu, sigma, dims="arm")
        pm.Normal("y", mean, noise, dims="arm")
    return bb.Bandit(model, goal=goal, feedback=feedback, actions=actions)

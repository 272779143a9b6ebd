"""A measurement whose mean varies smoothly from each arm to the next.

Use it to tune a setting over a grid when you know no formula for the curve. The settings are the arms'
labels where those are numbers, and are otherwise evenly spaced in the arms' order.
"""

from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    length: float = 0.2,
    mu: float = 0,
    sigma: float = 1,
    noise: float = 1,
    goal: Literal["max", "min"] = "max",
) -> bb.Bandit:
    """`length` is the distance over which the curve changes, as a share of the range of settings."""
    settings = _positions(arms)
    settings = (settings - settings.min()) / (np.ptp(settings) or 1)
    # A fixed kernel keeps the updates exact. A prior on the length works too, by SMC.
    covariance = sigma**2 * np.exp(-0.5 * ((settings[:, None] - settings) / length) ** 2)
    covariance += 1e-6 * sigma**2 * np.eye(len(arms))
    with pm.Model(coords={"arm": arms}) as model:
        f = pm.MvNormal("f", np.full(len(arms), float(mu)), covariance, dims="arm")
        pm.Normal("y", f, aligned(noise, arms), dims="arm")
    return bb.Bandit(model, goal=goal)


def _positions(arms: list[str]) -> np.ndarray:
    """The labels as numbers; or, if they are not numbers, their order."""
    try:
        return np.array(arms, float)
    except ValueError:
        return np.arange(len(arms), dtype=float)

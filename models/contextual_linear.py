"""A measurement that is linear in the visitor's features, with weights for each arm.

Use it when the best arm depends on numbers that you know before choosing. The context is `x`; a log
holds it in the columns `x[0]`, `x[1]` and so on.
"""

from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    features: int = 3,
    sigma: float = 1,
    noise: float = 1,
    goal: Literal["max", "min"] = "max",
) -> bb.Bandit:
    if np.ndim(sigma):
        raise bb.ModelError(
            "sigma is one number for all the intercepts and weights; copy this model to vary it"
        )
    with pm.Model(coords={"arm": arms, "feature": range(features)}) as model:
        x = pm.Data("x", np.zeros(features), dims="feature")
        intercept = pm.Normal("intercept", 0, sigma, dims="arm")
        weights = pm.Normal("weights", 0, sigma, dims=("arm", "feature"))
        pm.Normal("y", intercept + weights @ x, aligned(noise, arms), dims="arm")
    return bb.Bandit(model, context="x", goal=goal)


def contexts(features: int = 3) -> np.ndarray:
    """Made-up visitors for simulations. Put a sample of your own here."""
    return np.random.default_rng(0).normal(size=(200, features)) / np.sqrt(features)

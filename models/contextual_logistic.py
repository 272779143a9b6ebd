"""Success or failure, with log-odds that are linear in the visitor's features.

Use it to personalise for clicks or conversions. The context is `x`; a log holds it in the columns
`x[0]`, `x[1]` and so on. For long logs, Laplace inference is the fast choice.
"""

from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str], features: int = 3, mu: float = 0, sigma: float = 1, goal: Literal["max", "min"] = "max"
) -> bb.Bandit:
    if np.ndim(sigma):
        raise bb.ModelError(
            "sigma is one number for all the intercepts and weights; copy this model to vary it"
        )
    with pm.Model(coords={"arm": arms, "feature": range(features)}) as model:
        x = pm.Data("x", np.zeros(features), dims="feature")
        intercept = pm.Normal("intercept", aligned(mu, arms), sigma, dims="arm")
        weights = pm.Normal("weights", 0, sigma, dims=("arm", "feature"))
        pm.Bernoulli("y", logit_p=intercept + weights @ x, dims="arm")
    return bb.Bandit(model, context="x", goal=goal)


def contexts(features: int = 3) -> np.ndarray:
    """Made-up visitors for simulations. Put a sample of your own here."""
    return np.random.default_rng(0).normal(size=(20, features)) / np.sqrt(features)

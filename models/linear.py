"""Means that are linear in the arms' features, with Normal weights and known noise.

Use it when many arms differ in a few known ways, so that each pull teaches about all of them.
`features` is a matrix with a row for each arm, or the number of features to draw at random from `seed`.
"""

from typing import Literal

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    features: int | ArrayLike = 5,
    sigma: float = 10**0.5,
    noise: float = 1,
    seed: int = 0,
    goal: Literal["max", "min"] = "max",
) -> bb.Bandit:
    if isinstance(features, int):
        features = np.random.default_rng(seed).uniform(-1, 1, (len(arms), features)) / np.sqrt(features)
    design = np.asarray(aligned(features, arms, None), float)
    if design.ndim != 2 or len(design) != len(arms):
        raise bb.ModelError(
            f"features needs a row for each of the {len(arms)} arms, not the shape {design.shape}"
        )
    with pm.Model(coords={"arm": arms, "feature": range(design.shape[1])}) as model:
        theta = pm.Normal("theta", 0, aligned(sigma, getattr(features, "columns", None)), dims="feature")
        pm.Normal("y", design @ theta, aligned(noise, arms), dims="arm")
    return bb.Bandit(model, goal=goal)

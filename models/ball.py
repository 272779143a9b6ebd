"""A continuum of actions: any vector of at most unit length, with a mean that is linear in it.

Use it as a pattern for a mix or a setting that can take any value, so `arms` is not used. With `listed`, each arm is
instead a point on the ball's surface, drawn at random from `seed`.
"""

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(
    arms: list[str],
    features: int = 5,
    sigma: float = 1,
    noise: float = 1,
    listed: bool = False,
    seed: int = 0,
) -> bb.Bandit:
    with pm.Model(coords={"feature": range(features)} | ({"arm": arms} if listed else {})) as model:
        theta = pm.Normal("theta", 0, sigma, dims="feature")
        if listed:
            points = np.random.default_rng(seed).normal(size=(len(arms), features))
            points /= np.linalg.norm(points, axis=1, keepdims=True)
            pm.Normal("y", points @ theta, aligned(noise, arms), dims="arm")
        else:
            pm.Normal("y", pm.Data("a", np.zeros(features)) @ theta, noise)
    return bb.Bandit(model, actions=None if listed else bb.Ball("a"))

"""A measurement whose noise is learned for each arm, in any units.

Use it for scores, timings or amounts whose standard deviation you do not know. A log may hold single
values, or each arm's count, total and sum of squares.

The prior is Normal-inverse-gamma (Gelman and others, 2013, section 3.3). `noise` is a guess at the standard
deviation, and `mu` and `sigma` describe the means that you find plausible. The defaults leave the scale to
the data, for any noise above 1e-10 and any values below 1e11. An arm with few pulls then borrows its
noise from the others, by empirical Bayes. Set all three to simulate realistic arms.
"""

from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned

# The default prior is too wide to draw realistic arms from.
SIMULATION_DEFAULTS = {"sigma": 1, "noise": 1}


def bandit(
    arms: list[str],
    mu: float = 0,
    sigma: float = 1e12,
    noise: float = 1e-12,
    goal: Literal["max", "min"] = "max",
) -> bb.Bandit:
    mu, sigma, noise = (aligned(each, arms) for each in (mu, sigma, noise))
    if not np.all(np.minimum(sigma, noise) > 0):
        raise bb.ModelError("sigma= and noise= are standard deviations, so they must be above 0")
    with pm.Model(coords={"arm": arms}) as model:
        # The prior is flat on the precision, for any noise well above the guess.
        deviation = 1 / pm.math.sqrt(pm.Exponential("precision", np.square(noise), dims="arm"))
        mean = pm.Normal("mu", mu, np.divide(sigma, noise) * deviation, dims="arm")
        pm.Normal("y", mean, deviation, dims="arm")
    return bb.Bandit(model, goal=goal)

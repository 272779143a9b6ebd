"""Success or failure along a curve over the dose, with a single peak.

Use it when the arms are levels of one thing, of which there can be too little or too much. The doses
are the arms' labels where those are numbers, and are otherwise evenly spaced in the arms' order.
"""

from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned


def bandit(arms: list[str], width: float = 0.3, goal: Literal["max", "min"] = "max") -> bb.Bandit:
    """`width` is the peak's likely half-width, as a share of the range of doses."""
    doses = _positions(arms)
    doses = (doses - doses.min()) / (np.ptp(doses) or 1)
    with pm.Model(coords={"arm": arms}) as model:
        baseline = pm.Normal("baseline", -1, 1)
        effect = pm.HalfNormal("effect", 2)
        peak = pm.Beta("peak", 1.5, 1.5)
        reach = pm.LogNormal("reach", np.log(aligned(width, arms)), 0.4)
        pm.Bernoulli("y", logit_p=baseline + effect / (1 + ((doses - peak) / reach) ** 2), dims="arm")
    return bb.Bandit(model, goal=goal)


def _positions(arms: list[str]) -> np.ndarray:
    """The labels as numbers; or, if they are not numbers, their order."""
    try:
        return np.array(arms, float)
    except ValueError:
        return np.arange(len(arms), dtype=float)

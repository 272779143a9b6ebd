"""Success or failure, with a Beta prior on each arm's rate in each segment of visitors.

Use it when a few known groups, such as devices or countries, may prefer different arms. The context
is `segment`, and its values are the labels in `segments`.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned

SEGMENTS = ("desktop", "mobile", "tablet")


def bandit(
    arms: list[str],
    segments: Sequence[str] = SEGMENTS,
    alpha: float = 1,
    beta: float = 1,
    goal: Literal["max", "min"] = "max",
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms, "group": segments}) as model:
        segment = pm.Data("segment", np.int32(0))
        p = pm.Beta("p", aligned(alpha, segments, arms), aligned(beta, segments, arms), dims=("group", "arm"))
        pm.Bernoulli("y", p[segment], dims="arm")
    return bb.Bandit(model, context={"segment": "group"}, goal=goal)


def contexts(segments: Sequence[str] = SEGMENTS) -> dict[str, list[str]]:
    """Equally common segments. Repeat a label to make it more common."""
    return {"segment": list(segments)}

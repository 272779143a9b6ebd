"""Success or failure, where each period has its own baseline that all the arms share.

Use it when rates differ between weekdays or dates and the arms' shares of the traffic do too, as they do under any
bandit: pooling would credit an arm with the good days that it happened to lead on. The context is `period`, which
`time=` gives if `periods` are weekdays or dates. Judge the arms with `average=True`.

`mu` and `sigma` are the prior on a baseline's log-odds, and `spread` on how far the arms' log-odds differ from it.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pymc as pm

import bayesband as bb
from bayesband.core.labels import aligned

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def bandit(
    arms: list[str],
    periods: Sequence = WEEKDAYS,
    mu: float = -2,
    sigma: float = 2,
    spread: float = 0.5,
    goal: Literal["max", "min"] = "max",
) -> bb.Bandit:
    with pm.Model(coords={"arm": arms, "periods": periods}) as model:
        period = pm.Data("period", np.int32(0))
        baseline = pm.Normal("baseline", aligned(mu, periods), aligned(sigma, periods), dims="periods")
        effect = pm.Normal("effect", 0, aligned(spread, arms), dims="arm")
        # Effects that sum to zero leave the level to the baselines.
        pm.Bernoulli("y", logit_p=baseline[period] + effect - effect.mean(), dims="arm")
    return bb.Bandit(model, context={"period": "periods"}, goal=goal)


def contexts(periods: Sequence = WEEKDAYS) -> dict[str, list]:
    """Equally busy periods."""
    return {"period": list(periods)}

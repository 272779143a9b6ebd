"""What no policy can beat. The formula is in `bounds.constants.least_regret`."""

import functools

import numpy as np

from bayesband.actions.arms import Arms
from bayesband.bounds.constants.least_regret import conjugate_learning, least_regret
from bayesband.bounds.theorem import ArmPriors, Facts
from bayesband.bounds.width import law_of
from bayesband.numerics.estimate import UNKNOWN, Estimate

_CELLS = 600_000  # Draws times arms.


def lower_bound(facts: Facts) -> Estimate:
    """It is a mean over the prior, so other truths may well give less."""
    if facts.truth != "prior":
        return UNKNOWN
    if facts.arms and facts.arms.law and not facts.is_cascade:
        return _from_the_law(facts.arms, facts.horizon, facts.effort)
    return facts.least_regret_rate.times(facts.horizon)


@functools.lru_cache(maxsize=256)
def _from_the_law(arms: ArmPriors, horizon: int, effort: float) -> Estimate:
    count = len(arms.pulls)
    draws = max(int(_CELLS * effort / count), 256)
    return least_regret(
        conjugate_learning(law_of(arms)), Arms(count), horizon, draws, np.random.default_rng(0)
    )

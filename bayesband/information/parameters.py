"""The gain about θ, I(θ; (A, Y)) = Σ_a π(a)·I(θ; Y_a).

It is at least the gain about A*, which is a function of θ. It needs no grouping of draws by their best action, so it
can be measured where A* has too many values for that. Its cost does not grow with the actions: past a few, it is the
mean over a sample of them.
"""

import math
from collections.abc import Callable

import numpy as np

from bayesband.core.actions import Listed
from bayesband.core.posterior import ConjugateArms
from bayesband.numerics.estimate import Estimate
from bayesband.numerics.weights import systematic
from bayesband.posteriors.conjugate import families

_MOST_BY_FORMULA = 300
_MOST_FROM_DRAWS = 16


def parameter_gain(
    candidates: Listed,
    shares: np.ndarray,
    arms: ConjugateArms | None,
    from_draws: Callable[[int], Estimate],
    is_sample: bool = False,
) -> Estimate:
    """`from_draws` gives a candidate's gain, for where the family of the `arms` has no formula.

    `is_sample`: the candidates are themselves a sample of the actions.
    """
    family = arms and families.of_state(type(arms.state))
    if arms and family and candidates.is_one_pull:
        each = family.information_of_each(arms.state.table, arms.design[candidates.open])
        if each is not None:
            return Estimate(float(shares @ each))

    def by_formula(position: int) -> float | None:
        if not (arms and family) or candidates.is_ordered:
            return None
        return family.information(
            arms.state.table, candidates.design_of(candidates.every[position], arms.design)
        )

    def gain(position: int) -> Estimate:
        exact = by_formula(position)
        return from_draws(position) if exact is None else Estimate(exact)

    most = _MOST_FROM_DRAWS if by_formula(int(shares.argmax())) is None else _MOST_BY_FORMULA
    if len(candidates.sightings.arms) == 1:
        return gain(0)
    positions = np.flatnonzero(shares)
    weights = shares[positions]
    if len(positions) > most:
        is_sample = True
        positions, counts = np.unique(systematic(shares, most, np.random.default_rng(0)), return_counts=True)
        weights = counts / most
    values, errors = np.array([gain(position) for position in positions.tolist()]).T
    value = float(weights @ values)
    of_the_sample = (weights @ weights) * (weights @ (values - value) ** 2) * is_sample
    return Estimate(value, math.sqrt((weights @ errors) ** 2 + of_the_sample))

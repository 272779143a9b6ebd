"""Whether a conjugate model stays so as its parameters drift: only Gaussian steps on Gaussian blocks do."""

import dataclasses
from collections.abc import Callable

from bayesband.core.drift import Drift
from bayesband.core.labels import listed
from bayesband.model.conjugacy import linear, log_normal, normal
from bayesband.model.conjugacy.blocks import Conjugacy

_GAUSSIAN = normal.NAME, linear.NAME, log_normal.NAME, log_normal.LINEAR_NAME


def under_drift(found: Conjugacy, drift: Drift, as_one: Callable[[], Conjugacy]) -> Conjugacy:
    """`found` has the blocks with no drift, and `as_one` gives a single linear block of all the parameters."""
    if not found.blocks:
        return found
    if drift.gaussian is None:
        return Conjugacy(
            found.parameters, [], "a step of the drift is not Normal with an affine mean and a known noise"
        )
    gaussian = [name for block in found.blocks if block.family in _GAUSSIAN for name in block.names]
    others = [name for name in found.parameters.symbols if name not in (*drift.fixed, *gaussian)]
    if others or not drift.gaussian.is_entrywise:
        found = as_one()
    if not found.blocks:
        tied = f"{listed(others)} drifts" if others else "the drift ties the parameters together"
        return dataclasses.replace(found, reason=f"{tied}, and the whole model is not linear-Gaussian")
    return dataclasses.replace(
        found, reason=f"{found.reason}, with a Gaussian drift that the Kalman filter follows"
    )

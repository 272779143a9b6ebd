"""Independent Normal approximations that climb to the nearest mode, several at a time.

They maximise the evidence lower bound, E[log density] + Σ log width, and not the density itself. The density
is highest deep in the neck of a funnel, where there is no mass; the bound counts the volume too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesband.posteriors.smc.centring import Centring
from bayesband.posteriors.smc.target import Target

_PAIRS = 6  # Of mirrored draws, from which the bound is estimated.
_MOST_STEPS = 150
_GROWTH = 1.3
_SHRINKAGE = 0.5
_TOLERANCE = 0.05  # Of the bound, in nats.
_LEAST_WIDTH = 1e-11  # Relative to the centre; a narrower fit has met the rounding of floating point.


class MeanField(NamedTuple):
    """Both have the axes (fit, entry of z)."""

    centre: np.ndarray
    width: np.ndarray

    @classmethod
    def at(cls, centres: np.ndarray, width: np.ndarray) -> "MeanField":
        return cls(centres, np.broadcast_to(width, centres.shape))

    @classmethod
    def joined(cls, *parts: "MeanField") -> "MeanField":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@np.errstate(all="ignore")
def climb(
    target: Target,
    start: MeanField,
    rng: np.random.Generator,
    centring: Centring | None = None,
    held: Sequence[int] | np.ndarray = (),
) -> MeanField:
    """The fits after resilient propagation (Riedmiller and Braun, 1993), less any that collapsed to a point.

    Each number has a step of its own, which grows while its gradient keeps its sign. So the entries' scales do
    not matter, and an entry far from its optimum holds up no other.

    The fits are in the coordinates of `centring`, if there is one. Discrete and `held` entries stay as they are.
    """
    count, size = start.centre.shape
    free = np.isin(np.arange(size), np.setdiff1d(target.smooth(), held))
    noise = rng.standard_normal((_PAIRS, 1, size))
    noise = free * np.concatenate([noise, -noise]) / np.sqrt((noise**2).mean(axis=0))
    log_density = target.log_density(len(noise) * count, gradient=True)
    if centring:
        log_density = centring.log_density(log_density, gradient=True)

    position = np.stack([start.centre, np.log(start.width)])
    step = np.stack([start.width, np.full((count, size), 0.3)])
    direction = np.zeros_like(position)
    for _ in range(_MOST_STEPS):
        offsets = np.exp(position[1]) * noise
        values, slopes = log_density((position[0] + offsets).reshape(-1, size))
        slopes = slopes.reshape(offsets.shape)
        gradient = free * np.stack([slopes.mean(axis=0), (slopes * offsets).mean(axis=0) + 1])
        # A fit that reaches outside the support steps back, and narrows.
        outside = np.isinf(values).reshape(len(noise), count).any(axis=0)
        gradient[0, outside] = -direction[0, outside]
        gradient[1, outside] = -1.0
        if np.abs(gradient * step).max() < _TOLERANCE:
            break
        turn = np.sign(gradient) * direction
        step *= np.select([turn > 0, turn < 0], [_GROWTH, _SHRINKAGE], 1.0)
        step[1] = np.minimum(step[1], 1.0)
        direction = np.sign(gradient) * (turn >= 0)
        position += direction * step

    centre = position[0]
    width = np.exp(position[1])
    is_wide = width > _LEAST_WIDTH * np.maximum(np.abs(centre), start.width)
    kept = (is_wide | ~free).all(axis=1) & np.isfinite(width).all(axis=1) & ~outside
    return MeanField(centre[kept], width[kept])

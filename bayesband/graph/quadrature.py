"""Nodes and weights for integrals against a scalar outcome's distribution.

A piece of the support is mapped onto the real line as u, and u = centre + scale·sinh(t) is integrated by
the trapezoid rule in t. That copes with singular ends and with heavy tails.
"""

from collections.abc import Callable, Iterator

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.graph.graphs import MIXTURES, arguments, family


def atoms(distribution: Variable) -> Iterator[Variable]:
    """The points at which a continuous or mixed distribution may have mass."""
    name = family(distribution)
    if name == "DiracDelta":
        yield arguments(distribution)[0]
    elif name == "Censored":
        inner, lower, upper = distribution.owner.inputs
        yield from (*atoms(inner), lower, upper)
    elif name in MIXTURES and len(distribution.owner.inputs) > 3:
        for part in distribution.owner.inputs[2:]:
            yield from atoms(part)


@np.errstate(all="ignore")
def nodes(low: np.ndarray, high: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points of (low, high) at u, and dy/du: 0 where rounding has reached an end."""
    has_low = np.isfinite(low)
    has_high = np.isfinite(high)
    if not (has_low.any() or has_high.any()):
        return u, np.ones_like(u)
    growth = np.exp(np.clip(u, -300, 300))
    share = growth / (1 + growth)
    cases = [has_low & has_high, has_low, has_high]
    y = np.select(cases, [low + (high - low) * share, low + growth, high - 1 / growth], u)
    slope = np.select(cases, [(high - low) * share / (1 + growth), growth, 1 / growth], 1.0)
    return y, np.where((y > low) & (y < high) & ((np.abs(u) < 300) | ~(has_low | has_high)), slope, 0.0)


@np.errstate(all="ignore")
def locate(
    log_density: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centre and scale in u of many densities, by zooming in. Nodes run along a new first axis."""
    centre = np.zeros(low.shape)
    scale = np.ones(low.shape)
    for attempt in range(12):
        t = np.linspace(-1, 1, 41 if attempt == 0 else 21).reshape(-1, *[1] * low.ndim) * (
            5 if attempt else 20
        )
        step = float(t.flat[1] - t.flat[0])
        u = centre + scale * np.sinh(t)
        y, slope = nodes(low, high, u)
        log_mass = np.nan_to_num(log_density(y) + np.log(slope * np.cosh(t)), nan=-np.inf, posinf=-np.inf)
        peak = log_mass.argmax(axis=0)[None]
        mass = np.exp(log_mass - log_mass.max(axis=0))
        mass /= mass.sum(axis=0)
        empty = ~(log_mass.max(axis=0) > -1e300)
        resolved = mass.max(axis=0) < 0.4
        at_peak = np.take_along_axis(u, peak, axis=0)[0]
        spacing = scale * np.cosh(t.ravel()[peak[0]]) * step
        # A geometric mean of distances exists under any tail.
        spread = 2 * np.exp((mass * np.log(np.abs(u - at_peak) + spacing / 4)).sum(axis=0))
        centre = np.where(empty, centre, at_peak)
        scale = np.where(empty, scale, np.where(resolved, spread, spacing / 12))
        if attempt and (resolved | empty).all():
            break
    return centre, scale


def trapezoid(
    low: np.ndarray, high: np.ndarray, centre: np.ndarray, scale: np.ndarray, step: float, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights along a new first axis, for t from -reach to reach."""
    half = 2 * int(np.ceil(reach / step / 2))
    t = step * np.arange(-half, half + 1).reshape(-1, *[1] * np.ndim(centre))
    y, slope = nodes(low, high, centre + scale * np.sinh(t))
    return y, slope * scale * np.cosh(t) * step

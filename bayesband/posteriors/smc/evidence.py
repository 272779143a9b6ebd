"""The weight of each value of a model's discrete switches, by bridge sampling (Meng and Wong, 1996).

SMC's own estimate of the evidence gathers an error at every step. This one starts afresh from the present particles.
With q a Normal that is fitted to them, and l = π/q, the evidence Z of the density π solves

    E_q[l / (l + Z)] = E_π[Z / (l + Z)]

Twice either side is the overlap of q and π, and the estimate is good where that is large.
"""

import numpy as np
import scipy.special

from bayesband.posteriors.smc.centring import FITTED_ON, centring_for
from bayesband.posteriors.smc.frames import Frame
from bayesband.posteriors.smc.moves import Generators
from bayesband.posteriors.smc.target import Target, by_population, flat

_LEAST_OVERLAP = 0.2
_ITERATIONS = 12


@np.errstate(all="ignore")
def log_evidences(target: Target, z: np.ndarray, generators: Generators) -> np.ndarray | None:
    """For the populations of one run, up to a constant. None if any is too far from Normal."""
    _, populations, count = z.shape
    smooth = target.smooth()
    if (target.moving()[:, 0] & target.density.discrete).any():
        return None
    centring = centring_for(target, z[:, :, :: max(count // FITTED_ON, 1)])
    w = by_population(centring.standardise(flat(z)), populations)
    if not np.isfinite(w).all():
        return None
    frame = Frame.fitted(w[smooth].swapaxes(0, 1), np.full((populations, count), 1 / count))
    log_density = centring.log_density(target.log_density(count), gradient=False)

    def log_ratio(x: np.ndarray) -> np.ndarray:
        points = w.copy()
        points[smooth] = frame.colour(x).swapaxes(0, 1)
        log_normal = -0.5 * (x**2).sum(axis=1) - frame.log_volume[:, None]
        return log_density(flat(points))[0].reshape(populations, count) - log_normal

    own = log_ratio(frame.whiten(w[smooth].swapaxes(0, 1)))
    drawn = log_ratio(np.array([rng.standard_normal((len(smooth), count)) for rng in generators]))
    found = np.median(own, axis=1, keepdims=True)
    for _ in range(_ITERATIONS):
        overlap = 2 * scipy.special.expit(drawn - found).mean(axis=1, keepdims=True)
        found += np.log(overlap / (2 * scipy.special.expit(found - own).mean(axis=1, keepdims=True)))
    return found[:, 0] if (overlap > _LEAST_OVERLAP).all() else None

"""The chance that a given set of independent arms are the highest of all.

That is so if its least mean is above the greatest of the rest. With each arm's distribution function F,

    P(S is best) = ∫ Π_{i ∈ S} (1 - F_i(x)) dG(x),    where G = Π_{j ∉ S} F_j.
"""

import numpy as np
import scipy.special

from bayesband.core.posterior import Marginals
from bayesband.posteriors.conjugate.shapes import chances_below, quantiles

_SCORES = np.linspace(-6, 6, 97)
_MOST_NODES = 6000


def chances_of_being_best(marginals: Marginals, arms: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """For each row of a mask over all the arms, where only `arms` compete."""
    shapes = marginals.shapes[arms]
    means = marginals.means[arms]
    nodes = np.unique(quantiles(shapes, means, scipy.special.ndtr(_SCORES)))
    nodes = np.interp(np.linspace(0, len(nodes) - 1, _MOST_NODES), np.arange(len(nodes)), nodes)
    below = chances_below(shapes, means, nodes[:, None])
    log_below = np.log(np.maximum(below, 1e-300))
    log_above = np.log(np.maximum(1 - below, 1e-300))
    distinct, which = np.unique(sets[:, arms], axis=0, return_inverse=True)
    found = [np.trapezoid(np.exp(log_above @ inside), np.exp(log_below @ ~inside)) for inside in distinct]
    return np.clip(found, 1e-300, 1.0)[which.ravel()]

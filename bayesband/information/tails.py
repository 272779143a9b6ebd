"""Whether draws settle a mean.

Draws always have a finite average, even where the mean is infinite. If their tail's Pareto shape k is over 0.7, the
average converges too slowly to use (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).
"""

import numpy as np

from bayesband.graph.compat import pareto_k

UNSETTLED = (
    "a few draws make up much of an arm's mean, which may be infinite, so means, losses and lifts are left out. "
    "Chances and intervals stand. Collect more pulls, or bound the priors on scales and on logs"
)
_HIGHEST_SHAPE = 0.7
_LEAST_SHARE = 0.02  # Of the sum, in one draw. Below it the average is steady, whatever the shape.
_LEAST_DRAWS = 100


def are_unsettled(draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A mask of the columns of `draws` whose weighted average cannot be trusted."""
    found = np.zeros(draws.shape[1], bool)
    if len(draws) < _LEAST_DRAWS:
        return found
    centre = np.median(draws[:: max(len(draws) // 200, 1)], axis=0)
    terms = weights[:, None] * np.abs(draws - centre)
    total = terms.sum(axis=0)
    # Variation that is tiny beside the mean itself cannot move it.
    is_dominated = terms.max(axis=0) > _LEAST_SHARE * np.maximum(total, 0.1 * np.abs(centre))
    for column in np.flatnonzero(is_dominated):
        own = np.unique(terms[:, column])[1:]  # Resampling makes copies, and the least may be 0.
        found[column] = len(own) >= _LEAST_DRAWS and pareto_k(np.log(own)) > _HIGHEST_SHAPE
    return found

"""A sampler gives plausible numbers even where the data leave a flat prior improper, so that is probed."""

import numpy as np

from bayesband.core.density import Density
from bayesband.core.rows import Rows
from bayesband.errors import ModelError

_DEVIATIONS = 10
_LEAST_FALL = 1.0


def require_proper(density: Density, z: np.ndarray, rows: Rows) -> None:
    """The density must fall far from the draws, along each flat entry and each of their principal axes."""
    if not density.improper:
        return
    owners = np.full(density.size, "", object)
    for name, entries in density.improper.items():
        owners[entries] = name
    flat = np.flatnonzero(owners != "")
    axes = np.linalg.svd(z[:, flat] - z[:, flat].mean(axis=0), full_matrices=False).Vh
    some = z[:: max(len(z) // 16, 1)]
    here = density.log_posterior(some, rows, idle=False)
    for axis in np.vstack([np.eye(len(flat)), axes]):
        step = np.zeros(density.size)
        step[flat] = axis * (_DEVIATIONS * (z[:, flat] @ axis).std() + 1)
        for far in (some + step, some - step):
            if np.median(here - density.log_posterior(far, rows, idle=False)) < _LEAST_FALL:
                raise ModelError(
                    f'the prior of "{owners[np.abs(step).argmax()]}" is improper, and the model\'s observed= '
                    "values do not seem to make it proper; give it a scale, or more data"
                )

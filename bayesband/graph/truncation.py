"""Draws from a truncated distribution that keeps too little of its mass for rejection, by inverting its CDF."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.type import RandomGeneratorType

_LEAST_MASS = 1e-12


@functools.lru_cache(maxsize=32)
def _log_cdf(op: Any, evaluator: Callable) -> Callable:
    value = pt.dscalar("value")
    given = [pt.dscalar() for _ in op.ndims_params]
    distribution = op.make_node(RandomGeneratorType()(), None, *given).outputs[1]
    return evaluator([value, *given], [pm.logcdf(distribution, value, warn_rvs=False)])


@np.errstate(all="ignore")
def draw_by_inversion(
    op: Any,
    given: list[np.ndarray],
    lower: np.ndarray,
    upper: np.ndarray,
    rng: np.random.Generator,
    evaluator: Callable,
) -> np.ndarray:
    """The least y between the bounds with F(y) ≥ u, for a uniform u between F at the bounds. Arrays are flat."""
    log_cdf = _log_cdf(op, evaluator)
    is_whole = not op.dtype.startswith("float")

    def cdf(y: np.ndarray) -> np.ndarray:
        return np.where(np.isinf(y), y > 0, np.exp(log_cdf(y, *(each * 1.0 for each in given))))

    below = cdf(lower * 1.0 - is_whole)
    within = cdf(upper * 1.0)
    # A count with a tiny mean, given that it is not 0, is 1; and so it comes out here.
    if not ((within - below > _LEAST_MASS) | (is_whole & (lower == 1))).all():
        raise ValueError("the truncation keeps too little of the distribution to draw from it")
    target = below + rng.random(len(below)) * (within - below)
    # Halving the inverse hyperbolic sine reaches any scale in few steps.
    left, right = (np.arcsinh(np.clip(end * 1.0, -1e15, 1e15)) for end in (lower, upper))
    for _ in range(64):
        middle = (left + right) / 2
        y = np.sinh(middle)
        is_enough = cdf(np.round(y) if is_whole else y) >= target
        left, right = np.where(is_enough, left, middle), np.where(is_enough, middle, right)
    y = np.sinh(right)
    return np.clip(np.round(y) if is_whole else y, lower, upper)

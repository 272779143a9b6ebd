"""The forms that the posterior of one arm's signed mean can take, in a coordinate u that rises with it.

A *shape* is four numbers: three parameters, and one of the kinds below.
"""

import math

import numpy as np
import scipy.special

from bayesband.kernels import kernel

BETA = 0
"""(a, b, n): the mean is n·p up to a shift, with p ~ Beta(a, b) and u = logit p."""
NORMAL = 1
"""(m, precision, unused): the mean is u."""
STUDENT = 2
"""(m, ν·scale², ν): the mean is u."""
GAMMA = 3
"""(a, b, s): the mean is s·λ, with λ ~ Gamma(a, rate b) and u = s·log λ."""
INVERSE_GAMMA = 4
"""(a, b, s): the mean is -s/λ, with λ and u as for GAMMA."""


@kernel(allocates=False, inline=True)
def basis(shape: np.ndarray, u: float) -> tuple[float, float]:
    """The two functions of u that every arm's log density is made from."""
    if shape[3] == BETA:
        shared = math.log1p(math.exp(-abs(u)))
        return min(u, 0.0) - shared, min(-u, 0.0) - shared
    if shape[3] >= GAMMA:
        return shape[2] * u, -math.exp(min(shape[2] * u, 600.0))
    return u, 0.0


@kernel(allocates=False, inline=True)
def log_density(shape: np.ndarray, first: float, second: float) -> float:
    """Up to a constant, from the `basis` at u."""
    if shape[3] == NORMAL:
        return -0.5 * shape[1] * (first - shape[0]) ** 2
    if shape[3] == STUDENT:
        return -0.5 * (shape[2] + 1) * math.log1p((first - shape[0]) ** 2 / shape[1])
    return shape[0] * first + shape[1] * second


@kernel(allocates=False, inline=True)
def mode_and_width(shape: np.ndarray) -> tuple[float, float]:
    if shape[3] == BETA:
        return math.log(shape[0] / shape[1]), math.sqrt(1 / shape[0] + 1 / shape[1])
    if shape[3] == NORMAL:
        return shape[0], 1 / math.sqrt(shape[1])
    if shape[3] == STUDENT:
        return shape[0], math.sqrt(shape[1] / (shape[2] + 1))
    return shape[2] * math.log(shape[0] / shape[1]), 1 / math.sqrt(shape[0])


@kernel(allocates=False, inline=True)
def bend(shape: np.ndarray) -> tuple[float, float]:
    """Where the log density turns from one asymptote to the other, and over what length."""
    if shape[3] == BETA:
        return 0.0, 2.5
    if shape[3] == NORMAL:
        return 0.0, math.inf
    if shape[3] == STUDENT:
        return shape[0], math.sqrt(shape[1])
    return -shape[2] * math.log(shape[1]), 2.0


@kernel(allocates=False, inline=True)
def stein(shape: np.ndarray, u: float) -> float:
    """τ(u), for which E[(μ - Eμ)·1{U ≤ u}] = -τ(u)·f(u)."""
    if shape[3] == BETA:
        return shape[2] / (shape[0] + shape[1])
    if shape[3] == STUDENT:
        return (shape[1] + (u - shape[0]) ** 2) / (shape[2] - 1)
    if shape[3] == INVERSE_GAMMA:
        return math.exp(min(-shape[2] * u, 600.0)) / (shape[0] - 1)
    return 1 / shape[1]


def quantiles(shapes: np.ndarray, means: np.ndarray, level: float) -> np.ndarray:
    """Each arm's quantile of its signed mean."""
    first, second, third, kinds = shapes.T
    if kinds[0] == BETA:
        return means + third * (scipy.special.betaincinv(first, second, level) - first / (first + second))
    if kinds[0] == NORMAL:
        return first + scipy.special.ndtri(level) / np.sqrt(second)
    if kinds[0] == STUDENT:
        return first + scipy.special.stdtrit(third, level) * np.sqrt(second / third)
    rate = scipy.special.gammaincinv(first, np.where(third > 0, level, 1 - level)) / second
    with np.errstate(divide="ignore"):
        return third * rate if kinds[0] == GAMMA else -third / rate


def distinct_cells(*columns: np.ndarray) -> bool:
    """Whether no two arms share a cell."""
    return all(len(set(column.tolist())) == len(column) for column in columns)


@kernel(allocates=False, inline=True)
def node_spacing(sharpness: float, precise: bool) -> float:
    """A trapezoid step, in predictive standard deviations, that resolves P(A* | outcome)."""
    shift = math.sqrt(max(sharpness**2 - 1, 1e-12))
    return min(0.5, 0.35 / shift) if precise else min(1.3, 0.8 / shift)

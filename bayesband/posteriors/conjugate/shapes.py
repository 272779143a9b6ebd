"""The forms that the posterior of one arm's signed mean can take, in a coordinate u that rises with it.

A *shape* is four numbers: three parameters, and one of the kinds below.
"""

import math

import numpy as np
import scipy.special

from bayesband.numerics import special
from bayesband.numerics.kernels import kernel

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
LOG_NORMAL = 5
"""(m, precision, s): the mean is s·exp(s·u), with u Normal."""


@kernel(allocates=False, inline=True)
def _is_normal(shape: np.ndarray) -> bool:
    """Whether u is."""
    return shape[3] == NORMAL or shape[3] == LOG_NORMAL


@kernel(allocates=False, inline=True)
def basis(shape: np.ndarray, u: float) -> tuple[float, float]:
    """The two functions of u that every arm's log density is made from."""
    if shape[3] == BETA:
        shared = math.log1p(math.exp(-abs(u)))
        return min(u, 0.0) - shared, min(-u, 0.0) - shared
    if shape[3] == GAMMA or shape[3] == INVERSE_GAMMA:
        return shape[2] * u, -math.exp(min(shape[2] * u, 600.0))
    return u, 0.0


@kernel(allocates=False, inline=True)
def log_density(shape: np.ndarray, first: float, second: float) -> float:
    """Up to a constant, from the `basis` at u."""
    if _is_normal(shape):
        return -0.5 * shape[1] * (first - shape[0]) ** 2
    if shape[3] == STUDENT:
        return -0.5 * (shape[2] + 1) * math.log1p((first - shape[0]) ** 2 / shape[1])
    return shape[0] * first + shape[1] * second


@kernel(allocates=False, inline=True)
def mode_and_width(shape: np.ndarray) -> tuple[float, float]:
    if shape[3] == BETA:
        return math.log(shape[0] / shape[1]), math.sqrt(1 / shape[0] + 1 / shape[1])
    if _is_normal(shape):
        return shape[0], 1 / math.sqrt(shape[1])
    if shape[3] == STUDENT:
        return shape[0], math.sqrt(shape[1] / (shape[2] + 1))
    return shape[2] * math.log(shape[0] / shape[1]), 1 / math.sqrt(shape[0])


@kernel(allocates=False, inline=True)
def bend(shape: np.ndarray) -> tuple[float, float]:
    """Where the log density turns from one asymptote to the other, and over what length."""
    if shape[3] == BETA:
        return 0.0, 2.5
    if _is_normal(shape):
        return 0.0, math.inf
    if shape[3] == STUDENT:
        return shape[0], math.sqrt(shape[1])
    return -shape[2] * math.log(shape[1]), 2.0


@kernel(allocates=False, inline=True)
def mean_at(shape: np.ndarray, u: float) -> tuple[float, float]:
    """The signed mean at u, up to a shift that all the arms share; and its slope in u."""
    if shape[3] == BETA:
        chance = 1 / (1 + math.exp(min(-u, 600.0)))
        return shape[2] * chance, shape[2] * chance * (1 - chance)
    if shape[3] == NORMAL or shape[3] == STUDENT:
        return u, 1.0
    side = -shape[2] if shape[3] == INVERSE_GAMMA else shape[2]
    size = math.exp(min(side * u, 600.0))
    return side * size, size


@kernel(allocates=False, inline=True)
def stein(shape: np.ndarray, u: float) -> float:
    """τ(u), for which E[(μ - Eμ)·1{U ≤ u}] = -τ(u)·f(u)."""
    if shape[3] == BETA:
        return shape[2] / (shape[0] + shape[1])
    if shape[3] == STUDENT:
        return (shape[1] + (u - shape[0]) ** 2) / (shape[2] - 1)
    if shape[3] == INVERSE_GAMMA:
        return math.exp(min(-shape[2] * u, 600.0)) / (shape[0] - 1)
    if shape[3] == LOG_NORMAL:
        return _log_normal_stein(shape[2] * shape[0], 1 / math.sqrt(shape[1]), shape[2] * u)
    return 1 / shape[1]


@kernel(allocates=False)
def _log_normal_stein(centre: float, spread: float, log_mean: float) -> float:
    """|Eμ|·σ·(Φ(z) - Φ(z - σ))/φ(z). The difference is taken in the tail where it keeps its digits."""
    z = min(max((log_mean - centre) / spread, -30.0), 30.0)
    side = math.sqrt(0.5) if z > 0 else -math.sqrt(0.5)
    between = abs(math.erfc(side * (z - spread)) - math.erfc(side * z)) / 2
    return math.exp(centre + spread**2 / 2 + z * z / 2) * spread * between * math.sqrt(2 * math.pi)


@kernel(allocates=False)
def quantile(shape: np.ndarray, mean: float, level: float) -> float:
    """A quantile of an arm's signed mean."""
    first, second, third, kind = shape[0], shape[1], shape[2], shape[3]
    if kind == BETA:
        return mean + third * (special.betaincinv(first, second, level, 0) - first / (first + second))
    if _is_normal(shape):
        u = first + special.ndtri(level, 0) / math.sqrt(second)
        return u if kind == NORMAL else third * math.exp(third * u)
    if kind == STUDENT:
        score = special.stdtrit(third, level, 0) if 0 < level < 1 else special.ndtri(level, 0)
        return first + score * math.sqrt(second / third)
    rate = special.gammaincinv(first, level if third > 0 else 1 - level, 0) / second
    return third * rate if kind == GAMMA else -third / rate


@kernel(allocates=False, entry=True)
def _fill_quantiles(shapes: np.ndarray, means: np.ndarray, levels: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(levels)):
        for arm in range(len(shapes)):
            out[row, arm] = quantile(shapes[arm], means[arm], levels[row])


def quantiles(shapes: np.ndarray, means: np.ndarray, levels: float | np.ndarray) -> np.ndarray:
    """Each arm's quantiles of its signed mean. The arms are the last axis, after those of the `levels`."""
    found = np.empty((np.size(levels), len(shapes)))
    _fill_quantiles(np.array(shapes), np.array(means), np.array(levels, float).ravel(), found)
    return found.reshape(*np.shape(levels), len(shapes))


@kernel(allocates=False)
def variance(shape: np.ndarray, mean: float) -> float:
    """The variance of an arm's mean, which may be infinite."""
    first, second, third, kind = shape[0], shape[1], shape[2], shape[3]
    if kind == BETA:
        return third**2 * first * second / ((first + second) ** 2 * (first + second + 1))
    if kind == NORMAL:
        return 1 / second
    if kind == LOG_NORMAL:
        return mean**2 * math.expm1(1 / second)
    if kind == STUDENT:
        return second / max(third - 2, 0.0)
    return mean**2 / (first if kind == GAMMA else max(first - 2, 0.0))


def chances_below(shapes: np.ndarray, means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The inverse of `quantiles`: the chance that each arm's signed mean is at most a value."""
    first, second, third, kinds = shapes.T
    if kinds[0] == BETA:
        rates = (values - means) / third + first / (first + second)
        return scipy.special.betainc(first, second, np.clip(rates, 0, 1))
    if kinds[0] == NORMAL:
        return scipy.special.ndtr((values - first) * np.sqrt(second))
    if kinds[0] == LOG_NORMAL:
        return scipy.special.ndtr(
            (third * np.log(np.maximum(third * values, 1e-320)) - first) * np.sqrt(second)
        )
    if kinds[0] == STUDENT:
        return scipy.special.stdtr(third, (values - first) / np.sqrt(second / third))
    with np.errstate(divide="ignore"):
        rates = np.maximum(values * third, 0) if kinds[0] == GAMMA else 1 / np.maximum(-values * third, 0)
    below = scipy.special.gammainc(first, second * np.abs(rates))
    return np.where(third > 0, below, 1 - below)


def distinct_cells(*columns: np.ndarray) -> bool:
    """Whether no two arms share a cell."""
    return all(len(set(column.tolist())) == len(column) for column in columns)


@kernel(allocates=False, inline=True)
def node_spacing(sharpness: float, precise: bool) -> float:
    """A trapezoid step, in predictive standard deviations, that resolves P(A* | outcome)."""
    shift = math.sqrt(max(sharpness**2 - 1, 1e-12))
    return min(0.5, 0.35 / shift) if precise else min(1.3, 0.8 / shift)

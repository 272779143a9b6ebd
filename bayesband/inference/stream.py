"""Random numbers: a NumPy generator for Python code, and xoshiro256++ inside compiled kernels.

The samplers are exact in distribution: Marsaglia and Tsang's ziggurat for the Normal, and their squeeze
method for the Gamma. The generator is Blackman and Vigna's.
"""

import math
from typing import Any

import numpy as np

from bayesband.errors import BayesbandError
from bayesband.kernels import kernel
from bayesband.ties import least_tie

Seed = int | np.random.Generator | None


def entropy_of(seed: Any) -> int:
    """One integer from which all of a job's streams derive."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    if seed is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise BayesbandError(f"seed={seed!r} must be an integer from 0 up, a numpy Generator, or None")
    return int(seed)


class Stream:
    """An independent source of randomness for each key. Kernels advance `state`; Python code uses `rng`."""

    def __init__(self, entropy: int, *key: int) -> None:
        self.rng = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=key))
        self.state = self.rng.bit_generator.random_raw(4)


_U = np.uint64
_UNIT = 2.0**-53
_TAIL = 3.6541528853610088
_AREA = 0.004928673233974655


def _ziggurat() -> tuple[np.ndarray, np.ndarray]:
    """The edges of 256 layers of equal area under exp(-x²/2), and the curve's heights there."""
    edges = [_AREA / math.exp(-(_TAIL**2) / 2), _TAIL]
    while len(edges) < 256:
        edges.append(math.sqrt(-2 * math.log(_AREA / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    found = np.array([*edges, 0.0])
    return found, np.exp(-(found**2) / 2)


_EDGES, _HEIGHTS = _ziggurat()


@kernel(allocates=False, inline=True)
def bits(state: np.ndarray) -> Any:
    a, b, c, d = state[0], state[1], state[2], state[3]
    total = a + d
    c ^= a
    d ^= b
    state[0], state[1], state[2], state[3] = a ^ d, b ^ c, c ^ (b << _U(17)), (d << _U(45)) | (d >> _U(19))
    return ((total << _U(23)) | (total >> _U(41))) + a


@kernel(allocates=False, inline=True)
def uniform(state: np.ndarray) -> float:
    """In (0, 1]."""
    return (np.int64(bits(state) >> _U(11)) + 1) * _UNIT


@kernel(allocates=False)
def _beyond_the_box(state: np.ndarray, layer: int, x: float) -> float:
    """The ziggurat's rare cases; NaN rejects."""
    if layer:
        height = _HEIGHTS[layer] + uniform(state) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        return x if height < math.exp(-0.5 * x * x) else math.nan
    while True:
        excess = -math.log(uniform(state)) / _TAIL
        if -2 * math.log(uniform(state)) > excess * excess:
            return math.copysign(_TAIL + excess, x)


@kernel(allocates=False, inline=True)
def normal(state: np.ndarray) -> float:
    while True:
        word = bits(state)
        layer = word & _U(255)
        x = (np.int64(word) >> 11) * (2 * _UNIT) * _EDGES[layer]
        if abs(x) < _EDGES[layer + _U(1)]:
            return x
        x = _beyond_the_box(state, np.int64(layer), x)
        if x == x:
            return x


@kernel(allocates=False, inline=True)
def gamma_constant(shape: float) -> float:
    return 1 / math.sqrt(9 * shape - 3) if shape >= 1 else math.nan


@kernel(allocates=False, inline=True)
def gamma_from(state: np.ndarray, shape: float, constant: float) -> float:
    """A Gamma draw for a shape of at least 1, given its `gamma_constant`."""
    base = shape - 1 / 3
    while True:
        x = normal(state)
        step = constant * x
        if step > -1:
            cube, u, square = (1 + step) * (1 + step) * (1 + step), uniform(state), x * x
            # The log of the acceptance probability is at least -x²·step²/12, over 1 + step if that is below 1.
            if (1 - u) * min(1 + step, 1.0) > square * step * step * (1 / 12):
                return base * cube
            if math.log(u) < 0.5 * square + base * (1 - cube + math.log(cube)):
                return base * cube


@kernel(allocates=False)
def log_gamma(state: np.ndarray, shape: float) -> float:
    """The log of a Gamma draw, which for a small shape would itself underflow."""
    if shape >= 1:
        return math.log(gamma_from(state, shape, gamma_constant(shape)))
    return (
        math.log(gamma_from(state, shape + 1, gamma_constant(shape + 1))) + math.log(uniform(state)) / shape
    )


@kernel(allocates=False)
def gamma(state: np.ndarray, shape: float) -> float:
    if shape >= 1:
        return gamma_from(state, shape, gamma_constant(shape))
    return max(math.exp(log_gamma(state, shape)), 1e-290)


@kernel(allocates=False, inline=True, entry=True)
def pick(state: np.ndarray, weights: np.ndarray) -> int:
    """A position, with a chance in proportion to its weight."""
    total = 0.0
    for weight in weights:
        total += weight
    left, last = uniform(state) * total, 0
    for position in range(len(weights)):
        if weights[position] > 0:
            left, last = left - weights[position], position
            if left <= 0:
                break
    return last


@kernel(allocates=False, inline=True, entry=True)
def pick_highest(state: np.ndarray, values: np.ndarray) -> int:
    """The position of the highest value. Only a tie uses a random number, to choose evenly among its members."""
    best, highest = 0, -math.inf
    for position in range(len(values)):
        value = values[position]
        best, highest = (position, value) if value > highest else (best, highest)
    least, tied = least_tie(highest), 0
    for position in range(len(values)):
        tied += values[position] >= least
    return best if tied < 2 else _pick_from(state, values, least, tied)


@kernel(allocates=False)
def _pick_from(state: np.ndarray, values: np.ndarray, least: float, count: int) -> int:
    """One of the `count` positions whose value is at least `least`."""
    left = math.ceil(uniform(state) * count)
    for position in range(len(values)):
        left -= values[position] >= least
        if not left:
            break
    return position

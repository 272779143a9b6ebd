"""Samplers for compiled kernels. Each advances `state`, the four words of a `Stream`.

They are exact in distribution: Marsaglia and Tsang's (2000) ziggurat for the Normal, and their squeeze method for
the Gamma. The generator is xoshiro256++ (Blackman and Vigna, 2021).
"""

import math
from typing import Any

import numpy as np

from bayesband.numerics.kernels import kernel
from bayesband.numerics.ties import least_tie

_U = np.uint64
_UNIT = 2.0**-53
_FEW = 24  # Events that are quicker to draw one by one.
_TAIL = 3.6541528853610088
_AREA = 0.004928673233974655
_LOG_TINY = -400.0
_LOG_LEAST = -660.0
_TINY = math.exp(_LOG_TINY)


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
    a = state[0]
    b = state[1]
    c = state[2]
    d = state[3]
    total = a + d
    c ^= a
    d ^= b
    state[0] = a ^ d
    state[1] = b ^ c
    state[2] = c ^ (b << _U(17))
    state[3] = (d << _U(45)) | (d >> _U(19))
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
            cube = (1 + step) * (1 + step) * (1 + step)
            u = uniform(state)
            square = x * x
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
def ordered_exp(x: float) -> float:
    """exp(x), but logs below -400 are first squeezed into (-660, -400), so that they keep their order.

    Half of the draws from Gamma(0.001) are too small for a float. As zeros they would tie, though one arm is best.
    """
    if x < _LOG_TINY:
        x = _LOG_LEAST + (_LOG_TINY - _LOG_LEAST) * _LOG_TINY / x
    return math.exp(x)


@kernel(allocates=False)
def ordered_product(value: float, factor: float) -> float:
    """`factor` times a value from `ordered_exp`, on that same scale."""
    if min(value, value * factor) >= _TINY or min(value, factor) <= 0:
        return value * factor
    x = math.log(value)
    if x < _LOG_TINY:
        x = (_LOG_TINY - _LOG_LEAST) * _LOG_TINY / max(x - _LOG_LEAST, 1e-300)
    return ordered_exp(x + math.log(factor))


@kernel(allocates=False)
def gamma(state: np.ndarray, shape: float, rate: float) -> float:
    if shape >= 1:
        return gamma_from(state, shape, gamma_constant(shape)) / rate
    return ordered_exp(log_gamma(state, shape) - math.log(rate))


@kernel(allocates=False)
def binomial(state: np.ndarray, trials: float, chance: float) -> float:
    """How many of so many uniform numbers fall below `chance`.

    Their median is a Beta draw, and settles half of them (Devroye, 1986, section X.4.3).
    """
    successes = 0.0
    while trials > _FEW:
        rank = np.floor(trials / 2) + 1
        below = gamma(state, rank, 1.0)
        median = below / (below + gamma(state, trials + 1 - rank, 1.0))
        if median <= chance:
            successes += rank
            trials -= rank
            chance = (chance - median) / (1 - median)
        else:
            trials = rank - 1
            chance /= median
    for _ in range(int(trials)):
        successes += uniform(state) <= chance
    return successes


@kernel(allocates=False)
def poisson(state: np.ndarray, mean: float) -> float:
    """The arrivals of a unit Poisson process by the time `mean`.

    The time of a late arrival is a Gamma draw, and settles all before it (Ahrens and Dieter, 1974).
    """
    count = 0.0
    while mean > _FEW:
        rank = np.floor(0.875 * mean)
        time = gamma(state, rank, 1.0)
        if time > mean:
            return count + binomial(state, rank - 1, mean / time)
        count += rank
        mean -= time
    least = math.exp(-mean)
    product = uniform(state)
    while product > least:
        count += 1
        product *= uniform(state)
    return count


@kernel(allocates=False)
def multinomial(state: np.ndarray, trials: float, weights: np.ndarray, counts: np.ndarray) -> None:
    """Fill `counts` with how often each position is picked. Each takes its share of what those after it leave."""
    total = 0.0
    for position in range(len(weights)):
        total += weights[position]
        counts[position] = total
    for position in range(len(weights) - 1, -1, -1):
        is_open = weights[position] > 0
        counts[position] = binomial(state, trials, weights[position] / counts[position]) if is_open else 0.0
        trials -= counts[position]


@kernel(allocates=False, inline=True, entry=True)
def pick(state: np.ndarray, weights: np.ndarray) -> int:
    """A position, with a chance in proportion to its weight."""
    total = 0.0
    for weight in weights:
        total += weight
    left = uniform(state) * total
    last = 0
    for position in range(len(weights)):
        if weights[position] > 0:
            left = left - weights[position]
            last = position
            if left <= 0:
                break
    return last


@kernel(allocates=False, inline=True, entry=True)
def pick_evenly(state: np.ndarray, count: int) -> int:
    """One of the positions below `count`, each as likely."""
    return int(np.ceil(uniform(state) * count)) - 1


@kernel(allocates=False, inline=True, entry=True)
def pick_highest(state: np.ndarray, values: np.ndarray) -> int:
    """The position of the highest value. Only a tie uses a random number, to choose evenly among its members."""
    best = 0
    highest = -math.inf
    for position in range(len(values)):
        value = values[position]
        best, highest = (position, value) if value > highest else (best, highest)
    least = least_tie(highest)
    tied = 0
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


@kernel(allocates=False, entry=True)
def pick_several(state: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the positions of the highest values, from the highest down. Ties go in a random order."""
    size = len(out)
    held = 0
    is_tied = False
    for position in range(len(values)):
        value = values[position]
        if held == size and value < least_tie(values[out[size - 1]]):
            continue
        slot = held
        while slot and values[out[slot - 1]] < value:
            slot -= 1
        is_tied |= (slot > 0 and value >= least_tie(values[out[slot - 1]])) or (
            slot < held and values[out[slot]] >= least_tie(value)
        )
        held = min(held + 1, size)
        for later in range(held - 1, slot, -1):
            out[later] = out[later - 1]
        if slot < size:
            out[slot] = position
    if is_tied:
        _pick_in_turn(state, values, out)


@kernel(allocates=False)
def _pick_in_turn(state: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """For each place, one of the highest values that are left, each as likely."""
    for place in range(len(out)):
        highest = -math.inf
        tied = 0
        for position in range(len(values)):
            value = values[position]
            is_left = value >= least_tie(highest)
            for earlier in range(place if is_left else 0):
                is_left &= out[earlier] != position
            if is_left:
                tied = 1 if least_tie(value) > highest else tied + 1
                highest = max(highest, value)
                if tied == 1 or uniform(state) * tied <= 1:
                    out[place] = position

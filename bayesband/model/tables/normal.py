"""A Normal outcome's table of probabilities under a set of draws, straight from their means."""

import math

import numpy as np

from bayesband.numerics.kernels import kernel

TRAPEZOID_NODES = 11
_NARROW = 1.0
"""Where the means span at most so many deviations of the noise, three nodes give a gain to about 0.1%."""


@kernel(sums=True, entry=True)
def normal_table(means: np.ndarray, noise: float) -> np.ndarray:
    """Each draw's Normal likelihood at outcomes one standard deviation apart, which is ample for the trapezoid."""
    low = means.min()
    table = np.zeros((len(means), int((means.max() - low) / noise) + TRAPEZOID_NODES))
    _fill_trapezoid(means, low, noise, table, 0)
    return table


@kernel(sums=True)
def normal_tables(means: np.ndarray, arms: np.ndarray, noises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some arms' tables side by side, and the columns where each begins and ends. `means` is (arm, draw)."""
    edges = np.zeros(len(arms) + 1, np.int64)
    lows = np.empty(len(arms))
    widths = np.empty(len(arms))
    for i, arm in enumerate(arms):
        lows[i], high = _range(means[arm])
        widths[i] = (high - lows[i]) / noises[arm]
        edges[i + 1] = edges[i] + (3 if widths[i] <= _NARROW else int(widths[i]) + TRAPEZOID_NODES)
    table = np.zeros((means.shape[1], edges[-1]))
    for i, arm in enumerate(arms):
        if widths[i] <= _NARROW:
            _fill_hermite(means[arm], lows[i] + widths[i] * noises[arm] / 2, noises[arm], table, edges[i])
        else:
            _fill_trapezoid(means[arm], lows[i], noises[arm], table, edges[i])
    return table, edges


@kernel(allocates=False, inline=True)
def _range(values: np.ndarray) -> tuple[float, float]:
    low = high = values[0]
    for position in range(len(values)):
        low = values[position] if values[position] < low else low
        high = values[position] if values[position] > high else high
    return low, high


@kernel(allocates=False, sums=True)
def _fill_trapezoid(means: np.ndarray, low: float, noise: float, table: np.ndarray, start: int) -> None:
    for draw in range(len(means)):
        position = (means[draw] - low) * (1 / noise)
        first = int(position)
        offset = position - first
        value = math.exp(-0.5 * (4.5 + offset) ** 2) * (2 * math.pi) ** -0.5
        factor = math.exp(4.0 + offset)
        row = table[draw, start + first :]
        for node in range(TRAPEZOID_NODES):
            row[node] = value
            value = value * factor
            factor = factor * math.exp(-1.0)


@kernel(allocates=False, sums=True)
def _fill_hermite(means: np.ndarray, centre: float, noise: float, table: np.ndarray, start: int) -> None:
    """Chances at the Gauss-Hermite nodes 0 and ±√3 that give each draw's outcome its own mean and variance."""
    for draw in range(len(means)):
        shift = (means[draw] - centre) * (1 / noise)
        table[draw, start] = (1 - math.sqrt(3) * shift + shift**2) * (1 / 6)
        table[draw, start + 1] = (2 - shift**2) * (1 / 3)
        table[draw, start + 2] = (1 + math.sqrt(3) * shift + shift**2) * (1 / 6)

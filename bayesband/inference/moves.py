"""MCMC moves for a whole population of particles, tuned from the population itself."""

from collections.abc import Callable

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]
WithGradient = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_FREEDOM = 8.0  # Of the Student-t proposal, whose tails must cover the target's.


@np.errstate(all="ignore")
def accept(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Metropolis-Hastings decision for each particle."""
    return np.log(rng.random(len(log_ratio))) < log_ratio


def crank_nicolson(
    x: np.ndarray, density: np.ndarray, target: LogDensity, step: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """One t-preconditioned Crank-Nicolson move (Grumitt, Karamanis and Seljak, 2024).

    The proposal leaves a standard Student-t unchanged; with a step of 1 it is nearly an independent draw.
    """
    count, size = x.shape
    shape = (size + _FREEDOM) / 2
    before = _FREEDOM + np.einsum("ij,ij->i", x, x)
    spread = step * np.sqrt(before / (2 * rng.standard_gamma(shape, count)))
    proposal = rng.standard_normal((size, count)).T
    proposal *= spread[:, None]
    proposal += np.sqrt(1 - step**2) * x
    proposed = target(proposal)
    after = _FREEDOM + np.einsum("ij,ij->i", proposal, proposal)
    with np.errstate(invalid="ignore"):
        accepted = accept(proposed - density + shape * np.log(after / before), rng)
    return np.where(accepted[:, None], proposal, x), np.where(accepted, proposed, density), accepted.mean()


@np.errstate(all="ignore")
def hamiltonian(
    x: np.ndarray, target: WithGradient, step: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """One trajectory of about a quarter period. Steps differ between particles, which helps in a funnel."""
    density, gradient = target(x)
    momentum = rng.standard_normal(x.shape[::-1]).T
    energy = 0.5 * (momentum**2).sum(axis=1) - density
    steps = step * np.exp(rng.uniform(-0.7, 0.3, (len(x), 1)))
    proposal, proposed = x, density
    for _ in range(int(np.clip(np.ceil(2.0 / step), 2, 48))):
        momentum = momentum + steps / 2 * gradient
        proposal = proposal + steps * momentum
        proposed, gradient = target(proposal)
        momentum = momentum + steps / 2 * gradient
    accepted = accept(energy - 0.5 * (momentum**2).sum(axis=1) + proposed, rng)
    return np.where(accepted[:, None], proposal, x), np.where(accepted, proposed, density), accepted.mean()


def discrete_step(
    values: np.ndarray,
    density: np.ndarray,
    target: LogDensity,
    ranges: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Each particle proposes a new value for one of its discrete entries."""
    count = len(values)
    entry = rng.integers(values.shape[1], size=count)
    low, high, old = ranges[0][entry], ranges[1][entry], values[np.arange(count), entry]
    reach = np.where(high - low < 16, high - low, np.ceil(2 * values.std(axis=0))[entry] + 1)
    new = old + np.ceil(rng.random(count) * reach) * rng.choice([-1, 1], count)
    with np.errstate(invalid="ignore"):  # A short range wraps around, so every other value is as likely.
        new = np.where(high - low < 16, low + (new - low) % (high - low + 1), new)
    proposal = values.copy()
    proposal[np.arange(count), entry] = np.where((low <= new) & (new <= high), new, old)
    proposed = target(proposal)
    with np.errstate(invalid="ignore"):
        accepted = accept(proposed - density, rng)
    return np.where(accepted[:, None], proposal, values), np.where(accepted, proposed, density)


def _squashed(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both on one bounded scale, so that a few particles far out in a heavy tail decide nothing."""
    centre = before.mean(axis=0)
    scale = 2 * np.maximum(np.abs(before - centre).mean(axis=0), 1e-300)
    return np.tanh((before - centre) / scale), np.tanh((after - centre) / scale)


def drift(before: np.ndarray, after: np.ndarray, distinct: float) -> np.ndarray:
    """How far each column's mean, and then each one's spread, has moved, in standard errors."""
    first, second = _squashed(before, after)
    change = np.hstack([second - first, second**2 - first**2])
    # Half of a change's variance is its start's, which copies share.
    error = change.std(axis=0) * np.sqrt((1 / distinct + 1 / len(change)) / 2)
    return np.abs(change.mean(axis=0)) / np.maximum(error, 1e-9)


def memory(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each coordinate's correlation between where the particles began and where they are."""
    first, second = _squashed(before, after)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", first, first) * np.einsum("ij,ij->j", second, second))
    return np.divide(
        np.einsum("ij,ij->j", first, second), spread, out=np.zeros_like(spread), where=spread > 0
    )

"""Sequential Monte Carlo for a fixed θ (Chopin, 2002; Del Moral, Doucet and Jasra, 2006), for many runs at once.

Each event multiplies the particles' weights by its likelihood L. When too much of the effective size is lost, L comes
in by powers L^φ that rise from 0 to 1 instead, and after each step the particles are resampled and moved. The mean
weight of each step is a factor of the evidence, p(events).

A run has a *population* of particles for each joint value of the model's discrete switches, or just one. Arrays of z
have the axes (entry, population, particle), and a run's populations are neighbours.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special

from bayesband.core.model import Model
from bayesband.numerics.kernels import kernel
from bayesband.numerics.weights import systematic
from bayesband.posteriors.smc.evidence import log_evidences
from bayesband.posteriors.smc.moves import Generators
from bayesband.posteriors.smc.passes import Moved
from bayesband.posteriors.smc.target import Target, flat
from bayesband.posteriors.smc.tuning import Tuning

FEW_STEPS = 2
"""More steps of tempering than these wear a population's tails thin."""
FEW_DISTINCT = 30
_FAINT = -300.0  # A log weight.
_LEAST_FOR_A_SWITCH = 256
_MOST_STEPS = 2000
_SPARE_DRAWS = 64  # From the prior, for each particle, where switches must each find their own.

Move = Callable[[Target, np.ndarray, np.ndarray, Tuning, Generators, np.ndarray], Moved]
"""From the target, z, the weights, the tuning, the generators and who needs to be thorough."""


class Cloud(NamedTuple):
    """Some populations. The log of a population's total weight is its log evidence, up to a constant for its run."""

    z: np.ndarray
    log_weights: np.ndarray
    tuning: Tuning

    @classmethod
    def of(cls, runs: "ByRun", tuning: Tuning) -> "Cloud":
        switches = runs.boosts.shape[1]
        with np.errstate(divide="ignore"):
            log_weights = in_populations(np.log(runs.weights), switches) - runs.boosts.reshape(-1, 1)
        return cls(in_populations(runs.z, switches), log_weights, tuning)

    def by_run(self, switches: int) -> "ByRun":
        size, populations, count = self.z.shape
        log_weights = self.log_weights.reshape(-1, switches, count)
        log_weights = log_weights - log_weights.max(axis=(1, 2), keepdims=True)
        boosts = np.maximum(_FAINT - log_weights.max(axis=2), 0.0)
        weights = np.exp(log_weights + np.where(boosts < np.inf, boosts, 0.0)[:, :, None])
        weights = weights.swapaxes(1, 2).reshape(populations // switches, -1)
        z = self.z.reshape(size, -1, switches, count).swapaxes(2, 3).reshape(size, *weights.shape)
        return ByRun(z, weights / weights.sum(axis=1, keepdims=True), boosts)


class ByRun(NamedTuple):
    """Each run's particles as one weighted sample, in which its populations take turns.

    A population whose weight would underflow may yet win it back. So its log is raised to a level that is still
    negligible, by `boosts`, which has the axes (run, switch).
    """

    z: np.ndarray
    weights: np.ndarray
    boosts: np.ndarray


def in_populations(values: np.ndarray, switches: int) -> np.ndarray:
    """From the last axes (run, particle of the run) to (population, particle)."""
    *others, runs, _ = values.shape
    by_switch = values.reshape(*others, runs, -1, switches).swapaxes(-1, -2)
    return np.ascontiguousarray(by_switch).reshape(*others, runs * switches, -1)


@kernel(allocates=False, sums=True, entry=True)
def is_worn(weights: np.ndarray, boosts: np.ndarray, share: float) -> bool:
    """Whether one of a run's populations is down to this share of effective particles, or needs another boost."""
    switches = len(boosts)
    for switch in range(switches):
        own = weights[switch::switches]
        total = squares = 0.0
        for weight in own:
            total += weight
        for weight in own:
            squares += (weight * (1 / total)) ** 2
        is_faint = total < math.exp(2 * _FAINT) or (boosts[switch] > 0 and total > math.exp(_FAINT / 2))
        if boosts[switch] < math.inf and (is_faint or not share * len(own) * squares <= 1):
            return True
    return False


def for_each_switch(particles: int, switches: int) -> int:
    return max(particles // switches, min(particles, _LEAST_FOR_A_SWITCH))


class Factor(NamedTuple):
    """What is tempered in. `scores` is its log at the particles, with the axes (population, particle).

    `target` gives the distributions at each population's power. `rescore` gives its log at some populations' z.
    """

    scores: np.ndarray
    target: Callable[[np.ndarray], Target]
    rescore: Callable[[np.ndarray, np.ndarray], np.ndarray]


class Report(NamedTuple):
    """For each population: its steps of tempering, and the least effective size and worst mixing among them."""

    steps: np.ndarray
    distinct: np.ndarray
    drifting: np.ndarray
    correlation: np.ndarray

    @property
    def has_failed(self) -> np.ndarray:
        return (self.distinct < FEW_DISTINCT) | self.drifting | (self.correlation > 0.9)


def is_stale(rounds_since: np.ndarray | float, rounds: np.ndarray | float, particles: int) -> np.ndarray:
    """Whether particles have served too long, though their weights are even.

    Only the few under which a poor arm is best ever try it. Once those are spent, exploration would stop.
    """
    return rounds_since > particles / 256 * np.maximum(100, 0.05 * rounds)


def from_the_prior(model: Model, count: int, rng: np.random.Generator) -> Cloud:
    """One run's populations. A switch's are resampled from many draws, by their share in its value."""
    density = model.density
    values = density.switches.count if density.switches else 1
    if values == 1:
        z = density.draw_base(count, rng)
        return Cloud(z.T[:, None], np.full((1, count), -np.log(count)), Tuning.first(1))
    z = np.empty((density.size, values, count))
    log_weights = np.full((values, count), -np.inf)
    for value in range(values):
        drawn, log_share = density.switches.draw(value, count, _SPARE_DRAWS, rng)
        z[:, value] = drawn[:count].T
        if (total := scipy.special.logsumexp(log_share)) > -np.inf:
            z[:, value] = drawn[systematic(np.exp(log_share - total), count, rng)].T
            log_weights[value] = total - np.log(len(drawn) * count)
    return Cloud(z, log_weights, Tuning.first(values))


@kernel(allocates=False)
def _effective_size(log_weights: np.ndarray, scores: np.ndarray, power: float) -> float:
    top = -math.inf
    for particle in range(len(scores)):
        if scores[particle] > -math.inf:
            top = max(top, log_weights[particle] + power * scores[particle])
    total = squares = 0.0
    for particle in range(len(scores)):
        if scores[particle] > -math.inf:
            weight = math.exp(log_weights[particle] + power * scores[particle] - top)
            total += weight
            squares += weight * weight
    return total * total / squares


@kernel(entry=True)
def tempering_steps(
    log_weights: np.ndarray, scores: np.ndarray, remaining: np.ndarray, share: float
) -> np.ndarray:
    """For each population, the largest power, up to what remains, that leaves this share of its particles effective."""
    steps = remaining.copy()
    for population in range(len(steps)):
        own = log_weights[population], scores[population]
        if _effective_size(*own, steps[population]) >= share * scores.shape[1]:
            continue
        wanted = min(share * scores.shape[1], 0.8 * _effective_size(*own, 0.0))
        if _effective_size(*own, steps[population]) >= wanted:
            continue
        high = math.log(steps[population])
        low = high - 400
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if _effective_size(*own, math.exp(middle)) >= wanted else (low, middle)
        steps[population] = math.exp(low)
    return steps


@np.errstate(invalid="ignore", divide="ignore")
def temper(
    cloud: Cloud, factor: Factor, share: float, move: Move, generators: Generators
) -> tuple[Cloud, Report]:
    """Raise the power of a factor from 0 to 1. Each step keeps this `share` of the particles effective.

    A population that the factor rules out loses its weight, and is otherwise left as it is.
    """
    z, log_weights, scores = cloud.z.copy(), cloud.log_weights.copy(), factor.scores.copy()
    tuning = cloud.tuning.copy()
    populations, count = scores.shape
    report = Report(
        np.zeros(populations, int),
        np.full(populations, np.inf),
        np.zeros(populations, bool),
        np.zeros(populations),
    )
    is_possible = (log_weights + scores).max(axis=1) > -np.inf
    log_weights[~is_possible] = -np.inf
    powers = np.zeros(populations)
    left = np.flatnonzero(is_possible)
    while len(left):
        report.steps[left] += 1
        remaining = 1 - powers[left]
        steps = tempering_steps(
            log_weights[left], scores[left], remaining, share * (report.steps.max() < _MOST_STEPS)
        )
        is_last = steps == remaining
        powers[left] = np.where(is_last, 1.0, powers[left] + steps)

        tempered = log_weights[left] + steps[:, None] * scores[left]
        top = tempered.max(axis=1, keepdims=True)
        weights = np.exp(tempered - top)
        total = weights.sum(axis=1, keepdims=True)
        weights /= total

        thorough = is_last & (report.steps[left] > FEW_STEPS)
        own = [generators[each] for each in left.tolist()]
        moved = move(factor.target(powers).of(left), z[:, left], weights, tuning.of(left), own, thorough)
        z[:, left] = moved.z
        log_weights[left] = top + np.log(total / count)
        tuning.put(left, moved.tuning)

        report.distinct[left] = np.minimum(report.distinct[left], 1 / (weights**2).sum(axis=1))
        report.drifting[left] |= moved.drifting
        report.correlation[left] = np.fmax(report.correlation[left], moved.tuning.correlation)
        if len(left := left[~is_last]):
            scores[left] = factor.rescore(left, flat(z[:, left])).reshape(-1, count)
    if (target := factor.target(np.ones(populations))).switches is not None:
        _reweigh_switches(target, z, log_weights, generators)
    return Cloud(z, log_weights, tuning), report


def _reweigh_switches(target: Target, z: np.ndarray, log_weights: np.ndarray, generators: Generators) -> None:
    """Share each run's evidence among its populations afresh."""
    for run in np.arange(len(log_weights)).reshape(-1, target.density.switches.count):
        alive = run[log_weights[run, 0] > -np.inf]
        if len(alive) < 2:
            continue
        found = log_evidences(target.of(alive), z[:, alive], [generators[each] for each in alive])
        if found is not None:
            total = np.logaddexp.reduce(log_weights[alive, 0])
            log_weights[alive] = (total + found - np.logaddexp.reduce(found))[:, None]

"""Metropolis-Hastings jumps between modes, which give each mode its share of the particles.

A jump proposes new values for a block of entries from a mixture q with a component on each mode, whatever the
present values are, and accepts with the chance min(1, π(z')·q(z) / (π(z)·q(z'))) (Tierney, 1994). That leaves the
posterior π unchanged however poor q is, so no mode's mass has to be estimated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesband.inference import moves
from bayesband.inference.frames import Whitening
from bayesband.inference.modes import reaches
from bayesband.inference.target import Target

_FREEDOM = 8.0
_LEAST_SWEEPS = 10
_OVERRUN = 3  # A gap of a tenth between two populations falls to a thousandth in three times the sweeps.
_MOST_MEMORY = 0.5


class StudentT:
    """A multivariate Student-t with the centre and covariance of some draws as its location and scale."""

    def __init__(self, draws: np.ndarray) -> None:
        self._whitening = Whitening(draws, len(draws))
        self._size = draws.shape[1]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        stretch = np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (count, 1)))
        return self._whitening.colour(stretch * rng.standard_normal((count, self._size)))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """Up to a constant that depends only on the number of entries."""
        squares = (self._whitening.whiten(values) ** 2).sum(axis=1)
        return -(_FREEDOM + self._size) / 2 * np.log1p(squares / _FREEDOM) - self._whitening.log_volume


class Jump:
    """A jump of some `entries`. `modes` are the scouts of those modes that differ in them."""

    def __init__(self, entries: np.ndarray, modes: Sequence[np.ndarray]) -> None:
        self.entries = entries
        self.modes: list[np.ndarray] = []
        for scouts in modes:
            if not any(_overlap(scouts[:, entries], known[:, entries]) for known in self.modes):
                self.modes.append(scouts)
        self._components = [StudentT(scouts[:, entries]) for scouts in self.modes]

    def log_densities(self, z: np.ndarray) -> np.ndarray:
        """With the axes (mode, particle)."""
        return np.array([component.log_density(z[:, self.entries]) for component in self._components])

    def log_proposal(self, z: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.log_densities(z), axis=0)

    def labels(self, z: np.ndarray) -> np.ndarray:
        """The mode that each particle is in."""
        return self.log_densities(z).argmax(axis=0)

    def shares(self, z: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels(z), minlength=len(self.modes)) / len(z)

    def __call__(
        self, z: np.ndarray, density: np.ndarray, target: moves.WithGradient, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The particles after one jump each, and their log density."""
        chosen = rng.integers(len(self._components), size=len(z))
        proposal = z.copy()
        for position, component in enumerate(self._components):
            members = np.flatnonzero(chosen == position)
            proposal[np.ix_(members, self.entries)] = component.draw(len(members), rng)
        proposed = target(proposal)[0]
        with np.errstate(invalid="ignore"):
            log_ratio = proposed - density + self.log_proposal(z) - self.log_proposal(proposal)
        accepted = moves.accept(log_ratio, rng)
        return np.where(accepted[:, None], proposal, z), np.where(accepted, proposed, density)


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    return reaches(first, np.median(second, axis=0)) and reaches(second, np.median(first, axis=0))


def jumps_among(modes: Sequence[np.ndarray], smooth: np.ndarray, blocks: Sequence[np.ndarray]) -> list[Jump]:
    """A jump of all the continuous entries together, and then one for each block."""
    return [Jump(entries, modes) for entries in (smooth, *blocks)]


class Weighing(NamedTuple):
    """The particles after their jumps, and whether the modes' shares of them can be trusted."""

    z: np.ndarray
    settled: bool


def weigh_modes(
    target: Target, z: np.ndarray, jumps: Sequence[Jump], most: int, rng: np.random.Generator
) -> Weighing:
    """At most `most` sweeps of the jumps.

    Each mode's scouts jump beside the particles. These populations start in different modes, so when they agree
    on the shares they have forgotten where they started, as in the test of Gelman and Rubin (1992).
    """
    populations = [z, *jumps[0].modes]
    ends = np.cumsum([len(each) for each in populations])[:-1]
    everyone = np.concatenate(populations)
    log_density = target.log_density(len(everyone))
    density = log_density(everyone)[0]
    smooth = target.smooth()
    useful = list(jumps)
    needed = np.inf
    for sweep in range(1, most + 1):
        for jump in list(useful):
            before = everyone
            everyone, density = jump(before, density, log_density, rng)
            # Where arms can change mode only together, as under a shared noise, one arm's jump is wasted.
            if sweep == 1 and jump is not jumps[0] and _is_barred(jump, before, everyone):
                useful.remove(jump)
        particles, *scouts = np.split(everyone, ends)
        if needed == np.inf and all(_agree(jump, particles, each) for jump in jumps for each in scouts):
            needed = max(_OVERRUN * sweep, _LEAST_SWEEPS)
        if sweep >= needed and moves.memory(z[:, smooth], particles[:, smooth]).max() < _MOST_MEMORY:
            return Weighing(particles, settled=True)
    return Weighing(everyone[: len(z)], settled=False)


def _is_barred(jump: Jump, before: np.ndarray, after: np.ndarray) -> bool:
    return len(jump.modes) > 1 and np.array_equal(jump.labels(before), jump.labels(after))


def _agree(jump: Jump, first: np.ndarray, second: np.ndarray) -> bool:
    error = 0.5 * np.sqrt(1 / len(first) + 1 / len(second))
    return bool(np.abs(jump.shares(first) - jump.shares(second)).max() < 3 * error)

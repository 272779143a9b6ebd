"""Metropolis-Hastings jumps between modes, which give each mode its share of the particles.

A jump proposes new values for a block of entries from a mixture q with a component on each mode, whatever the
present values are, and accepts with the chance min(1, π(z')·q(z) / (π(z)·q(z'))) (Tierney, 1994). That leaves the
posterior π unchanged however poor q is, so no mode's mass has to be estimated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesband.core.density import WithGradient
from bayesband.posteriors.smc import mixing
from bayesband.posteriors.smc.frames import Frame
from bayesband.posteriors.smc.modes.search import Mode, reaches
from bayesband.posteriors.smc.moves import accept
from bayesband.posteriors.smc.target import Target

_FREEDOM = 8.0
_LEAST_SWEEPS = 10
_OVERRUN = 4  # A gap of a tenth between two populations falls to a ten-thousandth in four times the sweeps.
_MOST_MEMORY = 0.5


class Component:
    """A proposal for some `entries` within one mode, given the other entries.

    It is a multivariate Student-t with the centre and covariance of the mode's draws, in the coordinates that
    suit that mode.
    """

    def __init__(self, mode: Mode, entries: np.ndarray) -> None:
        self._centring = mode.centring
        self._entries = entries
        w = mode.centring.standardise(mode.draws)
        self._frame = Frame.fitted(w.T[None, entries], np.full((1, len(w)), 1 / len(w)))

    def redraw(self, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        stretch = np.sqrt(_FREEDOM / rng.chisquare(_FREEDOM, (len(z), 1)))
        w = z.copy()
        x = stretch * rng.standard_normal((len(z), len(self._entries)))
        w[:, self._entries] = self._frame.colour(x.T)[0].T
        proposal = z.copy()
        proposal[:, self._entries] = self._centring.restore(w)[:, self._entries]
        return proposal

    @np.errstate(all="ignore")
    def log_density(self, z: np.ndarray) -> np.ndarray:
        """Up to a constant that depends only on the number of entries."""
        x = self._frame.whiten(self._centring.standardise(z).T[self._entries])[0].T
        log_volume = self._frame.log_volume + self._centring.log_stretch(z)[:, self._entries].sum(axis=1)
        found = -(_FREEDOM + len(self._entries)) / 2 * np.log1p((x**2).sum(axis=1) / _FREEDOM) - log_volume
        return np.where(found < np.inf, found, -np.inf)


class Jump:
    """A jump of some `entries`. It keeps those `modes` that differ in them."""

    def __init__(self, entries: np.ndarray, modes: Sequence[Mode]) -> None:
        self.entries = entries
        self.modes: list[Mode] = []
        for mode in modes:
            if not any(_overlap(mode.draws[:, entries], known.draws[:, entries]) for known in self.modes):
                self.modes.append(mode)
        self._components = [Component(mode, entries) for mode in self.modes]

    def log_densities(self, z: np.ndarray) -> np.ndarray:
        """With the axes (mode, particle)."""
        return np.array([component.log_density(z) for component in self._components])

    @np.errstate(all="ignore")
    def log_proposal(self, z: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(self.log_densities(z), axis=0)

    def labels(self, z: np.ndarray) -> np.ndarray:
        """The mode that each particle is in."""
        return self.log_densities(z).argmax(axis=0)

    def shares(self, z: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels(z), minlength=len(self.modes)) / len(z)

    def __call__(
        self, z: np.ndarray, density: np.ndarray, target: WithGradient, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The particles after one jump each, and their log density."""
        chosen = rng.integers(len(self._components), size=len(z))
        proposal = z.copy()
        for position, component in enumerate(self._components):
            members = chosen == position
            if members.any():
                proposal[members] = component.redraw(z[members], rng)
        proposed = target(proposal)[0]
        with np.errstate(invalid="ignore"):
            log_ratio = proposed - density + self.log_proposal(z) - self.log_proposal(proposal)
        accepted = accept(log_ratio, rng.random(len(z)))
        return np.where(accepted[:, None], proposal, z), np.where(accepted, proposed, density)


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    return reaches(first, np.median(second, axis=0)) and reaches(second, np.median(first, axis=0))


def jumps_among(modes: Sequence[Mode], smooth: np.ndarray, blocks: Sequence[np.ndarray]) -> list[Jump]:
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

    Each mode's draws jump beside the particles. These populations start in different modes, so when they agree
    on the shares they have forgotten where they started, as in the test of Gelman and Rubin (1992).
    """
    populations = [z, *(mode.draws for mode in jumps[0].modes)]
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
        particles, *draws = np.split(everyone, ends)
        if needed == np.inf and all(_agree(jump, particles, each) for jump in jumps for each in draws):
            needed = max(_OVERRUN * sweep, _LEAST_SWEEPS)
        if sweep >= needed and mixing.memory(z.T[smooth], particles.T[smooth]).max() < _MOST_MEMORY:
            return Weighing(particles, settled=True)
    return Weighing(everyone[: len(z)], settled=False)


def _is_barred(jump: Jump, before: np.ndarray, after: np.ndarray) -> bool:
    return len(jump.modes) > 1 and np.array_equal(jump.labels(before), jump.labels(after))


def _agree(jump: Jump, first: np.ndarray, second: np.ndarray) -> bool:
    error = 0.5 * np.sqrt(1 / len(first) + 1 / len(second))
    return bool(np.abs(jump.shares(first) - jump.shares(second)).max() < 3 * error)

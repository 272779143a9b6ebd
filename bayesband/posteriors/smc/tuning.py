"""How hard each population's chains work. It adapts after every pass, so that nothing is set by hand.

Chains make as many moves between two kept states as those need to decorrelate. Where they can, they begin with
Crank-Nicolson moves, which need no gradient. If that takes more than a few, they turn to Hamiltonian ones.
"""

from typing import NamedTuple

import numpy as np

from bayesband.core.density import Density

TRAJECTORY = 1.65
"""About a quarter of a turn, which takes a Normal to an independent draw."""
_LEAPS = np.array([2, 4, 8, 16, 32])  # Few choices, so that many populations share one.
_MOST_SIMPLE_MOVES = 16  # Between two kept states.
_MOST_MEMORY = 0.55
_EASY = 0.85
_FIRST_THINNING = 3.0
_MANY_PARTICLES = 1000
_MANY_ENTRIES = 30


def _are_ample(density: Density, particles: int) -> bool:
    return particles >= np.clip(
        _MANY_PARTICLES / _MANY_ENTRIES * density.size, _MANY_PARTICLES / 2, _MANY_PARTICLES
    )


def chain_length(density: Density, particles: int) -> int:
    """A chain for each particle is the more accurate, and a few long chains are the cheaper."""
    return 1 if _are_ample(density, particles) else 8


def always_needs_gradients(density: Density, particles: int) -> bool:
    """A Crank-Nicolson move leans on its frame, which a small population cannot fit well.

    It also decorrelates a centred hierarchy without ever going down its neck.
    """
    has_a_neck = density.is_hierarchy and not density.discrete.any()
    return has_a_neck or density.size >= _MANY_ENTRIES or not _are_ample(density, particles)


def _most_correlation(length: int) -> float:
    """Between neighbouring states of a chain, for a typical entry."""
    return 0.6 if length > 1 else 0.25


class Tuning(NamedTuple):
    """For each population.

    Attributes
    ----------
    step, leap
        The step of a Crank-Nicolson move, and that of a Hamiltonian one.
    gradients, thinning
        1 if the moves are Hamiltonian; and how many lead from one kept state to the next.
    acceptance_rate, correlation
        Of the last pass. The latter is the most that any entry remembered of a chain's start, at its end.
    moves
        How often the particles have been renewed.
    """

    step: np.ndarray
    leap: np.ndarray
    gradients: np.ndarray
    thinning: np.ndarray
    acceptance_rate: np.ndarray
    correlation: np.ndarray
    moves: np.ndarray

    @classmethod
    def first(cls, populations: int) -> "Tuning":
        values = 1.0, 0.8, 0.0, _FIRST_THINNING, np.nan, np.nan, 0.0
        return cls(*(np.full(populations, value) for value in values))

    def copy(self) -> "Tuning":
        return Tuning(*(array.copy() for array in self))

    def of(self, populations: np.ndarray) -> "Tuning":
        return Tuning(*(array[populations] for array in self))

    def put(self, populations: np.ndarray, other: "Tuning") -> None:
        for array, values in zip(self, other, strict=True):
            array[populations] = values

    def leaps(self) -> np.ndarray:
        """The steps in a trajectory, or 0 for a move without one."""
        needed = np.searchsorted(_LEAPS, 0.7 * TRAJECTORY / self.leap).clip(max=len(_LEAPS) - 1)
        return _LEAPS[needed] * (self.gradients > 0)

    def with_gradients(self, where: np.ndarray) -> "Tuning":
        turning = where & (self.gradients == 0)
        return self._replace(
            gradients=self.gradients + turning, thinning=np.where(turning, 1.0, self.thinning)
        )

    def adapted(
        self, typical: np.ndarray, worst: np.ndarray, length: int, most_moves: int
    ) -> tuple["Tuning", np.ndarray]:
        """After a pass with these correlations between neighbouring states; and a mask of the populations that stalled.

        A correlation ρ after m moves would be ρ^(n/m) after n.
        """
        typical, worst = (np.clip(each, 1e-3, 0.999, dtype=float) for each in (typical, worst))
        shortfall = np.maximum(
            np.log(_most_correlation(length)) / np.log(typical), np.log(_MOST_MEMORY) / length / np.log(worst)
        )
        needed = np.ceil(np.clip(shortfall, 0.5, 4) * self.thinning)
        # A long trajectory counts as several moves.
        most = np.maximum(most_moves // (length * np.maximum(self.leaps() // 8, 1)), 1)
        found = self._replace(thinning=np.minimum(needed, most), correlation=worst**length)
        return found.with_gradients(needed > _MOST_SIMPLE_MOVES), shortfall > 2

    def without_needless_gradients(self) -> "Tuning":
        """A target that is so nearly Normal that the longest steps are almost all accepted needs none."""
        is_easy = (self.leaps() == _LEAPS[0]) & (self.thinning == 1) & (self.acceptance_rate > _EASY)
        return self._replace(
            gradients=self.gradients - is_easy, thinning=np.where(is_easy, _FIRST_THINNING, self.thinning)
        )

"""How parameters move from one time to the next."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from bayesband.core.times import Duration
from bayesband.errors import ModelError

_LARGEST_FACTOR = 1e25


class GaussianStep(NamedTuple):
    """θ' = factor·θ + shift + spread·z, for a standard Normal z.

    `factor` and `spread` are matrices, or their diagonals where each entry moves on its own.
    """

    factor: np.ndarray
    shift: np.ndarray
    spread: np.ndarray

    @property
    def is_entrywise(self) -> bool:
        return self.factor.ndim == 1

    def of(self, entries: np.ndarray) -> "GaussianStep":
        """The step of some entries, which must not depend on the others."""
        block = entries if self.is_entrywise else np.ix_(entries, entries)
        return GaussianStep(self.factor[block], self.shift[entries], self.spread[block])

    def as_matrices(self) -> "GaussianStep":
        return (
            GaussianStep(np.diag(self.factor), self.shift, np.diag(self.spread))
            if self.is_entrywise
            else self
        )

    def draw(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """θ has the axes (batch, parameter)."""
        noise = rng.standard_normal(theta.T.shape)
        if self.is_entrywise:
            return theta * self.factor + self.shift + noise.T * self.spread
        return (self.factor @ theta.T + self.spread @ noise).T + self.shift

    def then(self, other: "GaussianStep") -> "GaussianStep":
        if self.is_entrywise:
            spread = np.hypot(other.factor * self.spread, other.spread)
            return GaussianStep(other.factor * self.factor, other.factor * self.shift + other.shift, spread)
        spread = np.linalg.qr(np.hstack([other.factor @ self.spread, other.spread]).T, mode="r").T
        return GaussianStep(other.factor @ self.factor, other.factor @ self.shift + other.shift, spread)

    def repeated(self, count: int) -> "GaussianStep":
        """By squaring, so a long gap costs log(count) products."""
        if count == 1:
            return self
        if np.abs(self.factor).max() > _LARGEST_FACTOR:
            raise ModelError(
                "over this gap the drift grows without limit; give its step a factor of at most 1"
            )
        even = self.then(self).repeated(count // 2)
        return even.then(self) if count % 2 else even


class Chain(NamedTuple):
    """Every value of θ as a row of `states`; and `moves`, the chance of a step from each to each."""

    states: np.ndarray
    moves: np.ndarray


class Drift(Protocol):
    """A Markov chain on θ, whose first state has the model's prior.

    Attributes
    ----------
    every
        How long a step is, if events have times. By default, one unit of numbered times.
    fixed
        The names of the parameters that never move.
    """

    every: Duration | None
    fixed: list[str]

    def advance(self, theta: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of θ so many steps later, with the axes (batch, parameter)."""

    def draws_over(self, steps: int) -> int:
        """How many draws `advance` makes of each entry: one, if the steps have a closed form."""

    @property
    def chances(self) -> np.ndarray:
        """Each entry's chance of a redraw in one step, which is 0 under any other kind of step."""

    @property
    def gaussian(self) -> GaussianStep | None:
        """One step, if it is linear with known Gaussian noise."""

    @property
    def chain(self) -> Chain | None:
        """One step, if θ has few values."""

    @property
    def entries_by_arm(self) -> list[np.ndarray] | None:
        """Each arm's own entries of θ, if the arms provably stay independent under any history."""


def steps_in(rounds: range, rounds_per_step: float) -> int:
    """The steps of drift that follow these rounds, which count from 0. Round t comes after ⌊t / n⌋ steps."""
    # The allowance keeps a quotient such as 0.3 / 0.1 from falling short of its whole number.
    before, after = (math.floor(t / rounds_per_step + 1e-9) for t in (rounds.start, rounds.stop))
    return after - before

"""The distributions that SMC's moves leave unchanged: one for each population of particles."""

from typing import NamedTuple

import numpy as np

from bayesband.core.density import Density, WithGradient
from bayesband.core.model import Model
from bayesband.core.rows import Rows, Totals


class Target(NamedTuple):
    """The posterior given `rows`, with the rest of the prior raised to `power`.

    The rows, and the power, may differ by population. `switches` holds each one's joint value of the model's discrete
    switches, if it is confined to one.
    """

    model: Model
    rows: Rows
    power: np.ndarray | float = 1.0
    switches: np.ndarray | None = None

    @property
    def density(self) -> Density:
        return self.model.density

    def summed(self) -> "Target":
        """The same up to a constant, and quicker to evaluate."""
        return self._replace(rows=Totals.of(self.rows, self.model.traits.least_counts))

    def of(self, populations: np.ndarray) -> "Target":
        power = self.power[populations] if isinstance(self.power, np.ndarray) else self.power
        switches = None if self.switches is None else self.switches[populations]
        return Target(self.model, self.rows.of_populations(populations), power, switches)

    def moving(self) -> np.ndarray:
        """A mask with the axes (entry, population) of the entries of z that moves must handle.

        The others are switches; or they are idle, and integrated out.
        """
        moving = ~self.density.idle(self.rows)
        if self.switches is not None:
            moving[self.density.switches.entries] = False
        return moving

    def smooth(self) -> np.ndarray:
        """The positions of the entries that are continuous, and move in some population."""
        return np.flatnonzero(self.moving().any(axis=1) & ~self.density.discrete)

    def log_density(self, each: int, gradient: bool = False, value: bool = True) -> WithGradient:
        """The log density of the moving entries, for `each` values of z in each population, one after another."""
        whole = self.density.given(
            self.summed().rows, each, self.power, idle=False, gradient=gradient, value=value
        )
        if self.switches is None or not self.density.switches.has_mixtures:
            return whole
        switches = self.switches if len(self.switches) == 1 else self.switches.repeat(each)

        def confined(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, slopes = whole(z)
            share, its_slopes = self.density.switches.log_share(z, switches, gradient)
            return values + share, slopes + its_slopes

        return confined


def flat(z: np.ndarray) -> np.ndarray:
    """From the axes (entry, population, particle) to (batch, entry), as a density takes them."""
    return z.reshape(len(z), -1).T


def by_population(z: np.ndarray, populations: int) -> np.ndarray:
    """The inverse of `flat`."""
    return z.T.reshape(z.shape[1], populations, -1)

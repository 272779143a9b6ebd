"""The distribution that SMC's moves leave unchanged."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesband.core.density import Density, WithGradient
from bayesband.core.model import Model
from bayesband.core.rows import Rows


class Target(NamedTuple):
    """The posterior given `rows`, with the rest of the prior raised to `power`. `moves` make up a sweep over it."""

    model: Model
    rows: Rows
    power: float = 1.0
    moves: Sequence[Any] = ()

    @property
    def density(self) -> Density:
        return self.model.density

    def moving(self) -> np.ndarray:
        """A mask of the entries of z that moves must handle. The others are idle, and integrated out."""
        return ~self.density.idle(self.rows)

    def smooth(self) -> np.ndarray:
        """The positions of the moving entries that are continuous."""
        return np.flatnonzero(self.moving() & ~self.density.discrete)

    def log_density(self, batch: int, gradient: bool = False) -> WithGradient:
        """The log density of the moving entries, as a function of about `batch` values of z at a time."""
        return self.density.given(self.rows, batch, self.power, idle=False, gradient=gradient)

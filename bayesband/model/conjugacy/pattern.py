"""What a conjugate family must say about a model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.model.conjugacy.structure import Structure


class Pattern(Protocol):
    """A module that recognises one family. Its *cells* are the entries of the parameters, in order.

    A *design* has a row for each observation: all that the family's update needs besides the outcome. It is
    worked out from the values that `inputs` take when the cells are set to each row of `probes`.
    """

    NAME: str

    def accepts(self, likelihood: Variable, structure: Structure) -> bool:
        """Whether the likelihood is of this family's kind."""

    def inputs(self, likelihood: Variable, structure: Structure) -> list[Variable]:
        """The graphs that the design is read from. Raises NotConjugateError."""

    def prior(self, names: Sequence[str], structure: Structure) -> np.ndarray:
        """The prior, in the table that the family's posterior keeps. Raises NotConjugateError."""

    def probes(self, cells: int) -> np.ndarray: ...

    def design(self, *values: np.ndarray) -> np.ndarray:
        """The design, from each input's values with the axes (probe, observation)."""


def require_positive(name: str, *values: np.ndarray) -> None:
    if not all((np.isfinite(value) & (value > 0)).all() for value in values):
        raise ModelError(
            f'the prior of "{name}" needs positive, finite shapes and scales; '
            "for a value that is known, use a constant in place of the parameter"
        )


def numbered(cells: int) -> np.ndarray:
    """The probe that shows which cell an entry selects."""
    return np.arange(cells, dtype=float)[None]


def scaling_probes(cells: int) -> np.ndarray:
    """The probes that show an entry's known factor, and then its cell."""
    return np.vstack([np.ones(cells), 2.0 + np.arange(cells)])


def cell_and_factor(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Read `scaling_probes` of entries that are proportional to a cell."""
    ratio = np.divide(values[1], values[0], out=np.full(values.shape[1], 2.0), where=values[0] != 0)
    return np.rint(ratio - 2), values[0]

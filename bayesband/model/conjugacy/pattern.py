"""What a conjugate family must say about a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.model.conjugacy.structure import Structure


def _always_right(prior: np.ndarray, design: np.ndarray | None) -> None:
    """For a family whose graph alone settles that it is conjugate."""


@dataclass(frozen=True)
class Pattern:
    """How one conjugate family is recognised. Its *cells* are the entries of the parameters, in order.

    A *design* has a row for each observation: all that the family's update needs besides the outcome. It is
    worked out from the values that `inputs` take when the cells are set to each row of `probes`.

    Attributes
    ----------
    accepts
        Whether a likelihood is of this family's kind.
    inputs
        The graphs that a likelihood's design is read from. Raises NotConjugateError.
    prior
        The prior of the named parameters, in the table that the family's posterior keeps. Raises NotConjugateError.
    probes
        Values for this many cells, with the axes (probe, cell).
    design
        The design, from each input's values with the axes (probe, observation).
    confirm
        Checks the prior against the design, which is None if it varies with the context. Raises NotConjugateError.
    greatest
        The greatest possible outcome of each row of a design, if a context can limit it.
    is_positive
        Whether an outcome of 0, at the edge of its support, is impossible.
    """

    name: str
    accepts: Callable[[Variable, Structure], bool]
    inputs: Callable[[Variable, Structure], list[Variable]]
    prior: Callable[[Sequence[str], Structure], np.ndarray]
    probes: Callable[[int], np.ndarray]
    design: Callable[..., np.ndarray]
    confirm: Callable[[np.ndarray, np.ndarray | None], None] = _always_right
    greatest: Callable[[np.ndarray], np.ndarray] | None = None
    is_positive: bool = False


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

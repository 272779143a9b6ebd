"""Gaussian parameters, means affine in them, and known noise.

The table is [R | Rm], where R is upper triangular, RᵀR is the precision and m the mean. A design row is
(features..., offset, noise).
"""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from pytensor.graph.basic import Variable

from bayesband.errors import LimitError, ModelError
from bayesband.graph.graphs import arguments
from bayesband.limits import require_memory
from bayesband.model.conjugacy import normal
from bayesband.model.conjugacy.pattern import Pattern, require_positive
from bayesband.model.conjugacy.structure import NotConjugateError, Structure

NAME = "linear-Gaussian"
MOST_PARAMETERS = 10_000
_TABLES = 7  # Arrays of its table's size that an agent holds at once.
accepts = normal.accepts


def inputs(likelihood: Variable, structure: Structure) -> list[Variable]:
    if not structure.affine(arguments(likelihood)[0]):
        raise NotConjugateError("the mean is not affine in the parameters")
    return arguments(likelihood)


def prior(names: Sequence[str], structure: Structure) -> np.ndarray:
    priors = {name: structure.prior(name, "Normal", "MvNormal") for name in names}
    if (count := len(structure.parameters.positions(names))) > MOST_PARAMETERS:
        raise LimitError(
            f"a linear model may have {MOST_PARAMETERS:,} parameters, not {count:,}; use fewer features"
        )
    require_memory(_TABLES * 8 * count**2, f"a linear model with {count:,} parameters", "use fewer features")
    roots = []
    means = []
    for name, (kind, (mean, spread)) in priors.items():
        means.append(structure.entries(name, mean)[:, 0])
        if kind == "Normal":
            require_positive(name, spread)
            roots.append(np.diag(1 / structure.entries(name, spread)[:, 0]))
            continue
        shape = structure.parameters.layout.shapes[name]
        covariances = np.broadcast_to(spread, (*shape, shape[-1])).reshape(-1, shape[-1], shape[-1])
        try:
            # With Σ = UUᵀ for an upper triangular U, R is U⁻¹.
            uppers = [scipy.linalg.cholesky(each[::-1, ::-1], lower=True)[::-1, ::-1] for each in covariances]
        except ValueError:
            raise ModelError(
                f'the covariance of "{name}" is not positive definite; add a small number to its diagonal'
            ) from None
        roots += [scipy.linalg.solve_triangular(upper, np.eye(len(upper))) for upper in uppers]
    root = scipy.linalg.block_diag(*roots)
    return np.column_stack([root, root @ np.concatenate(means)])


# Large, so that the offset costs the features no digits; a power of two, so that dividing is exact.
_STEP = 2.0**60


def probes(cells: int) -> np.ndarray:
    return _STEP * np.eye(cells + 1, cells)


def design(mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    rows = np.empty((mean.shape[1], len(mean) + 1))
    rows[:, :-2] = ((mean[:-1] - mean[-1]) / _STEP).T
    rows[:, -2] = mean[-1]
    rows[:, -1] = normal.checked_noise(sigma[0])
    return rows


PATTERN = Pattern(NAME, accepts, inputs, prior, probes, design)

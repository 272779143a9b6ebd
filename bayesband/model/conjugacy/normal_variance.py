"""Normal outcomes with unknown variance v, under its conjugate prior.

v is InverseGamma(a, b), or its reciprocal is Gamma, and each mean is Normal(m, v/κ). A mean's cell holds
(m, κ, v's cell). A variance's cell holds (a, b, -1), and a precision's (a, b, -2). A design row is
(the mean's cell, v's cell, c), for noise of variance c·v.

An Exponential prior on a precision, with a rate below `LEAST_RATE`, is flat on any scale that data have. Its cell holds
(a, b, `SCALE_FREE`), and its posterior takes a scale from the other arms.
"""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.graph.graphs import arguments, family, value_of
from bayesband.graph.program import Program
from bayesband.model.conjugacy.gamma import shape_and_rate
from bayesband.model.conjugacy.pattern import Pattern, cell_and_factor, require_positive, scaling_probes
from bayesband.model.conjugacy.structure import NotConjugateError, Structure

NAME = "Normal-InverseGamma"
LEAST_RATE = 1e-20
SCALE_FREE = -3.0
probes = scaling_probes
_REFUSAL = "the noise is unknown, and its prior and the mean's are not Normal-InverseGamma"


def accepts(likelihood: Variable, structure: Structure) -> bool:
    return family(likelihood) == "Normal" and not structure.known(arguments(likelihood)[1])


def _variance_terms(sigma: Variable, structure: Structure) -> list[Variable]:
    """A graph proportional to the variance's cell, and the variance itself."""
    kinds = {family(structure.parameters.priors[name]) for name in structure.parameters.used_by(sigma)}
    power = structure.power(sigma)
    if not (
        (power == 0.5 and kinds == {"InvGamma"}) or (power == -0.5 and kinds <= {"Gamma", "Exponential"})
    ):
        raise NotConjugateError(_REFUSAL)
    return [sigma ** (1 / power), sigma**2]


def inputs(likelihood: Variable, structure: Structure) -> list[Variable]:
    mean, sigma = arguments(likelihood)
    kinds = {family(structure.parameters.priors[name]) for name in structure.parameters.used_by(mean)}
    if not structure.selects(mean) or kinds != {"Normal"}:
        raise NotConjugateError(_REFUSAL)
    return [mean, *_variance_terms(sigma, structure)]


def prior(names: Sequence[str], structure: Structure) -> np.ndarray:
    parameters = structure.parameters
    rows = []
    positions = parameters.positions(names)
    theta = np.ones((2, parameters.size))
    theta[:, positions] = probes(len(positions))
    for name in names:
        if family(parameters.priors[name]) == "Normal":
            centre, sigma = arguments(parameters.priors[name])
            if not structure.known(centre) or not set(parameters.used_by(sigma)) <= set(names):
                raise NotConjugateError(_REFUSAL)
            graphs = [
                pt.broadcast_to(g, parameters.layout.shapes[name]) for g in _variance_terms(sigma, structure)
            ]
            scaled, variance = (each.reshape(2, -1) for each in Program([parameters.layout], graphs)(theta))
            require_positive(name, variance)
            centres = structure.entries(name, value_of(centre))
            rows.append(np.column_stack([centres, 1 / variance[0], cell_and_factor(scaled)[0]]))
        elif family(parameters.priors[name]) == "InvGamma":
            _, given = structure.prior(name, "InvGamma")
            require_positive(name, *given)
            rows.append(structure.entries(name, *given, -1.0))
        else:
            shape, rate = shape_and_rate(name, structure).T
            rows.append(
                np.column_stack([shape, rate, np.where((shape == 1) & (rate < LEAST_RATE), SCALE_FREE, -2.0)])
            )
    return np.vstack(rows)


def design(mean: np.ndarray, scaled: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.column_stack([mean[1] - 2, cell_and_factor(scaled)[0], variance[0]])


def confirm(table: np.ndarray, design: np.ndarray | None) -> None:
    """The noise and the mean's prior must share one variance. With contexts, that takes a single variance."""
    if design is None:
        shared = np.count_nonzero(table[:, 2] < 0) == 1
    else:
        shared = bool((table[design[:, 0].astype(int), 2] == design[:, 1]).all())
    if not shared:
        raise NotConjugateError("an arm's noise and its mean's prior do not provably share one variance")


PATTERN = Pattern(NAME, accepts, inputs, prior, probes, design, confirm=confirm)

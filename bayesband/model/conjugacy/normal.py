"""Independent Normal means with known noise. A cell holds (mean, precision); a design row, (cell, noise)."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.graph.graphs import arguments, family
from bayesband.model.conjugacy.pattern import Pattern, numbered, require_positive
from bayesband.model.conjugacy.structure import NotConjugateError, Structure

NAME = "Normal-Normal"
probes = numbered


def accepts(likelihood: Variable, structure: Structure) -> bool:
    return family(likelihood) == "Normal" and structure.known(arguments(likelihood)[1])


def inputs(likelihood: Variable, structure: Structure) -> list[Variable]:
    if not structure.selects(arguments(likelihood)[0]):
        raise NotConjugateError("the mean is a function of the parameters, not one of them")
    return arguments(likelihood)


def prior(names: Sequence[str], structure: Structure) -> np.ndarray:
    rows = []
    for name in names:
        _, (mean, sigma) = structure.prior(name, "Normal")
        require_positive(name, sigma)
        rows.append(structure.entries(name, mean, sigma**-2.0))
    return np.vstack(rows)


def checked_noise(sigma: np.ndarray) -> np.ndarray:
    if not 0 < sigma.min(initial=1) <= sigma.max(initial=1) < np.inf:
        raise ModelError("the outcome's sigma must be positive and finite")
    return sigma


def design(mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return np.column_stack([mean[0], checked_noise(sigma[0])])


PATTERN = Pattern(NAME, accepts, inputs, prior, probes, design)

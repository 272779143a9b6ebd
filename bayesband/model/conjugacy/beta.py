"""Beta priors with Bernoulli or Binomial outcomes. A cell holds (α, β); a design row, (cell, trials)."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import DataError
from bayesband.graph.graphs import arguments, constant, family
from bayesband.model.conjugacy.pattern import Pattern, numbered, require_positive
from bayesband.model.conjugacy.structure import NotConjugateError, Structure

NAME = "Beta-Binomial"
probes = numbered


def accepts(likelihood: Variable, structure: Structure) -> bool:
    return family(likelihood) in ("Bernoulli", "Binomial")


def inputs(likelihood: Variable, structure: Structure) -> list[Variable]:
    *trials, chance = arguments(likelihood)
    if not structure.selects(chance) or not structure.known(*trials):
        raise NotConjugateError("the chance of success is a function of the parameters, not one of them")
    return [chance, *(trials or [constant(1)])]


def prior(names: Sequence[str], structure: Structure) -> np.ndarray:
    rows = []
    for name in names:
        kind, (first, second) = structure.prior(name, "Beta", "Uniform")
        if kind == "Uniform":
            if (first != 0).any() or (second != 1).any():
                raise NotConjugateError(f'the Uniform prior of "{name}" does not run from 0 to 1')
            first = second
        require_positive(name, first, second)
        rows.append(structure.entries(name, first, second))
    return np.vstack(rows)


def design(chance: np.ndarray, trials: np.ndarray) -> np.ndarray:
    if ((trials < 0) | (trials % 1 != 0)).any():
        raise DataError("a Binomial's n must be a whole number from 0 up; check the model and the context")
    return np.column_stack([chance[0], trials[0]])


def greatest(design: np.ndarray) -> np.ndarray:
    """The greatest possible outcome of each row, which may depend on its context."""
    return design[..., 1]


PATTERN = Pattern(NAME, accepts, inputs, prior, probes, design, greatest=greatest)

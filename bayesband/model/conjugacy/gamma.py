"""Gamma priors on the rate of Poisson, Exponential or known-shape Gamma outcomes.

A cell holds (shape, rate). A design row is (cell, factor, shape): the outcome's rate is the factor times the
cell, and a shape of -1 marks a Poisson outcome.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.graph.graphs import arguments, constant, family
from bayesband.model.conjugacy.pattern import Pattern, cell_and_factor, require_positive, scaling_probes
from bayesband.model.conjugacy.structure import NotConjugateError, Structure

NAME = "Gamma-rate"
probes = scaling_probes


def accepts(likelihood: Variable, structure: Structure) -> bool:
    return family(likelihood) in ("Poisson", "Exponential", "Gamma")


def inputs(likelihood: Variable, structure: Structure) -> list[Variable]:
    *shape, last = arguments(likelihood)
    counts = family(likelihood) == "Poisson"
    rate = last if counts else 1 / last
    if structure.power(rate) != 1 or not structure.known(*shape):
        raise NotConjugateError(
            "the outcome's rate is not a known multiple of one parameter, with a known shape"
        )
    return [rate, *(shape or [constant(-1 if counts else 1)])]


def shape_and_rate(name: str, structure: Structure) -> np.ndarray:
    kind, given = structure.prior(name, "Gamma", "Exponential")
    require_positive(name, *given)
    return structure.entries(name, given[0] if kind == "Gamma" else 1.0, 1 / given[-1])


def prior(names: Sequence[str], structure: Structure) -> np.ndarray:
    return np.vstack([shape_and_rate(name, structure) for name in names])


def design(rate: np.ndarray, shape: np.ndarray) -> np.ndarray:
    cell, factor = cell_and_factor(rate)
    if not (factor >= 0).all():
        raise ModelError("the outcome's rate is negative; its known factor must be at least 0")
    return np.column_stack([cell, factor, shape[0]])


def greatest(design: np.ndarray) -> np.ndarray:
    """With no exposure there are no events."""
    return np.where(design[..., 1] > 0, np.inf, 0.0)


PATTERN = Pattern(NAME, accepts, inputs, prior, probes, design, greatest=greatest)

"""Dirichlet priors with Categorical outcomes.

A cell holds (concentration, number of categories). A design row holds the first cell of its Dirichlet.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.compat import index_tuple
from bayesband.graph.graphs import arguments, family, op_name
from bayesband.model.conjugacy.pattern import Pattern, numbered, require_positive
from bayesband.model.conjugacy.structure import NotConjugateError, Structure

NAME = "Dirichlet-Categorical"
probes = numbered


def accepts(likelihood: Variable, structure: Structure) -> bool:
    return family(likelihood) == "Categorical"


def _keeps_last_axis(graph: Variable) -> bool:
    """Whether a selection takes whole rows, in order."""
    if graph.owner is None:
        return True
    name, (first, *others) = op_name(graph), graph.owner.inputs
    if name == "Join":
        parts = [each for each in graph.owner.inputs if each.ndim]
        return all(
            p.type.shape[-1] == graph.type.shape[-1] is not None and _keeps_last_axis(p) for p in parts
        )
    if name == "DimShuffle":
        kept = graph.owner.op.new_order[-1] == first.ndim - 1
    elif name in GATHERS:
        index = index_tuple(graph.owner.op, others)
        kept = len(index) < first.ndim or (isinstance(index[-1], slice) and index[-1] == slice(None))
    else:
        kept = name in (*VIEWS, "Alloc")
    return kept and _keeps_last_axis(first)


def inputs(likelihood: Variable, structure: Structure) -> list[Variable]:
    [chances] = arguments(likelihood)
    if not (structure.selects(chances) and _keeps_last_axis(chances)):
        raise NotConjugateError("the categories' chances are a function of the parameters, not one of them")
    return [chances[..., 0]]


def prior(names: Sequence[str], structure: Structure) -> np.ndarray:
    rows = []
    for name in names:
        _, [concentration] = structure.prior(name, "Dirichlet")
        require_positive(name, concentration)
        rows.append(structure.entries(name, concentration, structure.parameters.layout.shapes[name][-1]))
    return np.vstack(rows)


def design(first: np.ndarray) -> np.ndarray:
    return first.T.copy()


PATTERN = Pattern(NAME, accepts, inputs, prior, probes, design)

"""The layers of a location-scale hierarchy, read from the model's graph.

A *layer* is a parameter z whose entries each have a prior with a `location` and a `scale`, and reach the data
as a *value*, intercept + slope·z. All four may depend on other parameters, and the scale or the slope does:

    written as                      location   scale    intercept   slope
    Normal(centre, spread)          centre     spread   0           1
    centre + spread * Normal()      0          1        centre      spread

A Beta or a Gamma has those of its logit or its log. A layer only suggests coordinates to move in. One that is missed
or misread costs speed, and biases nothing.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort

from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.graphs import Rebuilder, arguments, constant, depends, family, op_name, shape_of, sources
from bayesband.graph.program import Program
from bayesband.model.reading.parameters import Parameters

_ON_THE_LINE = ("Normal", "StudentT", "Laplace", "Cauchy", "Logistic", "Gumbel")
_TRANSFORMED = ("LogNormal", "LogitNormal", "Beta", "Gamma")

_ADDITIVE = ("Add", "Sub")
_LINEAR_IN_THE_FIRST = ("Neg", "TrueDiv", "Identity", "Cast", "DimShuffle", *VIEWS, *GATHERS)


class Layer(NamedTuple):
    """A parameter's name, and four graphs of the other parameters, each with that parameter's shape."""

    name: str
    location: Variable
    scale: Variable
    intercept: Variable
    slope: Variable

    @property
    def graphs(self) -> tuple[Variable, ...]:
        return self.location, self.scale, self.intercept, self.slope


def read_layers(parameters: Parameters, distributions: Sequence[Variable]) -> list[Layer]:
    """Layers of which none reads another, the largest first. `distributions` are those of the data."""
    # Contexts and outcomes change from one pull to the next, so no coefficient may read them.
    leaves = [each for each in sources(distributions) if not each.owner and not isinstance(each, Constant)]
    by_round = [leaf for leaf in leaves if leaf not in parameters.symbols.values()]
    sizes = {name: math.prod(shape) for name, shape in parameters.layout.shapes.items()}
    excluded = (*parameters.parents, *parameters.irregular)
    candidates = [name for name, size in sizes.items() if size > 1 and name not in excluded]
    layers: list[Layer] = []
    for name in sorted(candidates, key=lambda name: -sizes[name]):
        if any(name in parameters.used_by(*layer.graphs) for layer in layers):
            continue
        taken = [parameters.symbols[layer.name] for layer in layers]
        layer = _read_layer(parameters, name, distributions, [*by_round, *taken])
        if layer and parameters.used_by(layer.scale, layer.slope):
            layers.append(layer)
    return layers


def _read_layer(
    parameters: Parameters, name: str, distributions: Sequence[Variable], barred: Collection[Variable]
) -> Layer | None:
    prior = parameters.priors[name]
    symbol = parameters.symbols[name]
    is_transformed = parameters.transforms[name] is not None
    if family(prior) not in (_TRANSFORMED if is_transformed else _ON_THE_LINE):
        return None
    zeros = constant(np.zeros(symbol.type.shape))
    location, scale = _location_and_scale(prior)
    intercept = zeros
    slope = zeros + 1
    if not is_transformed:
        affine = _last_affine(symbol, distributions, barred)
        intercept, slope = _coefficients(parameters, symbol, affine) or (intercept, slope)
    graphs = [
        pt.specify_shape(zeros + each, zeros.type.shape) for each in (location, scale, intercept, slope)
    ]
    return Layer(name, *graphs)


def _location_and_scale(prior: Variable) -> tuple[Variable, Variable]:
    """On the unconstrained scale. A Beta's logit is the difference of the logs of two Gammas."""
    *_, first, second = arguments(prior)
    if family(prior) not in ("Beta", "Gamma"):
        return first, second
    mean, variance = _moments_of_a_log_gamma(first)
    other_mean, other_variance = (
        _moments_of_a_log_gamma(second) if family(prior) == "Beta" else (-pt.log(second), 0)
    )
    return mean - other_mean, pt.sqrt(variance + other_variance)


def _moments_of_a_log_gamma(shape: Variable) -> tuple[Variable, Variable]:
    """Close to the digamma and trigamma functions, and far quicker."""
    return pt.log(shape + 0.5) - 1 / shape, 1 / (shape + 0.5) + 1 / shape**2


class _Affine(NamedTuple):
    """A variable that is affine in a parameter, and the same without the terms that are added to it."""

    value: Variable
    linear: Variable


def _last_affine(
    symbol: Variable, distributions: Sequence[Variable], barred: Collection[Variable]
) -> _Affine:
    """The last variable on the way to the data in which each entry is affine in one entry of `symbol`."""
    linear = {symbol: symbol}
    for node in toposort(distributions):
        positions = [position for position, operand in enumerate(node.inputs) if operand in linear]
        if len(positions) != 1:
            continue
        kind = op_name(node.outputs[0])
        is_affine = kind in (*_ADDITIVE, "Mul") or (kind in _LINEAR_IN_THE_FIRST and positions == [0])
        others = [operand for operand in node.inputs if operand not in linear]
        if not is_affine or any(depends(operand, [symbol, *barred]) for operand in others):
            continue
        operands = dict(linear)
        if kind in _ADDITIVE:
            operands |= {operand: constant(np.zeros(shape_of(operand))) for operand in others}
        linear[node.outputs[0]] = node.op(*(operands.get(operand, operand) for operand in node.inputs))
    return _Affine(*linear.popitem())


def _coefficients(
    parameters: Parameters, symbol: Variable, affine: _Affine
) -> tuple[Variable, Variable] | None:
    """The intercept and slope of each entry of `symbol` in the first entry of the value that reads it."""
    shape = symbol.type.shape
    labels = np.arange(1.0, math.prod(shape) + 1)

    def at(graph: Variable, entries: np.ndarray) -> Variable:
        return Rebuilder({symbol: constant(entries.reshape(shape))})(graph).ravel()

    intercept = at(affine.value, np.zeros_like(labels))
    slope = at(affine.linear, np.ones_like(labels))
    # With each entry set to its own label, the value tells which one it reads, whatever the other parameters.
    telling = Program([parameters.layout], [at(affine.linear, labels) / slope])
    read = np.round(telling(np.full((1, parameters.size), 0.7))[0][0])
    found, first = np.unique(read, return_index=True)
    if not np.array_equal(found, labels):
        return None
    if np.array_equal(read, labels):
        return intercept.reshape(shape), slope.reshape(shape)
    return intercept[first].reshape(shape), slope[first].reshape(shape)

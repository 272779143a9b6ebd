"""A hierarchy's layers as functions of z, with the gradients that a change of coordinates needs."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.model.layers import Layer
from bayesband.model.parameters import Parameters
from bayesband.model.program import Layout, Program, flatten


class Coefficients(NamedTuple):
    """An entry's prior has a `location` and a `scale`, and the data read intercept + slope·z.

    Each has the axes (batch, entry).
    """

    location: np.ndarray
    scale: np.ndarray
    intercept: np.ndarray
    slope: np.ndarray


class Hierarchy:
    """`entries` are the layers' positions in z. No coefficient depends on any of them.

    It `is_whole_model` if every other parameter is a scalar that a coefficient reads.
    """

    def __init__(
        self,
        parameters: Parameters,
        layers: Sequence[Layer],
        layout: Layout,
        in_z: Callable[[Variable], Variable],
    ) -> None:
        self._layout = layout
        read = parameters.used_by(*(graph for layer in layers for graph in layer.graphs))
        others = layout.shapes.keys() - {layer.name for layer in layers}
        self.is_whole_model = all(name in read and math.prod(layout.shapes[name]) == 1 for name in others)
        self.entries = np.concatenate([np.arange(layout.size)[layout.spans[layer.name]] for layer in layers])
        self._graphs = [
            pt.concatenate([in_z(graph).ravel() for graph in graphs])
            for graphs in zip(*(layer.graphs for layer in layers), strict=True)
        ]
        self._coefficients = Program([layout], self._graphs)

    def coefficients(self, z: np.ndarray) -> Coefficients:
        return Coefficients(*self._coefficients(z))

    def pull_back(self, z: np.ndarray, gradient: Coefficients) -> np.ndarray:
        """The gradient in z of a function of the coefficients, from its gradient in them."""
        return flatten(self._chain_rule(z, *(part.T for part in gradient)), len(z))

    @cached_property
    def _chain_rule(self) -> Program:
        given = [pt.tensor(name, shape=self.entries.shape, dtype="float64") for name in Coefficients._fields]
        product = sum((part * graph).sum() for part, graph in zip(given, self._graphs, strict=True))
        symbols = list(self._layout.symbols.values())
        slopes = pytensor.grad(product, symbols, disconnected_inputs="ignore", null_gradients="return")
        usable = [s if hasattr(s, "dtype") else z.zeros_like() for s, z in zip(slopes, symbols, strict=True)]
        return Program([self._layout, *given], usable)

"""A hierarchy's layers as functions of z, with the gradients that a change of coordinates needs."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.graph.gradients import with_gradients
from bayesband.graph.graphs import simplified
from bayesband.graph.program import Layout, Program, flatten
from bayesband.model.density.layers import Layer
from bayesband.model.reading.parameters import Parameters


class Hierarchy:
    """A model's layers, side by side.

    An entry's prior has a location and a scale, and the data read intercept + slope·z. Those are its *coefficients*.

    Attributes
    ----------
    entries
        The layers' positions in z. No coefficient depends on any of them.
    layer_of
        The number of each entry's layer.
    centres, spreads
        Masks of z: the entries that shift the layers, and those that stretch them.
    """

    def __init__(
        self,
        parameters: Parameters,
        layers: Sequence[Layer],
        layout: Layout,
        in_z: Callable[[Variable], Variable],
    ) -> None:
        self._layout = layout
        sizes = {name: math.prod(shape) for name, shape in layout.shapes.items()}
        owners = np.repeat(list(sizes), list(sizes.values()))
        self.entries = np.concatenate([np.flatnonzero(owners == layer.name) for layer in layers])
        self.layer_of = np.repeat(np.arange(len(layers)), [sizes[layer.name] for layer in layers])
        centres = parameters.used_by(
            *(each for layer in layers for each in (layer.location, layer.intercept))
        )
        spreads = parameters.used_by(*(each for layer in layers for each in (layer.scale, layer.slope)))
        self.spreads = np.isin(owners, spreads)
        # A non-centred intercept still holds the spread, times an offset of 0.
        self.centres = np.isin(owners, centres) & ~self.spreads
        self._graphs = simplified(
            *(
                pt.concatenate([in_z(graph).ravel() for graph in graphs])
                for graphs in zip(*(layer.graphs for layer in layers), strict=True)
            )
        )
        self._coefficients = Program([layout], self._graphs)

    def coefficients(self, z: np.ndarray) -> np.ndarray:
        """With the axes (coefficient, entry, batch)."""
        found = np.empty((len(self._graphs), len(self.entries), len(z)))
        for row, values in zip(found, self._coefficients.as_rule(*self._layout.split(z)), strict=True):
            row[...] = values
        return found

    def pull_back(self, z: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient in z of a function of the coefficients, from its gradient in them."""
        return flatten(self._chain_rule(z, *gradient), len(z))

    @cached_property
    def _chain_rule(self) -> Program:
        given = [pt.tensor(shape=self.entries.shape, dtype="float64") for _ in self._graphs]
        product = sum((part * graph).sum() for part, graph in zip(given, self._graphs, strict=True))
        symbols = list(self._layout.symbols.values())
        return Program([self._layout, *given], with_gradients(product, symbols)[1:])

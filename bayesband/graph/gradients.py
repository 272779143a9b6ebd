"""Gradients of graphs, in numerically stable forms."""

from collections.abc import Sequence

import pytensor
from pytensor.graph.basic import Variable

from bayesband.graph.graphs import Rebuilder, rewritten


def gradients(graph: Variable, symbols: Sequence[Variable]) -> list[Variable]:
    """One for each symbol, which is zero where PyTensor knows of none."""
    slopes = pytensor.grad(graph, symbols, disconnected_inputs="ignore", null_gradients="return")
    return [
        slope if hasattr(slope, "dtype") else symbol.zeros_like()
        for slope, symbol in zip(slopes, symbols, strict=True)
    ]


def with_gradients(graph: Variable, symbols: Sequence[Variable]) -> list[Variable]:
    """A graph that is already simplified, and then its gradients, simplified too."""
    copy = Rebuilder()  # The rewrites work in place.
    return rewritten([copy(each) for each in (graph, *gradients(graph, symbols))])

"""Gradients of graphs, in numerically stable forms."""

from collections.abc import Sequence

import pytensor
from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.basic import WalkingGraphRewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.rewriting.math import local_zero_div

from bayesband.graph.graphs import REWRITES, Rebuilder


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
    outputs = [copy(each) for each in (graph, *gradients(graph, symbols))]
    # Under PyMC 5, rewriting 0 / x among the others never ends for a negative binomial. So it runs once, last.
    zero_numerators = WalkingGraphRewriter(local_zero_div, ignore_newtrees=True)
    return list(rewrite_graph(outputs, REWRITES, custom_rewrite=zero_numerators, exclude=["local_zero_div"]))

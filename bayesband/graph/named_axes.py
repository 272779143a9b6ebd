"""Graphs whose axes have names, as `pymc.dims` makes them, in plain tensors."""

from collections.abc import Mapping

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bayesband.graph.graphs import Rebuilder, arguments, is_random, op_name, shape_of, unwrap


def has_named_axes(variable: Variable) -> bool:
    return type(variable.type).__name__ == "XTensorType"


def lowered(graph: Variable, known: Mapping[Variable, Variable]) -> Variable:
    """A plain graph, which reads the plain variables in `known` in place of their keys."""
    leaves = list(ancestors([graph], blockers=known))
    if not any(map(has_named_axes, leaves)):
        return graph_replace(graph, {old: known[old] for old in leaves if old in known}, strict=False)
    from pytensor.xtensor.basic import tensor_from_xtensor, xtensor_from_tensor  # It warns on import.

    plain = {old: known[old] for old in leaves if old in known}
    plain |= {
        old: pt.constant(old.data) for old in leaves if isinstance(old, Constant) and has_named_axes(old)
    }
    if graph in plain:
        return plain[graph]
    # The rewrites copy all that they see, and the known variables must stay the same objects.
    stand_ins = {old: new.type() for old, new in plain.items()}
    named = {
        old: xtensor_from_tensor(new, old.type.dims) if has_named_axes(old) else new
        for old, new in stand_ins.items()
    }
    graph = unwrap(graph_replace(graph, named, strict=False))
    graph = tensor_from_xtensor(graph) if has_named_axes(graph) else graph
    [graph] = pytensor.graph.basic.clone(
        [*stand_ins.values()], [graph], copy_inputs=False, copy_orphans=False
    )[1]
    graph = rewrite_graph(graph, include=("lower_xtensor",), clone=False)
    generators = {
        each: pytensor.shared(np.random.default_rng(0))
        for each in ancestors([graph])
        if op_name(each) == "XRNGToRNG" and isinstance(each.type, RandomType)
    }
    return graph_replace(graph, {stand_ins[old]: plain[old] for old in plain} | generators, strict=False)


def as_distribution(graph: Variable) -> Variable:
    """A lowered random variable, with any reordering of its axes moved into its arguments."""
    inner = unwrap(graph)
    order = list(range(graph.ndim))
    while op_name(inner) == "DimShuffle" and inner.owner.inputs[0].ndim == graph.ndim:
        order = [inner.owner.op.new_order[axis] for axis in order]
        inner = unwrap(inner.owner.inputs[0])
    if not (is_random(inner) and isinstance(inner.owner.op, RandomVariable) and not inner.owner.op.ndim_supp):
        return inner if order == sorted(order) else graph
    op = inner.owner.op
    given = [
        pt.atleast_Nd(each, n=graph.ndim + core).dimshuffle(*order, *range(graph.ndim, graph.ndim + core))
        for each, core in zip(arguments(inner), op.ndims_params, strict=True)
    ]
    size = pt.constant(np.array(shape_of(Rebuilder()(graph)), np.int64))
    return op.make_node(inner.owner.inputs[0], size, *given).outputs[1]

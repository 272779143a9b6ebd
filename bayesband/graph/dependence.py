"""Which entries of some arrays each entry of a graph can depend on, from the graph's structure alone.

Each entry carries the first and the last position that it reads in each array. An op that only moves entries moves
those positions too, and an op that combines entries takes their whole range. Any other op is taken to read everything,
so a dependence may be overstated, but is never missed.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise

from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.compat import first_joined, index_tuple
from bayesband.graph.elementwise import wide
from bayesband.graph.program import constant_value, rule

_UNREAD = 1 << 60
_MOVE_THEIR_FIRST = ("DimShuffle", "Reshape", "Alloc", "CheckParameterValue", "Assert", *VIEWS, *GATHERS)
_ALONG_AN_AXIS = ("Softmax", "LogSoftmax", "LogSumExp")


class Reads(NamedTuple):
    """Flat positions, with the axes (entry of the graph, array). Both are -1 for an array that is not read."""

    first: np.ndarray
    last: np.ndarray


class _Traced(NamedTuple):
    """A variable's value at some inputs, which gives its shape, and whether that value is the same at any.

    The last axis of `ends` holds each array's first position, and then minus each one's last. So a minimum joins both.
    """

    value: Any
    ends: np.ndarray
    is_fixed: bool


def entries_read(
    graphs: Sequence[Variable], arrays: Sequence[Variable], others: Sequence[Variable]
) -> list[Reads]:
    """For each graph. `others` are its remaining inputs, and all have known shapes."""
    count = len(arrays)
    known = {}
    for number, symbol in enumerate([*arrays, *others]):
        value = np.zeros((*symbol.type.shape, 1), wide(symbol.dtype))
        ends = np.full((value.size, 2 * count), _UNREAD)
        if number < count:
            ends[:, number] = np.arange(value.size)
            ends[:, count + number] = -np.arange(value.size)
        known[symbol] = _Traced(value, ends.reshape(*symbol.type.shape, -1), is_fixed=False)
    found = []
    for traced in _trace(graphs, known, 2 * count):
        first, minus_last = np.split(traced.ends.reshape(-1, 2 * count), 2, axis=1)
        found.append(Reads(*(np.where(first == _UNREAD, -1, end) for end in (first, -minus_last))))
    return found


@np.errstate(all="ignore")
def _trace(outputs: Sequence[Variable], inputs: Mapping[Variable, _Traced], width: int) -> list[_Traced]:
    known = dict(inputs)

    def traced(variable: Variable) -> _Traced:
        if variable not in known:
            value = constant_value(variable)
            known[variable] = _Traced(value, np.full((*np.shape(value)[:-1], width), _UNREAD), is_fixed=True)
        return known[variable]

    for node in toposort(outputs, blockers=list(inputs)):
        operands = [traced(each) for each in node.inputs]
        if isinstance(node.op, OpFromGraph) and type(node.op).__name__ not in _ALONG_AN_AXIS:
            inner = dict(zip(node.op.inner_inputs, operands, strict=True))
            known.update(zip(node.outputs, _trace(node.op.inner_outputs, inner, width), strict=True))
            continue
        values = rule(node)(*(each.value for each in operands))
        is_shape = type(node.op).__name__ in ("Shape", "Shape_i")
        is_fixed = is_shape or all(each.is_fixed for each in operands)
        for output, value in zip(node.outputs, values if len(node.outputs) > 1 else [values], strict=True):
            ends = _UNREAD if is_fixed else _ends_of(node, operands)
            known[output] = _Traced(value, np.broadcast_to(ends, (*np.shape(value)[:-1], width)), is_fixed)
    return [traced(output) for output in outputs]


def _ends_of(node: Any, operands: Sequence[_Traced]) -> np.ndarray:
    """They broadcast to the shape of the node's output."""
    name = type(node.op).__name__
    first, *rest = operands
    if isinstance(node.op, Elemwise):
        return functools.reduce(np.minimum, (each.ends for each in operands))
    if isinstance(node.op, CAReduce) or name in _ALONG_AN_AXIS:
        axes = np.arange(first.ends.ndim - 1)
        axes = axes if node.op.axis is None else np.atleast_1d(axes[np.array(node.op.axis, int)])
        keeps_its_axes = node.outputs[0].ndim == node.inputs[0].ndim
        return first.ends.min(axis=tuple(axes), keepdims=keeps_its_axes, initial=_UNREAD)
    if name == "MakeVector":
        return np.array([each.ends for each in operands])
    if name == "Join":
        start = first_joined(node)
        return rule(node)(
            *(each.value for each in operands[:start]), *(each.ends for each in operands[start:])
        )
    if name in _MOVE_THEIR_FIRST and all(each.is_fixed for each in rest):
        return rule(node)(first.ends, *(each.value for each in rest))
    if name in GATHERS:
        index = index_tuple(node.op, rest)
        if all(isinstance(entry, _Traced) and isinstance(entry.value, np.ndarray) for entry in index):
            # Each entry of the result reads its own entry of the indices, and any entry of the array.
            of_index = functools.reduce(np.minimum, (entry.ends for entry in index))
            added = range(of_index.ndim - 1, node.outputs[0].ndim)
            return np.minimum(np.expand_dims(of_index, tuple(added)), _all_of([first]))
    return _all_of(operands)


def _all_of(operands: Sequence[_Traced]) -> np.ndarray:
    return np.vstack([each.ends.reshape(-1, each.ends.shape[-1]) for each in operands]).min(axis=0)

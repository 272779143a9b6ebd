"""From a graph over all arms to one over rows, each with its own arm, outcome and context."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.compat import index_tuple
from bayesband.graph.graphs import Rebuilder, depends, op_name, sources, unwrap
from bayesband.graph.program import Layout
from bayesband.graph.rowwise_function import RowwiseFunction

_WHOLE = slice(None)


def pick_arm(
    graph: Variable, arm: Variable, entries: Mapping[Variable, Variable], varying: Collection[Variable]
) -> Variable:
    """``graph[arm]``, computed without the other arms where the ops allow.

    `entries` maps an input over the arms to its entry for this arm. `varying` are the other inputs that
    differ between rows; what depends on neither is computed once for all arms.
    """
    per_row = {*entries, *varying}
    # Where an op stands in the way, every arm is given this arm's entry.
    everywhere = Rebuilder(
        {
            whole: pt.broadcast_to(one, whole.type.shape) if whole.ndim else one
            for whole, one in entries.items()
        }
    )
    memo: dict[tuple[Variable, int], Variable] = {}

    def pick(variable: Variable, axis: int) -> Variable:
        if (variable, axis) not in memo:
            memo[variable, axis] = push(variable, axis)
        return memo[variable, axis]

    def push(variable: Variable, axis: int) -> Variable:
        if variable in entries and axis == 0:
            return entries[variable]
        node = variable.owner
        op = node.op if node and len(node.outputs) == 1 and depends(variable, per_row) else None
        if isinstance(op, Elemwise):
            return op(*(pick(each, axis) for each in node.inputs))
        if isinstance(op, RowwiseFunction) and axis < variable.ndim - 1:
            return op(pick(node.inputs[0], axis))
        if op is not None and op_name(variable) in VIEWS:
            return pick(node.inputs[0], axis)
        if isinstance(op, DimShuffle) and (inner := op.new_order[axis]) != "x":
            order = [a if a == "x" or a < inner else a - 1 for a in op.new_order if a != inner]
            return pick(node.inputs[0], inner).dimshuffle(order)
        if isinstance(op, CAReduce) and op.axis and min(op.axis) > axis:
            return op.clone(axis=tuple(a - 1 for a in op.axis))(pick(node.inputs[0], axis))
        if op is not None and op_name(variable) == "Dot" and variable.ndim == 2:
            left, right = node.inputs
            is_by_row = depends((left, right)[axis], per_row) and not depends((right, left)[axis], per_row)
            if is_by_row or (left.type.shape[1] or np.inf) < (variable.type.shape[axis] or 0):
                if axis == 0:
                    return (pick(left, 0)[:, None] * everywhere(right)).sum(0)
                return (everywhere(left) * pick(right, 1)).sum(1)
        if op is not None and op_name(variable) == "Alloc" and axis == 0 and None not in variable.type.shape:
            value = pt.shape_padleft(node.inputs[0], variable.ndim - node.inputs[0].ndim)
            return pt.broadcast_to(pick(value, 0), variable.type.shape[1:])
        if op is not None and op_name(variable) in GATHERS and axis == 0:
            index = index_tuple(op, node.inputs[1:])
            ranks = [getattr(entry, "ndim", None) for entry in index]
            if 1 in ranks and set(ranks) <= {0, 1}:
                own = (pick(entry, 0) if entry.ndim else everywhere(entry) for entry in index)
                return everywhere(node.inputs[0])[tuple(own)]
        if variable.type.shape[axis] == 1:
            return everywhere(variable).squeeze(axis)
        return everywhere(variable)[(*[_WHOLE] * axis, arm)]

    return pick(graph, 0)


def over_rows(graph: Variable, rows: Mapping[Variable, Variable]) -> Variable:
    """The graph with a new first axis, along which the inputs in `rows` vary."""
    made = dict(rows)
    for node in toposort([graph], blockers=list(rows)):
        if any(each in made for each in node.inputs):
            outputs = _over_rows(node, made)
            for old, new in zip(node.outputs, outputs, strict=True):
                made[old] = new if new.ndim > old.ndim else new[None]
    return made.get(graph, graph[None])


def _over_rows(node: Any, made: Mapping[Variable, Variable]) -> list[Variable]:
    """PyTensor's own vectorisation, except where that would loop over the rows."""
    name = op_name(node.outputs[0])
    first = node.inputs[0]
    if name in ("ScalarFromTensor", "TensorFromScalar"):
        return [made[first]]
    if name == "Dot" and node.outputs[0].ndim == 2 and (first in made) != (node.inputs[1] in made):
        left, right = node.inputs
        if left in made:
            return [pt.tensordot(made[left], right, axes=[[2], [0]])]
        return [pt.tensordot(made[right], left, axes=[[1], [1]]).dimshuffle(0, 2, 1)]
    if name in GATHERS:
        index = [_plain(entry) for entry in index_tuple(node.op, node.inputs[1:])]
        varied = [axis for axis, entry in enumerate(index) if isinstance(entry, Variable) and entry in made]
        if varied and all(index[axis].type.ndim == 0 for axis in varied):
            array = made.get(first, first)
            lead = [pt.arange(array.shape[0])] if first in made else []
            front = [*range(len(lead)), *(axis + len(lead) for axis in varied)]
            array = array.transpose(*front, *(axis for axis in range(array.ndim) if axis not in front))
            taken = array[(*lead, *(made[index[axis]] for axis in varied))]
            rest = [entry for axis, entry in enumerate(index) if axis not in varied]
            whole = all(isinstance(entry, slice) and entry == _WHOLE for entry in rest)
            return [taken if whole else taken[(_WHOLE, *rest)]]
    dummies = [each.type() if each in made else each for each in node.inputs]
    replace = {dummy: made[each] for dummy, each in zip(dummies, node.inputs, strict=True) if each in made}
    fixed = {each: each for each in node.inputs if each not in made and not isinstance(each, Constant)}
    return list(vectorize_graph(node.op.make_node(*dummies).outputs, {**fixed, **replace}))


def _plain(entry: Any) -> Any:
    return entry.data if isinstance(entry, Constant) and isinstance(entry.data, slice) else entry


class RowInputs:
    """The symbols for a table of rows: each has an arm, a flat outcome and a flat context."""

    def __init__(self, outcomes: Layout, contexts: Layout) -> None:
        self._outcomes = outcomes
        self._contexts = contexts
        self._entries = Layout({name: shape[1:] for name, shape in outcomes.shapes.items()})
        self.arms = pt.lvector("arms")
        self.values = pt.tensor("values", shape=(None, self._entries.size), dtype="float64")
        self.contexts = pt.tensor("contexts", shape=(None, contexts.size), dtype="float64")
        self.symbols = [self.arms, self.values, self.contexts]

    def _one_row(
        self,
        over_arms: Variable,
        unshared: Collection[Variable],
        own: Mapping[Variable, Variable] | None = None,
    ) -> tuple[Variable, Variable]:
        arm = pt.lscalar("arm")
        entries = dict(zip(self._outcomes.symbols.values(), self._entries.symbols.values(), strict=True))
        entries |= own or {}
        return pick_arm(over_arms, arm, entries, [*self._contexts.symbols.values(), *unshared]), arm

    def read_by_arm(self, over_arms: Variable, arrays: Collection[Variable]) -> set[Variable]:
        """The arrays of which each arm's entry of a graph provably reads ``array[arm]`` and no more."""
        one_row, arm = self._one_row(over_arms, arrays)
        found = set(arrays)
        for variable in sources([one_row]):
            if op_name(variable) not in ("", "Shape", "Shape_i"):
                first, *others = variable.owner.inputs
                index = index_tuple(variable.owner.op, others) if op_name(variable) in GATHERS else ()
                own = len(index) == 1 and isinstance(index[0], Variable) and unwrap(index[0]) is arm
                found -= set(others if own else [first, *others])
        return found

    def graph(
        self,
        over_arms: Variable,
        unshared: Collection[Variable] = (),
        own: Mapping[Variable, Variable] | None = None,
    ) -> Variable:
        """Each row's entry of a graph over the arms. Work on `unshared` inputs is done by row, not by arm.

        `own` maps inputs of which a row reads one entry to symbols for that entry.
        """
        one_row, arm = self._one_row(over_arms, unshared, own)
        rows = {arm: self.arms}
        for layout, table in ((self._entries, self.values), (self._contexts, self.contexts)):
            for name, symbol in layout.symbols.items():
                shape = layout.shapes[name]
                columns = table[:, layout.spans[name]].reshape((table.shape[0], *shape))
                rows[symbol] = pt.specify_shape(columns, (None, *shape))
        result = over_rows(one_row, rows)
        return result if result.type.shape[0] != 1 else pt.repeat(result, self.arms.shape[0], axis=0)

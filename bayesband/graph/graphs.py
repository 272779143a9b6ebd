"""Questions about graphs, and copies of them with other leaves."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import constant_fold
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable, equal_computations
from pytensor.graph.rewriting.basic import WalkingGraphRewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.rewriting.math import local_zero_div
from pytensor.tensor.type import TensorType

from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.compat import index_tuple
from bayesband.graph.elementwise import wide
from bayesband.graph.program import Program

BOUNDING = ("Maximum", "Minimum", "ScalarMaximum", "ScalarMinimum", "Clip")
"""The ops that hold a value within bounds."""
MIXTURES = ("Mixture", "Hurdle")
"""The families whose inputs are weights and component distributions."""
# The last two keep a gradient's 0 · inf out of a branch that is not taken.
REWRITES = ("canonicalize", "stabilize", "local_mul_switch_sink", "local_div_switch_sink")


def op_name(variable: Variable) -> str:
    """The class of the op that made a variable; for an elementwise or blockwise op, of the op inside."""
    if variable.owner is None:
        return ""
    op = variable.owner.op
    return type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__


def is_random(variable: Variable) -> bool:
    return bool(variable.owner) and isinstance(variable.owner.op, RandomVariable | SymbolicRandomVariable)


def family(variable: Variable) -> str:
    """A random variable's distribution, such as "Beta" or "Hurdle"; "" for any other variable."""
    if not is_random(variable):
        return ""
    kind = type(variable.owner.op)
    if any(base.__name__.startswith("Custom") for base in kind.__mro__):
        return "CustomDist"
    return kind.__name__.strip("_").removesuffix("RV")


def arguments(variable: Variable) -> list[Variable]:
    """A random variable's parameters, in PyTensor's convention (scales, not rates)."""
    node = variable.owner
    if isinstance(node.op, RandomVariable) or node.op.extended_signature:
        return list(node.op.dist_params(node))
    return [each for each in node.inputs if isinstance(each.type, TensorType)]


def is_whole(distribution: Variable) -> bool:
    """Whether a random variable takes whole values. PyMC may give a censored or truncated count a float type."""
    if family(distribution) == "Censored":
        return is_whole(distribution.owner.inputs[0])
    if family(distribution) == "Truncated":
        return is_whole(untruncated(distribution)[0])
    if (recipe := written_out(distribution)) is not None and _is_rounded(recipe):
        return True
    return not distribution.dtype.startswith("float")


def _is_rounded(graph: Variable) -> bool:
    """Whether a graph ends in rounding, perhaps between whole bounds."""
    graph = unwrap(graph)
    if isinstance(graph, Constant):
        return bool((np.floor(graph.data * 1.0) == graph.data).all())
    if op_name(graph) in ("Cast", *BOUNDING):
        return all(map(_is_rounded, graph.owner.inputs))
    return op_name(graph) in ("RoundHalfToEven", "RoundHalfAwayFromZero", "Floor", "Ceil", "Trunc")


def untruncated(variable: Variable) -> tuple[Variable, Variable, Variable]:
    """The distribution inside a Truncated variable, and its bounds."""
    *inputs, lower, upper = variable.owner.inputs
    return variable.owner.op.base_rv_op.make_node(*inputs).default_output(), lower, upper


def written_out(variable: Variable) -> Variable | None:
    """A CustomDist that was given as dist=, as the graph of random variables that it stands for."""
    if family(variable) != "CustomDist" or not isinstance(op := variable.owner.op, OpFromGraph):
        return None
    outer = map(Rebuilder(), variable.owner.inputs)
    return Rebuilder(dict(zip(op.inner_inputs, outer, strict=True)))(op.inner_outputs[variable.index])


def sources(variables: Iterable[Variable], stop: Collection[Variable] = ()) -> Iterator[Variable]:
    """Every variable whose value flows into these, as far back as `stop`. A shape is no value."""

    def parents(variable: Variable) -> Sequence[Variable]:
        hidden = variable in stop or op_name(variable) in ("", "Shape", "Shape_i")
        return [] if hidden else variable.owner.inputs

    return walk(list(variables), parents)


def depends(variable: Variable, on: Collection[Variable]) -> bool:
    targets = set(on)
    return any(each in targets for each in sources([variable]))


def is_noisy(variable: Variable) -> bool:
    """Whether the variable is random, or depends on one that is."""
    return any(map(is_random, sources([variable])))


def unwrap(variable: Variable) -> Variable:
    """The variable behind any Deterministics and shape annotations."""
    while op_name(variable) in (*VIEWS, "Identity"):
        variable = variable.owner.inputs[0]
    return variable


def spellings(
    variable: Variable, outputs: Iterable[Variable], stop: Collection[Variable] = ()
) -> list[Variable]:
    """The sources of `outputs` that compute the same as `variable`, as the sigmoid behind ``logit_p=`` may."""
    return [each for each in sources(outputs, stop) if equal_computations([each], [unwrap(variable)])]


def indexed_axis(index: Variable, outputs: Sequence[Variable]) -> tuple[Variable, int] | None:
    """An array that `index` indexes on the way to `outputs`, and the axis."""
    for variable in sources(outputs):
        if op_name(variable) in GATHERS:
            array, *operands = variable.owner.inputs
            for axis, entry in enumerate(index_tuple(variable.owner.op, operands)):
                while isinstance(entry, Variable) and op_name(entry) in (*VIEWS, "Cast", "DimShuffle"):
                    entry = entry.owner.inputs[0]
                if entry is index:
                    return array, axis
    return None


def constant(value: Any) -> Variable:
    array = np.asarray(value)
    return pt.constant(array.astype(wide(array.dtype)), dtype=np.dtype(wide(array.dtype)).name)


def value_of(variable: Variable) -> np.ndarray:
    """The value of a graph that has no inputs."""
    return Program([], [variable])()[0][0]


def shape_of(variable: Variable) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(int(length) for length in constant_fold(list(variable.shape)))


class Rebuilder:
    """Copies graphs with some variables replaced, data frozen, constants folded and widened to 64 bits."""

    def __init__(self, replacements: Mapping[Variable, Variable] | None = None) -> None:
        self.made: dict[Variable, Variable] = dict(replacements or {})

    def __call__(self, variable: Variable) -> Variable:
        for node in toposort([variable], blockers=list(self.made)):
            for old, new in zip(node.outputs, self.node(node), strict=True):
                self.made.setdefault(old, new)
        return self._known(variable)

    def distribution(self, variable: Variable) -> Variable:
        """A copy of a random variable, even if it is among those replaced."""
        for each in variable.owner.inputs:
            self(each)
        return self.node(variable.owner)[variable.index]

    def _known(self, variable: Variable) -> Variable:
        if variable not in self.made:
            self.made[variable] = variable
            if isinstance(variable.type, TensorType) and isinstance(variable, SharedVariable | Constant):
                data = variable.data if isinstance(variable, Constant) else variable.get_value()
                self.made[variable] = constant(data)
        return self.made[variable]

    def node(self, node: Any) -> Sequence[Variable]:
        inputs = [self._known(each) for each in node.inputs]
        name = type(node.op).__name__
        if name == "Shape" and None not in inputs[0].type.shape:
            return [constant(np.array(inputs[0].type.shape, int))]
        if name == "ViewOp":
            return inputs
        if name == "ScalarFromTensor":  # An op that indexes with a scalar has fixed its type.
            outputs = [node.op(inputs[0].astype(node.inputs[0].dtype))]
        elif name == "MakeVector" and inputs:
            outputs = [pt.stack(inputs)]
        elif name == "Einsum":
            inner = Rebuilder(dict(zip(node.op.inner_inputs, inputs, strict=True)))
            return [inner(output) for output in node.op.inner_outputs]
        elif isinstance(node.op, OpFromGraph) or name == "Scan":
            typed = [_as_type_of(old, new) for old, new in zip(node.inputs, inputs, strict=True)]
            outputs = node.op.make_node(*typed).outputs
        else:
            outputs = node.op.make_node(*inputs).outputs
        if all(isinstance(each, Constant) for each in inputs) and not is_random(outputs[0]):
            if isinstance(outputs[0].type, TensorType):
                return [constant(result[0]) for result in Program([], outputs)()]
            if name == "ScalarFromTensor":
                return [outputs[0].type.make_constant(inputs[0].data.astype(outputs[0].dtype)[()])]
        return outputs


def _as_type_of(old: Variable, new: Variable) -> Variable:
    """PyMC looks for constants, such as an infinite bound, so a constant must stay one."""
    if not isinstance(old.type, TensorType):
        return new
    return (
        pt.constant(new.data.astype(old.dtype), dtype=old.dtype)
        if isinstance(new, Constant)
        else new.astype(old.dtype)
    )


def _is_constant(variable: Variable, value: float) -> bool:
    return isinstance(variable, Constant) and variable.data.size == 1 and bool(variable.data == value)


def _logit_of_complement(variable: Variable, form: str) -> Variable | None:
    """x, if the variable is 1 - sigmoid(x) in the form "Sub", or -sigmoid(x) in the form "Neg"."""
    if op_name(variable := unwrap(variable)) != form:
        return None
    *one, chance = map(unwrap, variable.owner.inputs)
    matches = all(_is_constant(each, 1) for each in one) and op_name(chance) == "Sigmoid"
    return chance.owner.inputs[0] if matches else None


class _StableLogits(Rebuilder):
    """1 - sigmoid(x) rounds to 0 but never is, and its log is -softplus(x). PyMC 5 needs telling."""

    def node(self, node: Any) -> Sequence[Variable]:
        outputs = super().node(node)
        if (name := op_name(outputs[0])) not in ("Log", "Log1p", "EQ"):
            return outputs
        first, *others = outputs[0].owner.inputs
        logit = _logit_of_complement(first, "Neg" if name == "Log1p" else "Sub")
        if logit is None or not all(_is_constant(each, 0) for each in others):
            return outputs
        return [pt.isinf(logit) & (logit > 0) if name == "EQ" else -pt.softplus(logit)]


def simplified(*outputs: Variable) -> list[Variable]:
    """Copies in PyTensor's numerically stable forms, such as softplus for the log of a sigmoid."""
    copy = _StableLogits()  # The rewrites work in place, and the leaves must stay the same objects.
    return rewritten([copy(each) for each in outputs])


def rewritten(outputs: list[Variable]) -> list[Variable]:
    """Apply PyTensor's own rewrites, in place."""
    # Under PyMC 5, rewriting 0 / x among the others may never end. So it runs once, last.
    zero_numerators = WalkingGraphRewriter(local_zero_div, ignore_newtrees=True)
    return list(rewrite_graph(outputs, REWRITES, custom_rewrite=zero_numerators, exclude=["local_zero_div"]))

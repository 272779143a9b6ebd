"""Run a PyTensor graph in NumPy over a batch of inputs, with nothing to compile."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape

from bayesband.errors import ModelError
from bayesband.graph import batching
from bayesband.graph.batching import Randomness, has_rule
from bayesband.graph.elementwise import wide


def new_symbol(name: str, shape: tuple[int, ...]) -> Variable:
    """An input of floats. ``pt.tensor`` would try to read the name as a type, and fail on some."""
    return pt.TensorType("float64", shape)(name)


class Layout:
    """Named arrays laid side by side in one flat vector, with a symbol for each."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], symbols: Sequence[Variable] = ()) -> None:
        self.shapes = dict(shapes)
        made = symbols or [new_symbol(name, shape) for name, shape in shapes.items()]
        self.symbols: dict[str, Variable] = dict(zip(shapes, made, strict=True))
        ends = np.cumsum([0, *map(math.prod, shapes.values())]).tolist()
        self.spans = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(shapes)}
        self.size: int = ends[-1]

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """The arrays in a (batch, size) matrix, each with the batch as its last axis."""
        columns = np.ascontiguousarray(flat.T)
        return [columns[span].reshape(*self.shapes[name], len(flat)) for name, span in self.spans.items()]

    def column_names(self, name: str) -> list[str]:
        """What a table calls an array's entries."""
        return [f"{name}[{i}]" for i in range(math.prod(self.shapes[name]))] if self.shapes[name] else [name]

    def named(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """The arrays in the last axis of `flat`, by name."""
        lead = flat.shape[:-1]
        return {name: flat[..., span].reshape(lead + self.shapes[name]) for name, span in self.spans.items()}


def constant_value(variable: Variable) -> Any:
    """A constant as a batch of one."""
    if not hasattr(variable, "dtype"):
        return variable.data
    return np.asarray(variable.data, wide(variable.dtype))[..., None]


class Program:
    """A function of a batch of inputs. It keeps no state, so threads may share it.

    A `Layout` input takes a (batch, size) matrix; a variable takes an array whose last axis is the batch.
    A batch of one is broadcast. Results have the batch as their first axis.
    """

    def __init__(self, inputs: Sequence[Layout | Variable], outputs: Sequence[Variable]) -> None:
        self._inputs = list(inputs)
        leaves = [v for i in inputs for v in (i.symbols.values() if isinstance(i, Layout) else [i])]
        self._slots: list[Any] = [None] * (len(leaves) + 1)
        self._source = len(leaves)
        self._fixed: set[int] = set()
        self._made: dict[tuple, list[int]] = {}
        steps: list[tuple[Callable, list[int], list[int]]] = []
        self._outputs = self._plan(outputs, {leaf: i for i, leaf in enumerate(leaves)}, steps)

        # Unused steps go, and each array is freed after its last use.
        needed = set(self._outputs)
        self._steps: list[tuple[Callable, list[int], list[int], set[int]]] = []
        for function, reads, writes in reversed(steps):
            if needed.intersection(writes):
                self._steps.append((function, reads, writes, set(reads) - needed))
                needed.update(reads)
        self._steps.reverse()

    def _new_slot(self, value: Any = None, fixed: bool = False) -> int:
        self._slots.append(value)
        if fixed:
            self._fixed.add(len(self._slots) - 1)
        return len(self._slots) - 1

    def _plan(self, outputs: Sequence[Variable], slots: dict[Variable, int], steps: list) -> list[int]:
        def slot(variable: Variable) -> int:
            if variable not in slots:
                if isinstance(variable.type, RandomType):
                    return self._source
                if not isinstance(variable, Constant):
                    raise ModelError(f'this needs a value for "{variable}", which is not known here')
                slots[variable] = self._new_slot(constant_value(variable), fixed=True)
            return slots[variable]

        for node in toposort(outputs, blockers=list(slots)):
            reads = [slot(each) for each in node.inputs]
            key = (node.op, *reads)
            if isinstance(node.op, Shape) and None not in (shape := node.inputs[0].type.shape):
                writes = [self._new_slot(np.array(shape, np.int64).reshape(-1, 1), fixed=True)]
            elif isinstance(node.op, OpFromGraph) and not has_rule(node):
                inner = dict(zip(node.op.inner_inputs, reads, strict=True))
                writes = self._plan(node.op.inner_outputs, inner, steps)
            elif key in self._made and not any(isinstance(v.type, RandomType) for v in node.inputs):
                writes = self._made[key]
            elif self._fixed.issuperset(reads):
                with np.errstate(all="ignore"):
                    result = rule(node)(*(self._slots[i] for i in reads))
                writes = [self._new_slot(v, True) for v in (result if len(node.outputs) > 1 else [result])]
            else:
                writes = self._made[key] = [self._new_slot() for _ in node.outputs]
                steps.append((rule(node), reads, writes))
            slots.update(zip(node.outputs, writes, strict=True))
        return [slot(output) for output in outputs]

    @np.errstate(all="ignore")
    def given(self, *arguments: np.ndarray) -> "Program":
        """The program of the first inputs alone. What the last ones, all variables, decide is worked out now."""
        bound = copy.copy(self)
        count = len(arguments)
        bound._inputs = self._inputs[:-count]
        bound._slots = self._slots.copy()
        bound._steps = []
        bound._slots[self._source - count : self._source] = arguments
        unknown = {*range(self._source - count), self._source}
        for step in self._steps:
            function, reads, writes, _ = step
            if unknown.isdisjoint(reads):
                result = function(*[bound._slots[i] for i in reads])
                for i, value in zip(writes, result if len(writes) > 1 else [result], strict=True):
                    bound._slots[i] = value
            else:
                unknown.update(writes)
                bound._steps.append(step)
        needed = set(self._outputs).union(*(reads for _, reads, _, _ in bound._steps))
        bound._slots = [value if i in needed else None for i, value in enumerate(bound._slots)]
        return bound

    @np.errstate(all="ignore")
    def __call__(
        self, *arguments: np.ndarray, rng: np.random.Generator | None = None, size: int = 1
    ) -> list[np.ndarray]:
        """Evaluate. `rng` serves the graph's random variables; `size` is the least size of the batch."""
        values: list[np.ndarray] = []
        for kind, argument in zip(self._inputs, arguments, strict=True):
            values += kind.split(argument) if isinstance(kind, Layout) else [argument]
        for value in values:
            size = max(size, value.shape[-1])
        results = []
        for value in self._run(values, None if rng is None else Randomness(rng, size)):
            value = value if value.shape[-1] == size else value.repeat(size, axis=-1)
            results.append(value.transpose(-1, *range(value.ndim - 1)))
        return results

    def as_rule(self, *values: Any) -> Any:
        """Evaluate in the convention of `batching`."""
        results = self._run(values, None)
        return results if len(results) > 1 else results[0]

    def _run(self, values: Sequence[Any], source: Randomness | None) -> list[Any]:
        slots = self._slots.copy()
        slots[: len(values)] = values
        slots[self._source] = source
        for function, reads, writes, spent in self._steps:
            result = function(*[slots[i] for i in reads])
            if len(writes) == 1:
                slots[writes[0]] = result
            else:
                for i, value in zip(writes, result, strict=True):
                    slots[i] = value
            for i in spent:
                slots[i] = None
        return [slots[i] for i in self._outputs]


def rule(node: Any) -> Callable:
    """A function from a node's batched inputs to its batched outputs."""
    return batching.rule(node, _as_rule)


def _as_rule(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable:
    return Program(inputs, outputs).as_rule


def flatten(arrays: Sequence[np.ndarray], batch: int) -> np.ndarray:
    """A program's results as one (batch, size) matrix."""
    # Joined along the entries, so that the batch stays the fast axis.
    return np.concatenate([np.empty((0, batch)), *(array.reshape(batch, -1).T for array in arrays)]).T

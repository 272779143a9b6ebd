"""How each kind of PyTensor node acts on arrays that carry one extra, last axis: the batch.

A value that is the same for the whole batch has length 1 there. Anything that is not an array (a slice, a
source of randomness) is passed as it is. An op without a rule is run once for each member of the batch.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy.special
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable

from bayesband.errors import DataError, ModelError
from bayesband.graph.compat import first_joined, index_tuple
from bayesband.graph.elementwise import elementwise, scalar_function, wide
from bayesband.graph.truncation import draw_by_inversion
from bayesband.numerics import forks
from bayesband.numerics.kernels import kernel

GATHERS = ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
SCATTERS = ("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
VIEWS = ("ViewOp", "SpecifyShape", "ScalarFromTensor", "TensorFromScalar", "DeepCopyOp")
_CHECKS = ("CheckAndRaise", "Assert", "CheckParameterValue")
_IDENTITIES = (*VIEWS, *_CHECKS, "ZeroGrad", "DisconnectedGrad", "UndefinedGrad", "SpecifyAssumptions")
_REJECTIONS = 50
_SMALL_MATRIX = 64 * 64
_RAGGED = "an array's shape depends on a parameter; keep it whole, and mask entries with pm.math.switch"


Evaluator = Callable[[Sequence[Any], Sequence[Any]], Callable]
"""Makes a rule of a whole graph, from its inputs and outputs. Some nodes hold a graph of their own."""


class Randomness(NamedTuple):
    """What stands for a generator in a graph: a NumPy generator, and the size of the batch to draw."""

    generator: np.random.Generator
    size: int


def rule(node: Any, evaluator: Evaluator) -> Callable:
    """A function from a node's batched inputs to its batched output, or to a sequence of them."""
    op = node.op
    name = type(node.op).__name__
    found: Callable | None = None
    if isinstance(op, Elemwise):
        found = elementwise(node)
    elif isinstance(op, DimShuffle):
        found = _dimshuffle(op, node.inputs[0].ndim)
    elif isinstance(op, CAReduce):
        found = _reduce(node)
    elif isinstance(op, RandomVariable):
        found = functools.partial(_draw, node)
    elif name in _IDENTITIES:
        found = lambda value, *_: value  # noqa: E731
    elif name == "Blockwise":
        found = _blockwise(node, evaluator)
    elif isinstance(op, OpFromGraph) and not has_rule(node):
        found = evaluator(op.inner_inputs, op.inner_outputs)
    elif name == "TruncatedRV":
        found = functools.partial(_draw_by_rejection, node, evaluator)
    elif name in _RULES:
        found = functools.partial(_RULES[name], node)
    return found or _one_at_a_time(node)


def _batch(values: Sequence[Any]) -> int:
    size = 1
    for value in values:
        if isinstance(value, np.ndarray):
            size = max(size, value.shape[-1])
        elif isinstance(value, Randomness):
            size = max(size, value.size)
    return size


def _member(value: Any, position: int = 0) -> Any:
    if isinstance(value, Randomness):
        return value.generator.spawn(1)[0]
    return value[..., min(position, value.shape[-1] - 1)] if isinstance(value, np.ndarray) else value


def _shared(lengths: np.ndarray) -> Any:
    if lengths.shape[-1] > 1 and (lengths != lengths[..., :1]).any():
        raise ModelError(_RAGGED)
    return lengths[..., 0]


def _stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    if len(set(map(np.shape, parts))) > 1:
        raise ModelError(_RAGGED)
    return np.stack(parts, axis=-1)


def _one_at_a_time(node: Any) -> Callable:
    lock = forks.Lock()

    @functools.cache
    def compiled() -> Callable:
        inputs = [each.type() for each in node.inputs]
        outputs = node.op(*inputs, return_list=True)
        return pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")

    def perform(values: list) -> list:
        if isinstance(node.op, HasInnerGraph):
            with lock():
                typed = zip(values, node.inputs, strict=True)
                return compiled()(*(v.astype(i.dtype) if isinstance(v, np.ndarray) else v for v, i in typed))
        storage: list[list] = [[None] for _ in node.outputs]
        node.op.perform(node, values, storage)
        return [cell[0] for cell in storage]

    def run(*values: Any) -> Any:
        results = [perform([_member(value, i) for value in values]) for i in range(_batch(values))]
        source = next((value for value in values if isinstance(value, Randomness)), None)
        outputs: list = [
            _stacked(parts).astype(wide(output.dtype)) if hasattr(output, "dtype") else source or parts[0]
            for output, parts in zip(node.outputs, zip(*results, strict=True), strict=True)
        ]
        return outputs if len(outputs) > 1 else outputs[0]

    return run


def _dimshuffle(op: Any, ndim: int) -> Callable:
    kept = [axis for axis in op.new_order if axis != "x"]
    dropped = [axis for axis in range(ndim) if axis not in kept]
    order = (*dropped, *kept, ndim)
    index = (*[0] * len(dropped), *(None if axis == "x" else slice(None) for axis in op.new_order))
    return lambda value: value.transpose(order)[index]


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None or not ndim:
        return tuple(range(ndim))
    return tuple(int(each) % ndim for each in np.atleast_1d(axis))


def _reduce(node: Any) -> Callable | None:
    function = scalar_function(node.op.scalar_op)
    if not isinstance(function, np.ufunc):
        return None
    axes = _axes(node.op.axis, node.inputs[0].ndim)
    dtype = wide(node.outputs[0].dtype)
    return lambda value: function.reduce(value, axis=axes, dtype=dtype)


def _draw(node: Any, source: Randomness, size: Any, *parameters: np.ndarray) -> tuple:
    op = node.op
    leading = [np.moveaxis(value, -1, 0) for value in parameters]
    if size is None:
        cores = zip(leading, op.ndims_params, strict=True)
        shape = np.broadcast_shapes(*(value.shape[1 : value.ndim - core] for value, core in cores))
    else:
        shape = tuple(_shared(size).tolist())
    # A count that is a context arrives as a float.
    counts = {"BinomialRV": 1, "BetaBinomialRV": 1, "HyperGeometricRV": 3}.get(type(op).__name__, 0)
    leading[:counts] = [value.astype(np.int64) for value in leading[:counts]]
    if source is None:
        raise ValueError(f"a {op.name} variable has no name; declare it in the model, and not with .dist()")
    if hasattr(op, "_random_fn"):  # A user's function may index its arguments, or take its size from them.
        members = ([_member(value, i) for value in parameters] for i in range(source.size))
        drawn = [op.rng_fn(source.generator, *arguments, shape) for arguments in members]
        if np.shape(drawn[0])[: len(shape)] != shape:
            raise ValueError(f"random= gave the shape {np.shape(drawn[0])}, where size={shape}")
    else:
        drawn = op.rng_fn(source.generator, *leading, (source.size, *shape))
    return source, np.moveaxis(np.asarray(drawn, wide(node.outputs[1].dtype)), 0, -1)


def _draw_by_rejection(node: Any, evaluator: Evaluator, *values: Any) -> Any:
    base = node.op.base_rv_op.make_node(*node.inputs[:-2])
    source, size, *given, lower, upper = values
    drawn = _draw(base, source, size, *given)[1]
    for attempt in range(node.op.max_n_steps):
        outside = (drawn < lower) | (drawn > upper)
        if not outside.any():
            return drawn, source
        if attempt == _REJECTIONS:
            *left, low, high = (
                np.broadcast_to(each, drawn.shape)[outside] for each in (*given, lower, upper)
            )
            with contextlib.suppress(NotImplementedError):  # PyMC has no CDF for some distributions.
                drawn[outside] = draw_by_inversion(base.op, left, low, high, source.generator, evaluator)
                return drawn, source
        drawn = np.where(outside, _draw(base, source, size, *given)[1], drawn)
    raise ValueError("the truncation keeps too little of the distribution to draw from it")


@kernel(allocates=False, entry=True)
def _add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """BLAS rounds a member's product by its place in the batch, and so would tie a simulated run to its neighbours."""
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            for column in range(right.shape[1]):
                out[row, column] += factor * right[inner, column]


def _matmul(_: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if left.shape[-2] == 1:
        return left * right
    if (
        left.shape[-1] == 1
        and left.ndim == right.ndim == 3
        and left.size <= _SMALL_MATRIX
        and right.shape[-1] > 1
    ):
        found = np.zeros((len(left), right[0].size), np.result_type(left, right))
        _add_product(
            np.array(left[..., 0], order="C"),
            np.require(right, requirements=["C", "W"]).reshape(len(right), -1),
            found,
        )
        return found.reshape(len(left), *right.shape[1:])
    if left.shape[-1] == 1:
        product = left[..., 0] @ right.reshape(*right.shape[:-2], -1)
        return product.reshape(*product.shape[:-1], *right.shape[-2:])
    if right.shape[-1] == 1:
        return np.swapaxes(right[..., 0], -1, -2)[..., None, :, :] @ left
    return np.moveaxis(np.moveaxis(left, -1, 0) @ np.moveaxis(right, -1, 0), 0, -1)


def _cholesky(op: Any, matrices: np.ndarray) -> np.ndarray:
    def factor(matrix: np.ndarray) -> np.ndarray:
        try:
            return np.linalg.cholesky(matrix, upper=not op.lower)
        except np.linalg.LinAlgError:
            # NumPy fails the whole stack, where PyTensor gives NaN for the one matrix.
            return np.stack([factor(m) for m in matrix]) if matrix.ndim > 2 else np.full(matrix.shape, np.nan)

    return factor(matrices)


def _solve_triangular(op: Any, matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    size = matrix.shape[-1]
    solution = right[..., None] if op.b_ndim == 1 else right
    solution = np.broadcast_arrays(solution, matrix[..., :1])[0].astype(float)
    for row in range(size) if op.lower else reversed(range(size)):
        known = slice(row) if op.lower else slice(row + 1, size)
        solution[..., row, :] -= np.einsum(
            "...k,...kj->...j", matrix[..., row, known], solution[..., known, :]
        )
        if not op.unit_diagonal:
            solution[..., row, :] /= matrix[..., row, row, None]
    return solution[..., 0] if op.b_ndim == 1 else solution


def _blockwise(node: Any, evaluator: Evaluator) -> Callable | None:
    core = node.op.core_op
    name = type(core).__name__
    if name == "Dot":
        return functools.partial(_matmul, node)
    if name in _STACKED:
        return lambda *values: np.moveaxis(
            _STACKED[name](core, *(np.moveaxis(v, -1, 0) for v in values)), 0, -1
        )
    outer = node.op.batch_ndim(node)
    inner = core.make_node(
        *(pt.tensor(dtype=each.dtype, shape=each.type.shape[outer:]) for each in node.inputs)
    )
    function = rule(inner, evaluator)

    def run(*values: np.ndarray) -> Any:
        # The op's own leading axes join the batch.
        lead = np.broadcast_shapes(*((*value.shape[:outer], value.shape[-1]) for value in values))
        moved = [np.moveaxis(value, range(outer), range(-outer - 1, -1)) for value in values]
        cores = [value.shape[: -outer - 1] for value in moved]
        result = function(
            *(np.broadcast_to(v, c + lead).reshape(*c, -1) for v, c in zip(moved, cores, strict=True))
        )
        outputs = [
            np.moveaxis(each.reshape(*each.shape[:-1], *lead), range(-outer - 1, -1), range(outer))
            for each in (result if len(inner.outputs) > 1 else [result])
        ]
        return outputs if len(outputs) > 1 else outputs[0]

    return run


_STACKED: dict[str, Callable] = {"Cholesky": _cholesky, "SolveTriangular": _solve_triangular}


@functools.lru_cache(maxsize=256)
def _indexes_first_axis(node: Any) -> bool:
    """Whether a node with one operand is ``array[operand]``: the common case, which is worth a short cut."""
    return index_tuple(node.op, [0]) == (0,)


def _index(node: Any, operands: Sequence[Any]) -> tuple:
    if len(operands) == 1 and isinstance(operands[0], np.ndarray) and _indexes_first_axis(node):
        return (operands[0][..., 0][()],)
    members = [_member(operand) for operand in operands]
    return index_tuple(node.op, [m[()] if isinstance(m, np.ndarray) else m for m in members])


def _indexed(array: np.ndarray, index: tuple) -> np.ndarray:
    try:
        return array[index]
    except IndexError as error:
        raise DataError(f"the model indexes past the end of an array ({error}); check the context") from None


def _rows_by_member(node: Any, array: np.ndarray, operands: Sequence[Any]) -> np.ndarray | None:
    """With the axes (row, member), if the op is ``array[operand]`` and that is in range: the case that SMC meets."""
    if not (len(operands) == 1 and operands[0].dtype == np.int64 and _indexes_first_axis(node)):
        return None
    index = np.require(operands[0], requirements=["C", "W"]).reshape(-1, operands[0].shape[-1])
    return index if index.size and index.view(np.uint64).max() < len(array) else None


@kernel(allocates=False, entry=True)
def _take_by_member(array: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    stride = array.shape[2] > 1
    for row in range(len(index)):
        for entry in range(array.shape[1]):
            for member in range(index.shape[1]):
                out[row, entry, member] = array[np.uint64(index[row, member]), entry, member * stride]


@kernel(allocates=False, entry=True)
def _add_by_member(target: np.ndarray, index: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(index)):
        for entry in range(target.shape[1]):
            for member in range(index.shape[1]):
                target[np.uint64(index[row, member]), entry, member] += rows[row, entry, member]


def _gather(node: Any, array: np.ndarray, *operands: Any) -> np.ndarray:
    size = _batch(operands)
    if size == 1:
        return _indexed(array, _index(node, operands))
    if (index := _rows_by_member(node, array, operands)) is not None:
        found = np.empty((len(index), math.prod(array.shape[1:-1]), size), array.dtype)
        _take_by_member(
            np.require(array, requirements=["C", "W"]).reshape(len(array), -1, array.shape[-1]), index, found
        )
        return found.reshape(*operands[0].shape[:-1], *array.shape[1:-1], size)
    flat = array.reshape(-1, array.shape[-1])
    return flat[_positions(node, array.shape[:-1], operands), np.arange(array.shape[-1])]


def _positions(node: Any, shape: tuple[int, ...], operands: Sequence[Any]) -> np.ndarray:
    """The flat positions that each member's index selects."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    index = index_tuple(node.op, operands)
    [axis, *others] = [i for i, entry in enumerate(index) if not _is_whole_axis(entry)]
    if not others and isinstance(index[axis], np.ndarray) and index[axis].dtype.kind == "i":
        return np.moveaxis(_indexed(positions, index), axis + index[axis].ndim - 1, -1)
    if all(isinstance(entry, np.ndarray) and entry.dtype.kind == "i" for entry in index):
        return np.moveaxis(_indexed(positions, index), max(entry.ndim for entry in index) - 1, -1)
    # Any other index is applied once for each of its distinct values.
    varying = [each.reshape(-1, _batch(operands)) for each in operands if _batch([each]) > 1]
    _, first, inverse = np.unique(np.concatenate(varying), axis=1, return_index=True, return_inverse=True)
    selected = [_indexed(positions, _index(node, [_single(each, i) for each in operands])) for i in first]
    return _stacked(selected)[..., inverse]


def _is_whole_axis(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is None and entry.stop is None and entry.step is None


def _single(value: Any, position: int) -> Any:
    return _member(value, position)[..., None] if isinstance(value, np.ndarray) else value


@kernel(allocates=False, entry=True)
def _add_rows(target: np.ndarray, positions: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(positions)):
        for member in range(rows.shape[1]):
            target[positions[row], member] += rows[row, member]


def _scatter(node: Any, array: np.ndarray, new: np.ndarray, *operands: Any) -> np.ndarray:
    size = _batch([array, new, *operands])
    result: np.ndarray = np.empty((*array.shape[:-1], size), wide(node.outputs[0].dtype))
    result[...] = array
    if _batch(operands) > 1:
        adds_all = not (node.op.set_instead_of_inc or getattr(node.op, "ignore_duplicates", False))
        if adds_all and (by_member := _rows_by_member(node, array, operands)) is not None:
            rows = np.broadcast_to(new, (*operands[0].shape[:-1], *result.shape[1:]))
            rows = np.require(new if new.shape == rows.shape else rows, result.dtype, ["C", "W"]).reshape(
                len(by_member), -1, size
            )
            _add_by_member(result.reshape(len(result), -1, size), by_member, rows)
            return result
        cells = _positions(node, array.shape[:-1], operands), np.arange(size)
        if node.op.set_instead_of_inc:
            result.reshape(-1, size)[cells] = new
        elif getattr(node.op, "ignore_duplicates", False):
            result.reshape(-1, size)[cells] += new
        else:
            np.add.at(result.reshape(-1, size), cells, new)
        return result
    index = _index(node, operands)
    if node.op.set_instead_of_inc:
        result[index] = new
    elif type(node.op).__name__ == "IncSubtensor" or getattr(node.op, "ignore_duplicates", False):
        result[index] += new
    else:
        positions = np.arange(result[..., 0].size).reshape(result.shape[:-1])[index]
        rows = np.broadcast_to(new, (*positions.shape, size)).reshape(-1, size)
        _add_rows(result.reshape(-1, size), positions.ravel(), np.require(rows, result.dtype, ["C", "W"]))
    return result


def _spread(parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    size = _batch(parts)
    return [part if part.shape[-1] == size else part.repeat(size, axis=-1) for part in parts]


def _join(node: Any, *values: np.ndarray) -> np.ndarray:
    axis = int(values[0][0]) if first_joined(node) else node.op.axis
    return np.concatenate(_spread(values[first_joined(node) :]), axis=axis % node.outputs[0].ndim)


def _split(node: Any, array: np.ndarray, *operands: np.ndarray) -> Any:
    axis = node.op.axis if hasattr(node.op, "axis") else int(operands[0][0])
    parts = np.split(array, np.cumsum(operands[-1][:-1, 0]), axis=axis % (array.ndim - 1))
    return parts if len(parts) > 1 else parts[0]


def _either(_: Any, condition: np.ndarray, *branches: np.ndarray) -> Any:
    half = len(branches) // 2
    found = [np.where(condition, yes, no) for yes, no in zip(branches[:half], branches[half:], strict=True)]
    return found if half > 1 else found[0]


def _make_vector(node: Any, *entries: np.ndarray) -> np.ndarray:
    return np.array(_spread(entries) or np.empty((0, 1)), wide(node.outputs[0].dtype))


def _cumulate(node: Any, array: np.ndarray) -> np.ndarray:
    function = np.cumsum if node.op.mode == "add" else np.cumprod
    if node.op.axis is None:
        return function(array.reshape(-1, array.shape[-1]), axis=0)
    return function(array, axis=node.op.axis % (array.ndim - 1))


def _along_axes(function: Callable) -> Callable:
    return lambda node, array: function(array, axis=_axes(node.op.axis, array.ndim - 1))


_RULES: dict[str, Callable] = {
    **dict.fromkeys(GATHERS, _gather),
    **dict.fromkeys(SCATTERS, _scatter),
    "Alloc": lambda _, value, *shape: np.broadcast_to(value, (*map(_shared, shape), value.shape[-1])),
    "CumOp": _cumulate,
    "Dot": _matmul,
    "ExtractDiag": lambda node, array: np.swapaxes(
        np.diagonal(array, node.op.offset, *_axes((node.op.axis1, node.op.axis2), array.ndim - 1)), -1, -2
    ),
    "IfElse": _either,
    "Join": _join,
    "LogSoftmax": _along_axes(scipy.special.log_softmax),
    "LogSumExp": _along_axes(scipy.special.logsumexp),
    "MakeVector": _make_vector,
    "Reshape": lambda _, array, shape: array.reshape(*_shared(shape), array.shape[-1]),
    "RowwiseFunction": lambda node, rows: np.swapaxes(node.op.at(np.swapaxes(rows, -1, -2)), -1, -2),
    "Shape": lambda _, array: np.array(array.shape[:-1], np.int64).reshape(-1, 1),
    "Shape_i": lambda node, array: np.array([array.shape[node.op.i]]),
    "Softmax": _along_axes(scipy.special.softmax),
    "SoftmaxGrad": lambda node, slope, value: (
        value * (slope - (slope * value).sum(_axes(node.op.axis, value.ndim - 1), keepdims=True))
    ),
    "Split": _split,
}


def has_rule(node: Any) -> bool:
    """Whether a node that wraps a graph is better run whole than op by op."""
    if type(node.op).__name__ == "TruncatedRV":
        scans = any(type(each.op).__name__ == "Scan" for each in toposort(node.op.inner_outputs))
        return scans and isinstance(node.op.base_rv_op, RandomVariable)
    return type(node.op).__name__ in _RULES

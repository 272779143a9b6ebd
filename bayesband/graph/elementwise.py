"""NumPy functions for PyTensor's elementwise ops, always in 64 bits."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from pytensor.graph.basic import Constant


def wide(dtype: str) -> type:
    """The 64-bit type of the same kind. PyMC 5 stores small constants as int8 or float32."""
    return {"b": np.bool_, "f": np.float64}.get(np.dtype(dtype).kind, np.int64)


def _softplus(x: np.ndarray) -> np.ndarray:
    found = np.abs(x)
    np.log1p(np.exp(np.negative(found, out=found), out=found), out=found)
    found += np.maximum(x, 0.0)
    return found


def _sigmoid(x: np.ndarray) -> np.ndarray:
    found = np.negative(x)
    np.exp(found, out=found)
    found += 1.0
    return np.reciprocal(found, out=found)


def _switch(condition: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    # Most switches guard against a case that does not occur, and np.where is slow.
    for branch, taken in ((yes, condition.all), (no, lambda: not condition.any())):
        if branch.size > 256 and taken() and branch.shape == np.broadcast(condition, yes, no).shape:
            return branch
    return np.where(condition, yes, no)


_FUNCTIONS: dict[str, Callable] = {
    "Cast": lambda x: x,
    "Clip": lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    "Identity": lambda x: x,
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "RoundHalfAwayFromZero": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "Second": lambda like, x: np.broadcast_to(x, np.broadcast_shapes(like.shape, x.shape)),
    "Sigmoid": _sigmoid,
    "Softplus": _softplus,
    "Switch": _switch,
    "TriGamma": lambda x: scipy.special.polygamma(1, x),
    "ViewOp": lambda x: x,
}


def scalar_function(scalar_op: Any) -> Callable | None:
    """The vectorised function for a scalar op, if NumPy or SciPy has one."""
    if found := _FUNCTIONS.get(type(scalar_op).__name__):
        return found
    if not (spec := getattr(scalar_op, "nfunc_spec", None)):
        return None
    return getattr(scipy.special if spec[0].startswith("scipy") else np, spec[0].rpartition(".")[2], None)


def elementwise(node: Any) -> Callable | None:
    """The function that an Elemwise node computes."""
    name = type(node.op.scalar_op).__name__
    function = scalar_function(node.op.scalar_op)
    if function is None:
        return None
    exponent = node.inputs[-1]
    if name == "Pow" and isinstance(exponent, Constant) and exponent.data.size == 1 and exponent.data == 2:
        function = lambda base, _: base * base  # noqa: E731
    if name in ("Add", "Mul", "AND", "OR") and len(node.inputs) != 2:
        binary = function
        function = lambda *terms: functools.reduce(binary, sorted(terms, key=np.size))  # noqa: E731
    result = wide(node.outputs[0].dtype)
    first = 1 if name in ("Switch", "Second") else 0
    if result is np.bool_ and name != "Cast":
        return function
    if all(wide(each.dtype) is result for each in node.inputs[first:]):
        return function
    return lambda *values: function(
        *values[:first], *(value.astype(result, copy=False) for value in values[first:])
    )

"""Graphs over the arms whose inputs may be NaN, for a value that is not known. Each arm reads only its own entries."""

import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import Elemwise

from bayesband.graph.graphs import constant, depends, op_name, unwrap


def _every(masks: Iterable[Variable]) -> Variable:
    return functools.reduce(pt.and_, masks, constant(True))


def has_its_inputs(graph: Variable, inputs: Sequence[Variable]) -> Variable:
    """A mask of the arms for which no input that the graph reads holds NaN."""
    read = (each for each in inputs if depends(graph, [each]))
    return _every(~pt.isnan(each.sum(tuple(range(1, each.ndim))) if each.ndim > 1 else each) for each in read)


def is_known(graph: Variable, inputs: Sequence[Variable], fill: Callable[[Variable], Variable]) -> Variable:
    """The same; but a product with a known 0 is known too, and so is a switch that takes a known branch.

    `fill` copies a graph with numbers in place of NaN.
    """

    @functools.cache
    def known(variable: Variable) -> Variable:
        variable = unwrap(variable)
        if not (variable.owner and isinstance(variable.owner.op, Elemwise) and variable.ndim == 1):
            return has_its_inputs(variable, inputs)
        operands = variable.owner.inputs
        masks = list(map(known, operands))
        if op_name(variable) == "Switch":
            return masks[0] & pt.switch(fill(operands[0]), masks[1], masks[2])
        if op_name(variable) in ("Mul", "AND"):
            zeros = [mask & pt.eq(fill(operand), 0) for mask, operand in zip(masks, operands, strict=True)]
            return functools.reduce(pt.or_, zeros, _every(masks))
        return _every(masks)

    return known(graph)


@np.errstate(invalid="ignore")
def within(low: np.ndarray, high: np.ndarray, is_whole: bool) -> np.ndarray:
    """Some value between these ends, and away from them, where a density may be infinite."""
    inner = np.where(np.isfinite(high - low), (low + high) / 2, np.clip(1, low + 1, high - 1))
    return np.floor(inner) if is_whole else inner

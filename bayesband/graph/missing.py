"""Whether a graph's value is known when some of its inputs are not."""

import functools
from collections.abc import Mapping

import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import Elemwise

from bayesband.graph.graphs import constant, depends, op_name, unwrap


def is_known(graph: Variable, inputs: Mapping[Variable, Variable]) -> Variable:
    """A mask along the first axis, from such masks of the `inputs`. Each entry may read only its own.

    A product with a known 0 is known, and so is a switch that takes a known branch. All else needs all that it reads.
    """

    def every(masks: list[Variable]) -> Variable:
        return functools.reduce(pt.and_, masks, constant(True))

    @functools.cache
    def known(variable: Variable) -> Variable:
        variable = unwrap(variable)
        if not (variable.owner and isinstance(variable.owner.op, Elemwise) and variable.ndim == 1):
            return every([mask for each, mask in inputs.items() if depends(variable, [each])])
        operands = variable.owner.inputs
        masks = list(map(known, operands))
        if op_name(variable) == "Switch":
            return masks[0] & pt.switch(operands[0], masks[1], masks[2])
        if op_name(variable) in ("Mul", "AND"):
            zeros = [mask & pt.eq(operand, 0) for mask, operand in zip(masks, operands, strict=True)]
            return functools.reduce(pt.or_, zeros, every(masks))
        return every(masks)

    return known(graph)

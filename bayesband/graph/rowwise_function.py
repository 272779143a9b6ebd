"""A NumPy function of rows, as a node of a graph. It has no gradient, so it suits data and not parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from bayesband.extras import private_name

_REMEMBERED = 1 << 22  # Numbers.


class RowwiseFunction(Op):
    """`function` takes a matrix, and gives `size` numbers for each of its rows. The op takes any leading axes."""

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], size: int) -> None:
        self._function = function
        self._size = size
        self._known: dict[bytes, np.ndarray] = {}
        private_name("pytensor.graph.replace", "_vectorize_node").register(RowwiseFunction, _with_more_axes)

    def __reduce__(self) -> tuple:
        return type(self), (self._function, self._size)

    def make_node(self, rows: Variable) -> Apply:
        return Apply(self, [rows], [pt.tensor(dtype="float64", shape=(*rows.type.shape[:-1], self._size))])

    def infer_shape(self, *given: Any) -> list:
        [shape] = given[-1]
        return [(*shape[:-1], self._size)]

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        outputs[0][0] = self.at(inputs[0])

    def at(self, rows: np.ndarray) -> np.ndarray:
        """The function may be slow, and SMC scores the same rows again and again."""
        flat = np.ascontiguousarray(rows.reshape(-1, rows.shape[-1]), float)
        keys = flat.view(f"V{8 * flat.shape[1]}")[:, 0].tolist()
        if len(self._known) * self._size > _REMEMBERED:
            self._known = {}
        known = self._known
        if new := {key: position for position, key in enumerate(keys) if key not in known}:
            known.update(zip(new, self._function(flat[list(new.values())]), strict=True))
        return np.array([known[key] for key in keys]).reshape(*rows.shape[:-1], self._size)


def _with_more_axes(op: RowwiseFunction, node: Apply, rows: Variable) -> Apply:
    return op.make_node(rows)

"""Bounds on a graph's value, from bounds on its inputs. They may be loose, but never too tight."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pytensor.graph.basic import Constant, Variable

from bayesband.graph.batching import GATHERS, SCATTERS, VIEWS
from bayesband.graph.graphs import (
    MIXTURES,
    arguments,
    family,
    is_random,
    op_name,
    shape_of,
    untruncated,
    written_out,
)
from bayesband.graph.program import constant_value, rule

Interval = tuple[Any, Any]
"""The low and high ends, with the batch last. They are the same object where the value is known."""

_INF = np.inf
_SUPPORTS: dict[str, Interval] = {
    **dict.fromkeys(["Bernoulli", "Beta", "Dirichlet", "Kumaraswamy", "StickBreakingWeights"], (0, 1)),
    **dict.fromkeys(["Exponential", "Gamma", "InvGamma", "LogNormal", "WeibullBeta", "Rice"], (0, _INF)),
    **dict.fromkeys(["HalfFlat", "HalfStudentT", "Poisson", "NegBinomial", "DiscreteWeibull"], (0, _INF)),
    "Geometric": (1, _INF),
    "VonMises": (-np.pi, np.pi),
}
# Ops that never fall when any of their numeric inputs rises.
_RISING = {
    *(*VIEWS, *GATHERS, *SCATTERS, "DimShuffle", "Reshape", "Alloc", "Join", "MakeVector", "Second"),
    *("Sum", "Max", "Min", "Add", "Maximum", "Minimum", "ScalarMaximum", "ScalarMinimum", "Clip", "Identity"),
    *("Exp", "Expm1", "Sigmoid", "Softplus", "Tanh", "ArcTan", "Erf", "Log", "Log1p", "Sqrt"),
    *("Floor", "Ceil", "Sign", "RoundHalfToEven", "RoundHalfAwayFromZero"),
}


class Intervals:
    """Interval arithmetic. An input that is not listed in `known` may have any value."""

    def __init__(self, known: Mapping[Variable, Interval]) -> None:
        self.known = dict(known)

    @np.errstate(all="ignore")
    def __call__(self, variable: Variable) -> Interval:
        if variable not in self.known:
            self.known[variable] = self._find(variable)
        return self.known[variable]

    def _find(self, variable: Variable) -> Interval:
        if isinstance(variable, Constant):
            return exactly(constant_value(variable))
        if is_random(variable):
            return self._filled(variable, *self._support(variable))
        if variable.owner is None:
            return self._filled(variable, -_INF, _INF)
        node = variable.owner
        name = op_name(variable)
        ends = [self(each) for each in node.inputs]
        lows, highs = zip(*ends, strict=True)
        unknown = [low is not high for low, high in ends]
        if name in ("Shape", "Shape_i") or not any(unknown):
            result = rule(node)(*lows)
            return exactly(result[variable.index] if len(node.outputs) > 1 else result)
        if variable.dtype == "bool" and name != "CumOp":
            return self._filled(variable, *(self._decide(name, ends) or (0, 1)))
        if name in (*GATHERS, *SCATTERS) and any(unknown[1 + (name in SCATTERS) :]):
            if name in SCATTERS:
                return self._filled(variable, -_INF, _INF)
            axes = tuple(range(lows[0].ndim - 1))
            return self._filled(variable, lows[0].min(axes), highs[0].max(axes))
        if name in _RISING:
            return self._filled(variable, *(self._on_floats(node, end) for end in (lows, highs)))
        if name == "Cast":
            to_whole = not variable.dtype.startswith("float")
            return (np.trunc(lows[0]), np.trunc(highs[0])) if to_whole else ends[0]
        return self._filled(variable, *(_ARITHMETIC[name](*ends) if name in _ARITHMETIC else (-_INF, _INF)))

    @staticmethod
    def _on_floats(node: Any, values: tuple) -> np.ndarray:
        """Apply a node to ends that may be infinite, even where its own type is an integer."""
        numeric = [isinstance(v, np.ndarray) and v.dtype.kind == "f" for v in values]
        inputs = [i.astype("float64") if f else i for i, f in zip(node.inputs, numeric, strict=True)]
        if op_name(node.outputs[0]) in ("MakeVector", "Sum"):
            if len(values) == 1 and node.inputs[0].ndim:
                return values[0].sum(node.op.axis or tuple(range(values[0].ndim - 1)))
            return np.array(np.broadcast_arrays(*values), float)
        return rule(node.op.make_node(*inputs))(*values)

    @staticmethod
    def _decide(name: str, ends: list[Interval]) -> Interval | None:
        if name in ("LE", "LT"):
            name = name.replace("L", "G")
            ends = ends[::-1]
        if name not in ("GE", "GT"):
            return None
        (low, high), (other_low, other_high) = ends
        compare = np.greater_equal if name == "GE" else np.greater
        return compare(low, other_high), compare(high, other_low)

    @staticmethod
    def _filled(variable: Variable, low: Any, high: Any) -> Interval:
        low, high = np.asarray(low, float), np.asarray(high, float)
        shape = np.broadcast_shapes((*shape_of(variable), 1), low.shape, high.shape)
        low, high = np.where(np.isnan(low), -_INF, low), np.where(np.isnan(high), _INF, high)
        return np.broadcast_to(low, shape), np.broadcast_to(high, shape)

    def _support(self, variable: Variable) -> Interval:
        name = family(variable)
        if name in _SUPPORTS:
            return _SUPPORTS[name]
        if (inner := written_out(variable)) is not None:
            return self(inner)
        if name == "Truncated":
            return _clipped(*(self(each) for each in untruncated(variable)))
        if name in MIXTURES:
            return self._mixed(variable)
        if name not in _BY_ARGUMENTS:
            return -_INF, _INF
        return _BY_ARGUMENTS[name](*(self(each) for each in arguments(variable)))

    def _mixed(self, variable: Variable) -> Interval:
        lows, highs = zip(*(self(each) for each in variable.owner.inputs[2:]), strict=True)
        if len(lows) == 1:
            axis = variable.ndim - variable.owner.op.ndim_supp
            return lows[0].min(axis), highs[0].max(axis)
        return functools.reduce(np.minimum, lows), functools.reduce(np.maximum, highs)


def exactly(value: Any) -> Interval:
    return value, value


def _clipped(inner: Interval, lower: Interval, upper: Interval) -> Interval:
    return np.clip(inner[0], lower[0], upper[0]), np.clip(inner[1], lower[1], upper[1])


def _product(*factors: Interval) -> Interval:
    def times(left: Interval, right: Interval) -> Interval:
        # An end is a limit, so 0 times an infinite one is 0.
        corners = [np.where((a == 0) | (b == 0), 0.0, a * 1.0 * b) for a in left for b in right]
        return functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)

    return functools.reduce(times, factors)


def _reciprocal(x: Interval) -> Interval:
    low, high = x[0] + 0.0, x[1] + 0.0
    one_sign = (low >= 0) & (high > 0) | (high < 0)
    return np.where(one_sign, 1 / high, -_INF), np.where(one_sign, 1 / low, _INF)


def _magnitude(x: Interval) -> Interval:
    return np.maximum(np.maximum(x[0] * 1.0, -1.0 * x[1]), 0), np.maximum(-1.0 * x[0], x[1])


def _power(base: Interval, exponent: Interval) -> Interval:
    even = (exponent[0] == exponent[1]) & (exponent[0] % 2 == 0)
    corners = [(a * 1.0) ** b for a in _magnitude(base) for b in exponent]
    valid = even | (base[0] >= 0)
    low, high = functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)
    return np.where(valid, low, -_INF), np.where(valid, high, _INF)


def _dot(left: Interval, right: Interval) -> Interval:
    low, high = _product((left[0][..., None, :], left[1][..., None, :]), _before_rows(right))
    return low.sum(-3), high.sum(-3)


def _before_rows(x: Interval) -> Interval:
    return x[0][..., None, :, :, :], x[1][..., None, :, :, :]


def _switch(condition: Interval, yes: Interval, no: Interval) -> Interval:
    surely = (condition[0] > 0) | (condition[1] < 0)
    never = (condition[0] == 0) & (condition[1] == 0)
    low = np.where(surely, yes[0], np.where(never, no[0], np.minimum(yes[0], no[0])))
    return low, np.where(surely, yes[1], np.where(never, no[1], np.maximum(yes[1], no[1])))


_ARITHMETIC: dict[str, Callable[..., Interval]] = {
    "Abs": _magnitude,
    "Cos": lambda _: (-1, 1),
    "Dot": _dot,
    "Erfc": lambda _: (0, 2),
    "Mul": _product,
    "Neg": lambda x: (-x[1], -x[0]),
    "Pow": _power,
    "Reciprocal": _reciprocal,
    "Sin": lambda _: (-1, 1),
    "Softmax": lambda _: (0, 1),
    "Sqr": lambda x: _power(x, exactly(2)),
    "Sub": lambda a, b: (a[0] * 1.0 - b[1], a[1] * 1.0 - b[0]),
    "Switch": _switch,
    "TrueDiv": lambda a, b: _product(a, _reciprocal(b)),
}
_BY_ARGUMENTS: dict[str, Callable[..., Interval]] = {
    "BetaBinomial": lambda n, *_: (0, n[1]),
    "Binomial": lambda n, _: (0, n[1]),
    "Categorical": lambda p: (0, p[0].shape[-2] - 1),
    "Censored": _clipped,
    "DiracDelta": lambda c: c,
    "DirichletMultinomial": lambda n, _: (0, n[1][..., None, :]),
    "DiscreteUniform": lambda lower, upper: (lower[0], upper[1]),
    "HalfCauchy": lambda *_: (0, _INF),
    "HalfNormal": lambda location, _: (location[0], _INF),
    "HyperGeometric": lambda good, _, n: (0, np.minimum(good[1], n[1])),
    "Multinomial": lambda n, _: (0, n[1][..., None, :]),
    "Pareto": lambda _, least: (least[0], _INF),
    "Triangular": lambda lower, _, upper: (lower[0], upper[1]),
    "TruncatedNormal": lambda _, __, lower, upper: (lower[0], upper[1]),
    "Uniform": lambda lower, upper: (lower[0], upper[1]),
    "Wald": lambda _, __, shift: (shift[0], _INF),
}

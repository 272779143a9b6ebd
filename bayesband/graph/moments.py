"""Which moments of a graph's value are finite, from the priors of its inputs.

Draws always have a finite mean, so they cannot tell. Each rule here holds whatever the dependence between its operands,
by Hölder's and Young's inequalities. So it may miss a finite moment, but never claims an infinite one.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from pytensor.graph.basic import Constant, Variable

from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.graphs import BOUNDING, arguments, family, is_random, op_name
from bayesband.graph.intervals import Intervals

_INF = math.inf


class Tail(NamedTuple):
    """What is known of the size of X, or of each of its entries.

    Attributes
    ----------
    order, inverse_order
        E|X|^p is finite for every p below `order`, and E|X|^-p for every p below `inverse_order`.
    decay
        E exp(t·|X|^β) is finite for every t, and every β below this. It is 2 for a Normal, and 1 for an Exponential.
    """

    order: float
    inverse_order: float = 0.0
    decay: float = 0.0


_UNKNOWN = Tail(0.0)
_NORMAL = Tail(_INF, 1.0, 2.0)
_EXPONENTIAL = Tail(_INF, 1.0, 1.0)


def _harmonic(values: list[float]) -> float:
    """1 / Σ 1/value."""
    if not all(values):
        return 0.0
    total = sum(1 / value for value in values)
    return 1 / total if total else _INF


def _product(*factors: Tail) -> Tail:
    return Tail(*(_harmonic(list(values)) for values in zip(*factors, strict=True)))


def _one_of(*choices: Tail) -> Tail:
    return Tail(*map(min, zip(*choices, strict=True)))


def _sum(*terms: Tail) -> Tail:
    """Terms may cancel, so nothing is known near 0."""
    return _one_of(*terms)._replace(inverse_order=0.0)


def _power(base: Tail, exponent: float) -> Tail:
    if exponent < 0:
        return _power(Tail(base.inverse_order, base.order), -exponent)
    return Tail(*(value / exponent if exponent else _INF for value in base))


def _exp(x: Tail) -> Tail:
    return Tail(_INF, _INF) if x.decay > 1 else _UNKNOWN


def _log(x: Tail) -> Tail:
    return Tail(_INF, 0.0, 1.0) if x.order and x.inverse_order else _UNKNOWN


def _shifted(standard: Tail, location: Tail, scale: Tail) -> Tail:
    return _sum(location, _product(scale, standard))


_SELECTIONS = (*VIEWS, *GATHERS, "DimShuffle", "Reshape", "Alloc", "Identity", "Abs", "Neg", "Max", "Min")
_POWERS = {"Sqr": 2.0, "Sqrt": 0.5, "Reciprocal": -1.0}
_OPS: dict[str, Callable[..., Tail]] = {
    **dict.fromkeys(("Add", "Sub", "Sum", "CumOp", "Cast", "Softplus", "Floor", "Ceil"), _sum),
    **dict.fromkeys(("Join", "MakeVector", *BOUNDING), _one_of),
    "Switch": lambda _, yes, no: _one_of(yes, no),
    "Mul": _product,
    "TrueDiv": lambda x, y: _product(x, _power(y, -1.0)),
    "Dot": lambda x, y: _sum(_product(x, y)),
    "Exp": _exp,
    "Expm1": lambda x: _sum(_exp(x)),
    "Log": _log,
}
_DISTRIBUTIONS: dict[str, Callable[..., Tail]] = {
    "Normal": lambda mu, sigma: _shifted(_NORMAL, mu, sigma),
    "MvNormal": lambda mu, covariance: _shifted(_NORMAL, mu, _power(covariance, 0.5)),
    "ZeroSumNormal": lambda sigma, _: _sum(_product(sigma, _NORMAL)),
    "LogNormal": lambda mu, sigma: _exp(_shifted(_NORMAL, mu, sigma)),
    "Exponential": lambda scale: _product(scale, _EXPONENTIAL),
    **dict.fromkeys(("Laplace", "Logistic", "Gumbel"), lambda mu, scale: _shifted(_EXPONENTIAL, mu, scale)),
}
# These take the least value of their first argument, which must be bounded, and then the others' tails.
_BY_SHAPE: dict[str, Callable[..., Tail]] = {
    "Gamma": lambda alpha, scale: _product(scale, Tail(_INF, alpha, 1.0)),
    "InvGamma": lambda alpha, scale: _product(scale, Tail(alpha, _INF)),
    "Pareto": lambda alpha, scale: _product(scale, Tail(alpha, _INF)),
    "WeibullBeta": lambda alpha, scale: _product(scale, Tail(_INF, alpha, alpha)),
    "HalfNormal": lambda location, scale: _product(scale, _NORMAL) if location == 0 else _UNKNOWN,
    "Beta": lambda alpha, beta: Tail(_INF, alpha if beta.decay == _INF else 0.0, _INF),
}


class Tails:
    """`priors` gives the distribution of each input. An input that it lacks, such as a context, is a known number."""

    def __init__(self, priors: Mapping[Variable, Variable], intervals: Intervals) -> None:
        self._priors = priors
        self._intervals = intervals
        self._known: dict[Variable, Tail] = {}

    def __call__(self, variable: Variable) -> Tail:
        if variable not in self._known:
            self._known[variable] = self._within_bounds(variable, self._by_rule(variable))
        return self._known[variable]

    def _within_bounds(self, variable: Variable, tail: Tail) -> Tail:
        if not hasattr(variable.type, "ndim"):
            return tail
        low, high = self._intervals(variable)
        if np.isfinite(low).all() and np.isfinite(high).all():
            tail = tail._replace(order=_INF, decay=_INF)
        if np.all((low > 0) | (high < 0)):
            tail = tail._replace(inverse_order=_INF)
        return tail

    def _by_rule(self, variable: Variable) -> Tail:
        if variable in self._priors:
            return self(self._priors[variable])
        if variable.owner is None:
            return Tail(_INF, 0.0, _INF)
        if is_random(variable):
            return self._of_distribution(variable)
        name = op_name(variable)
        first, *others = operands = variable.owner.inputs
        if name in _POWERS:
            return _power(self(first), _POWERS[name])
        if name == "Pow" and isinstance(others[0], Constant):
            return _one_of(*(_power(self(first), float(each)) for each in np.unique(others[0].data)))
        if name == "Sigmoid":  # Its reciprocal is 1 + exp(-x).
            return _exp(self(first))
        if name in _SELECTIONS or (name == "Cast" and variable.dtype.startswith("float")):
            return self(first)
        return _OPS[name](*map(self, operands)) if name in _OPS else _UNKNOWN

    def _of_distribution(self, variable: Variable) -> Tail:
        name = family(variable)
        if name in _DISTRIBUTIONS:
            return _DISTRIBUTIONS[name](*map(self, arguments(variable)))
        if name in ("Cauchy", "HalfCauchy"):
            return _product(_sum(*map(self, arguments(variable))), Tail(1.0))
        if name not in ("StudentT", "HalfStudentT", "TruncatedNormal", *_BY_SHAPE):
            return _UNKNOWN
        first, *others = arguments(variable)
        least, greatest = self._intervals(first)
        if name == "TruncatedNormal":
            is_fixed = all(isinstance(bound, Constant) for bound in others[1:])
            return _shifted(_NORMAL, self(first), self(others[0])) if is_fixed else _UNKNOWN
        if name in ("StudentT", "HalfStudentT"):
            return _product(_sum(*map(self, others)), Tail(max(float(least.min()), 0.0)))
        if least.min() < 0 or not np.isfinite(greatest).all():
            return _UNKNOWN
        return _BY_SHAPE[name](float(least.min()), *map(self, others))

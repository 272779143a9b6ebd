"""Whether the posterior leaves an arm's expected reward infinite, as a long-tailed prior on a log-normal's σ does.

Draws always give a finite mean, so they cannot tell. E|μ| = ∫ |μ(θ)|·p(θ | data) dθ is infinite if, along some ray
to the edge of θ's support, the integrand times the length of the step does not fall. That is probed on a few rays,
with everything on the log scale. A ray that rises shows the fault; no such ray is no proof against it.
"""

import itertools
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.core.rows import Rows
from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.graphs import op_name, sources
from bayesband.graph.program import Program
from bayesband.model.problem import Problem

_STEPS = np.array([1e3, 1e4, 1e6, 1e12])
_MOST_ENTRIES = 8  # Of one parameter: those that the data have pinned down least.
_PROGRAMS: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


class Ray(NamedTuple):
    """θ at each of the steps, the log of each step's volume, and the parameter whose prior it tests."""

    name: str
    theta: np.ndarray
    log_volume: np.ndarray


def infinite_under(problem: Problem, draws: np.ndarray, rows: Rows, context: np.ndarray) -> str | None:
    """A parameter whose prior makes some arm's mean infinite, given `rows`. `draws` are from the posterior."""
    formula = problem.reward.expected.formula
    rays = [] if formula is None else list(_Rays(problem, draws))
    if not rays:
        return None
    if problem not in _PROGRAMS:
        inputs = [problem.parameters.layout, problem.contexts.layout]
        _PROGRAMS[problem] = Program(inputs, [problem.log_prior_graph, _log_size(formula).max()])
    theta = np.vstack([ray.theta for ray in rays])
    log_prior, log_mean = (each.reshape(len(rays), -1) for each in _PROGRAMS[problem](theta, context))
    with np.errstate(all="ignore"):
        log_density = log_prior + problem.total_log_likelihood(theta, rows).reshape(log_prior.shape)
        integrand = log_density + log_mean + [ray.log_volume for ray in rays]
        rise_near, _, rise_far = np.diff(np.where(np.isfinite(integrand), integrand, np.nan)).T
        # Where two huge terms cancel, only the nearer steps have digits left to decide with.
        rounding = 1e-9 * np.abs(log_mean[:, -1])
        diverges = (rise_far > rounding - 0.1) | ((rise_far > -rounding - 0.1) & (rise_near > -0.02))
    return rays[diverges.argmax()].name if diverges.any() else None


class _Rays:
    """Rays from a typical draw."""

    def __init__(self, problem: Problem, draws: np.ndarray) -> None:
        self._parameters = problem.parameters
        self._start = draws[np.abs(draws - np.median(draws, axis=0)).sum(axis=1).argmin()]
        self._spread = draws.std(axis=0)
        self._low, self._high = problem.parameters.limits
        self._entries = {}
        for name, span in problem.parameters.layout.spans.items():
            vagueness = self._spread[span] / (np.abs(draws[:, span]).mean(axis=0) + 1e-300)
            self._entries[name] = span.start + np.argsort(-vagueness)[:_MOST_ENTRIES]

    def __iter__(self) -> Iterator[Ray]:
        for name, entries in self._entries.items():
            for entry in entries:
                yield from self._to_the_ends(name, entry)
        for scale, name in itertools.permutations(self._entries, 2):
            [entry, *others] = self._entries[scale]
            if not others and (self._low[entry], self._high[entry]) == (0, np.inf):
                yield from self._down_a_funnel(scale, name)

    def _moved(self, entry: int, values: np.ndarray) -> np.ndarray:
        theta = np.tile(self._start, (len(_STEPS), 1))
        theta[:, entry] = values
        return theta

    def _to_the_ends(self, name: str, entry: int) -> Iterator[Ray]:
        start = self._start[entry]
        for end, direction in ((self._low[entry], -1), (self._high[entry], 1)):
            if np.isinf(end):
                distances = np.ceil(max(abs(start), self._spread[entry], 1.0)) * _STEPS
                yield Ray(name, self._moved(entry, start + direction * distances), np.log(distances))
            elif name not in self._parameters.discrete and end != start:
                distances = min(abs(end - start), 1.0) / _STEPS
                yield Ray(name, self._moved(entry, end - direction * distances), np.log(distances))

    def _down_a_funnel(self, scale: str, name: str) -> Iterator[Ray]:
        """In a hierarchy, the spread and an arm with no data may grow together where neither can alone."""
        [spread] = self._entries[scale]
        spreads = max(self._start[spread], self._spread[spread], 1.0) * _STEPS
        span = self._parameters.layout.spans[name]
        for entry, sign in itertools.product(self._entries[name][:2], (-1, 1)):
            if np.isinf([self._low[entry], self._high[entry]]).all():
                centred = self._moved(spread, spreads)
                offsets = centred.copy()
                centred[:, entry] = sign * spreads**2
                offsets[:, span] *= (self._start[spread] / spreads)[
                    :, None
                ]  # The other arms stay where they are.
                offsets[:, entry] = sign * spreads
                yield Ray(scale, centred, np.zeros(len(_STEPS)))
                yield Ray(scale, offsets, np.zeros(len(_STEPS)))


def _log_size(graph: Variable) -> Variable:
    """log |graph|, in a form that does not overflow. A sum that overflows counts as its largest term."""
    name = op_name(graph)
    operands = graph.owner.inputs if name else []
    if name == "Exp":
        return operands[0]
    if name == "Gamma":
        return pt.gammaln(operands[0])
    if name == "Mul":
        return sum(map(_log_size, operands))
    if name == "TrueDiv":
        return _log_size(operands[0]) - _log_size(operands[1])
    if name in _POWERS:
        return _POWERS[name] * _log_size(operands[0])
    if name == "Pow":
        return operands[1] * _log_size(operands[0])
    if name in ("Add", "Sub") and any(map(_may_overflow, operands)):
        largest = pt.stack(pt.broadcast_arrays(*map(_log_size, operands))).max(axis=0)
        return pt.switch(pt.isinf(graph) | pt.isnan(graph), largest, pt.log(abs(graph)))
    if name == "Sum":
        return _log_size(operands[0]).max(graph.owner.op.axis)
    if name == "Switch":
        return pt.switch(operands[0], _log_size(operands[1]), _log_size(operands[2]))
    if name == "MakeVector":
        return pt.stack([_log_size(each) for each in operands])
    if name == "Join":
        joined = [_log_size(each) if each.ndim else each for each in operands]
        return graph.owner.op.make_node(*joined).outputs[0]
    if name in (*VIEWS, *GATHERS, "Alloc", "DimShuffle", "Reshape"):
        return graph.owner.op.make_node(_log_size(operands[0]), *operands[1:]).outputs[0]
    return pt.log(abs(graph * 1.0))


_POWERS = {"Abs": 1, "Neg": 1, "Cast": 1, "Identity": 1, "Reciprocal": -1, "Sqr": 2, "Sqrt": 0.5}


def _may_overflow(graph: Variable) -> bool:
    return any(op_name(each) in ("Exp", "Gamma", "Pow") for each in sources([graph]))

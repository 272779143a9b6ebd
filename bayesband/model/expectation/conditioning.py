"""The expectation of any reward: by cases where an outcome has them, and numerically for what is left."""

import contextlib
from typing import Protocol

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.elemwise import Elemwise

from bayesband.graph.batching import VIEWS
from bayesband.graph.graphs import Rebuilder, depends, is_whole, op_name
from bayesband.graph.intervals import Intervals
from bayesband.model.expectation.cases import SPLITS, Case
from bayesband.model.expectation.distributions import NoClosedFormError
from bayesband.model.expectation.integration import Integrator
from bayesband.model.expectation.linearity import Channels, Linearity, involved
from bayesband.model.expectation.simulation import Simulator
from bayesband.model.expectation.summation import JointSum
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.outcomes import Channel
from bayesband.model.reading.parameters import Parameters

_MOST_CASES = 200


class NumericalMean(Protocol):
    def __call__(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An expectation with the axes (batch, arm)."""


class ByCases(Linearity):
    """Closed forms by the law of total expectation. It takes graphs whose entry for an arm reads only that arm."""

    def __init__(self, intervals: Intervals) -> None:
        super().__init__(intervals)
        self._cases_left = _MOST_CASES

    def __call__(self, graph: Variable, channels: Channels) -> Variable:
        with contextlib.suppress(NoClosedFormError):
            return super().__call__(graph, channels)
        needed = involved(graph, channels)
        return self.nonlinear(graph, {symbol: each for symbol, each in channels.items() if symbol in needed})

    def of_operand(self, graph: Variable, channels: Channels) -> Variable:
        if _is_entrywise(graph, channels):
            return self(graph, channels)
        return super().__call__(graph, channels)

    def commutes(self, graph: Variable, channels: Channels) -> bool:
        if op_name(graph) == "Switch":
            return not depends(graph.owner.inputs[0], channels)
        return super().commutes(graph, channels)

    def nonlinear(self, graph: Variable, channels: Channels) -> Variable:
        """E[graph | θ] where linearity does not give it. The graph reads all the `channels`."""
        for split in SPLITS:
            for channel in _first_drawn(channels):
                cases = split(channel, self._intervals)
                if 0 < len(cases) <= self._cases_left:
                    self._cases_left -= len(cases)
                    return pt.add(*(self._share(graph, channels, channel, case) for case in cases), 0.0)
        raise NoClosedFormError

    def _share(self, graph: Variable, channels: Channels, channel: Channel, case: Case) -> Variable:
        """P(case)·E[graph | case]. An impossible case adds 0, even if its reward is not finite."""
        given = Rebuilder({channel.value: case.value})
        left = {each.value: each for each in case.noise}
        for symbol, other in channels.items():
            if other is not channel:
                left[symbol] = Channel([given.distribution(part) for part in other.parts], symbol)
        return pt.switch(case.chance > 0, case.chance * self(given(graph), left), 0.0)


class Numerically(ByCases):
    """Where no closed form is left, a new symbol stands for the expectation, and `methods` says how to find it."""

    def __init__(self, intervals: Intervals, parameters: Parameters, contexts: Contexts) -> None:
        super().__init__(intervals)
        self._inputs = parameters, contexts
        self.methods: dict[Variable, NumericalMean] = {}

    def nonlinear(self, graph: Variable, channels: Channels) -> Variable:
        with contextlib.suppress(NoClosedFormError):
            return super().nonlinear(graph, channels)
        arms = next(iter(channels)).type.shape[0]
        symbol = pt.tensor(shape=(arms,), dtype="float64")
        self.methods[symbol] = self._method(graph, channels)
        return symbol

    def _method(self, graph: Variable, channels: Channels) -> NumericalMean:
        for channel in _first_drawn(channels):
            if len(channel.parts) == 1:
                others = {symbol: each for symbol, each in channels.items() if each is not channel}
                with contextlib.suppress(NoClosedFormError):
                    given_this = Rebuilder()(ByCases(self._intervals)(graph, others))
                    return Integrator(given_this, channel, *self._inputs)
        if all(is_whole(part) for channel in channels.values() for part in channel.parts):
            return JointSum(graph, channels, *self._inputs)
        return Simulator(graph, channels, *self._inputs)


def _first_drawn(channels: Channels) -> list[Channel]:
    """The scalar outcomes that depend on none of the others."""
    scalars = [each for each in channels.values() if each.value.ndim == 1]
    return [each for each in scalars if not any(depends(part, channels) for part in each.parts)]


def _is_entrywise(graph: Variable, channels: Channels) -> bool:
    """Whether a graph is a vector over the arms, whose entry for each provably reads that arm's outcomes alone."""
    if graph in channels:
        return graph.ndim == 1
    if not depends(graph, channels) or graph.ndim != 1:
        return False
    if not (isinstance(graph.owner.op, Elemwise) or op_name(graph) in VIEWS):
        return False
    return all(_is_entrywise(each, channels) for each in graph.owner.inputs if depends(each, channels))

"""The choice of a method for one reward, and its values."""

import zlib
from functools import cached_property

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.graph.graphs import Rebuilder, depends
from bayesband.graph.program import Program
from bayesband.model.contexts import Contexts
from bayesband.model.expectation.conditioning import Numerically, NumericalMean
from bayesband.model.expectation.distributions import InfiniteMeanError, NoClosedFormError
from bayesband.model.expectation.linearity import Linearity, involved
from bayesband.model.expectation.simulation import Simulator
from bayesband.model.outcomes import Outcomes
from bayesband.model.parameters import Parameters


class ExpectedReward:
    """μ(θ, context) for a reward's graph.

    Attributes
    ----------
    formula
        μ as a graph of the parameters and the context, or None if a part of it is found numerically.
    is_linear
        Whether linearity alone gave the formula.
    is_simulated
        Whether a part of it is always an average over simulated pulls.
    is_approximate
        Whether any value so far was such an average: a sum or quadrature may fail at some θ, and hand over.
    infinite
        Why μ is not finite at some θ, if that is known; simulation then hides it.
    """

    def __init__(
        self, reward: Variable, parameters: Parameters, contexts: Contexts, outcomes: Outcomes
    ) -> None:
        self._reward = reward
        self._parameters = parameters
        self._contexts = contexts
        self._outcomes = outcomes
        self._channels = {channel.value: channel for channel in outcomes.channels.values()}
        self.infinite = ""
        try:
            self._use(Linearity(outcomes.intervals)(reward, self._channels), {})
            self.is_linear = True
        except NoClosedFormError:
            self.is_linear = False
            self._use_best_method()

    def _use(self, graph: Variable, methods: dict[Variable, NumericalMean]) -> None:
        graph = Rebuilder()(graph.astype("float64"))
        self._methods = {symbol: method for symbol, method in methods.items() if depends(graph, [symbol])}
        self._combine = Program([self._parameters.layout, self._contexts.layout, *self._methods], [graph])
        self.formula = None if self._methods else graph
        self.is_simulated = any(isinstance(method, Simulator) for method in self._methods.values())
        self.is_approximate = self.is_simulated

    def _use_best_method(self) -> None:
        """A method is tried on a few draws from the prior, so that it fails now and not in mid-run."""
        expectation = Numerically(self._outcomes.intervals, self._parameters, self._contexts)
        try:
            self._use(expectation(self._reward, self._channels), expectation.methods)
            if self._methods and not self._parameters.irregular:
                rng = np.random.default_rng(0)
                theta = self._parameters.completer([])(np.zeros((4, self._parameters.size)), rng)
                self._evaluate(theta, self._contexts.probes()[:1].repeat(4, axis=0), rng)
        except (ModelError, NotImplementedError) as error:  # PyMC cannot score every CustomDist.
            self._require_simulable(error)
            symbol = self._reward.astype("float64").type()
            self._use(symbol, {symbol: self._simulator})

    def _require_simulable(self, error: Exception) -> None:
        """Raise the error of a sum or of quadrature, unless simulation may take over."""
        if not self._outcomes.can_draw:
            raise error
        if isinstance(error, InfiniteMeanError):
            [outcome, *others] = involved(self._reward, self._channels)
            if not others and outcome.ndim == 1 and len(self._channels[outcome].parts) == 1:
                raise error
            self.infinite = str(error)  # Release 0.1.0 simulated these rewards, so they still run.

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self._reward, self._channels, self._parameters, self._contexts)

    def __call__(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """μ with the axes (batch, arm). Without `rng`, what is simulated is seeded by the whole of `theta`."""
        if not self._methods:
            return self._combine(theta, contexts)[0]
        if rng is None:
            rng = np.random.default_rng(zlib.crc32(theta.tobytes() + contexts.tobytes()))
        size = max(len(theta), len(contexts))
        theta, contexts = (np.broadcast_to(each, (size, each.shape[1])) for each in (theta, contexts))
        try:
            return self._evaluate(theta, contexts, rng)
        except ModelError as error:
            self._require_simulable(error)
            self.is_approximate = True
            return self._simulator(theta, contexts, rng)

    def _evaluate(self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        parts = [method(theta, contexts, rng).T for method in self._methods.values()]
        return self._combine(theta, contexts, *parts)[0]

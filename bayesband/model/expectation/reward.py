"""The choice of a method for one reward, and its values."""

import contextlib
import zlib
from collections.abc import Callable
from functools import cached_property

import numpy as np
from pytensor.graph.basic import Variable

from bayesband.errors import ModelError
from bayesband.graph.graphs import Rebuilder, depends
from bayesband.graph.program import Program
from bayesband.model.expectation.conditioning import Numerically, NumericalMean
from bayesband.model.expectation.distributions import InfiniteMeanError, NoClosedFormError
from bayesband.model.expectation.linearity import Linearity
from bayesband.model.expectation.simulation import PULLS, Simulator, error_can_decide
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters

_FEW_DRAWS = 128  # Fewer do not show a posterior's width.
_MOST_PULLS = 32_000
_ALL = slice(None)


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
    """

    def __init__(
        self, reward: Variable, parameters: Parameters, contexts: Contexts, outcomes: Outcomes
    ) -> None:
        self._reward = reward
        self._parameters = parameters
        self._contexts = contexts
        self._outcomes = outcomes
        self._channels = {channel.value: channel for channel in outcomes.channels.values()}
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
                self._estimator(theta, self._contexts.probes()[:1].repeat(4, axis=0), rng)(_ALL)
        except (ModelError, NotImplementedError) as error:  # PyMC cannot score every CustomDist.
            self._require_simulable(error)
            symbol = self._reward.astype("float64").type()
            self._use(symbol, {symbol: self._simulator})

    def _require_simulable(self, error: Exception) -> None:
        """Raise the error of a sum or of quadrature, unless simulation may take over."""
        if not self._outcomes.can_draw or isinstance(error, InfiniteMeanError):
            raise error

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
            estimate = self._estimator(theta, contexts, rng)
        except ModelError as error:
            self._require_simulable(error)
            self.is_approximate = True
            return _averaged(lambda rows: self._simulator(theta[rows], contexts[rows], rng), size)
        return _averaged(estimate, size) if self.is_simulated else estimate(_ALL)

    def unless_simulated(self, theta: np.ndarray, context: np.ndarray) -> np.ndarray:
        """The same at one context; or NaN throughout, where simulation would have to serve."""
        if not self.is_simulated:
            with contextlib.suppress(ModelError):
                contexts = context.repeat(len(theta), axis=0)
                return self._estimator(theta, contexts, np.random.default_rng(0))(_ALL)
        return np.full((len(theta), len(self._outcomes.arms)), np.nan)

    def _estimator(
        self, theta: np.ndarray, contexts: np.ndarray, rng: np.random.Generator
    ) -> Callable[[slice], np.ndarray]:
        """A function that gives μ at some rows. Sums and integrals are done now, and each call simulates the rest."""
        methods = self._methods.values()
        exact = {each: each(theta, contexts, rng) for each in methods if not isinstance(each, Simulator)}

        def estimate(rows: slice) -> np.ndarray:
            at = theta[rows], contexts[rows]
            parts = (exact[each][rows] if each in exact else each(*at, rng) for each in methods)
            return self._combine(*at, *(part.T for part in parts))[0]

        return estimate


def _averaged(simulate: Callable[[slice], np.ndarray], draws: int) -> np.ndarray:
    """The average of enough simulations. A few draws are tried first, so that a refusal comes soon."""
    if draws >= 8 * _FEW_DRAWS:
        _until_settled(lambda: simulate(slice(None, None, draws // (2 * _FEW_DRAWS))))
    return _until_settled(lambda: simulate(_ALL))


def _until_settled(simulate: Callable[[], np.ndarray]) -> np.ndarray:
    """The number of simulations doubles until the error of their average cannot decide how the arms compare."""
    first, second = simulate(), simulate()
    count = 2
    while len(first) >= _FEW_DRAWS and error_can_decide(first, second):
        if count * PULLS >= _MOST_PULLS:
            raise ModelError(
                f"the expected reward has no formula here, and {_MOST_PULLS:,} simulated pulls for each draw cannot "
                "tell how the arms compare: they are too close, or the reward rests on very rare outcomes, as one "
                "with no finite mean does. Give each arm's expected reward as a Deterministic of the parameters, and "
                "name it in reward=. Or write the reward as sums and products of terms that each read one outcome, "
                "which are integrated: 1 - (u < 4) * (v < 4) in place of maximum(u, v) >= 4"
            )
        first, second = (first + second) / 2, np.mean([simulate() for _ in range(count)], axis=0)
        count *= 2
    return (first + second) / 2

"""The variance of each arm's reward given the parameters, Var(R_a | θ), and how heavy the prior makes its tail."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.core.labels import listed
from bayesband.graph.batching import VIEWS
from bayesband.graph.graphs import MIXTURES, Rebuilder, arguments, depends, family, op_name, shape_of
from bayesband.graph.intervals import Intervals
from bayesband.graph.moments import Tails
from bayesband.graph.program import Program
from bayesband.model.expectation.distributions import NoClosedFormError, distribution_mean
from bayesband.model.expectation.linearity import Linearity, involved
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters
from bayesband.model.rewards import Reward

# In PyTensor's convention. Truncating a Normal only lowers its variance.
_VARIANCES: dict[str, Callable[..., Variable]] = {
    "Bernoulli": lambda p: p * (1 - p),
    "Binomial": lambda n, p: n * p * (1 - p),
    "DiracDelta": lambda value: pt.constant(0.0),
    "Exponential": lambda scale: scale**2,
    "Gamma": lambda alpha, scale: alpha * scale**2,
    "Geometric": lambda p: (1 - p) / p**2,
    "Laplace": lambda mu, scale: 2 * scale**2,
    "Logistic": lambda mu, scale: (np.pi * scale) ** 2 / 3,
    "LogNormal": lambda mu, sigma: pt.expm1(sigma**2) * pt.exp(2 * mu + sigma**2),
    "NegBinomial": lambda n, p: n * (1 - p) / p**2,
    "Normal": lambda mu, sigma: sigma**2,
    "Poisson": lambda mu: mu,
    "StudentT": lambda nu, mu, sigma: sigma**2 * (1 + 2 / pt.maximum(nu - 2, 0)),
    "TruncatedNormal": lambda mu, sigma, lower, upper: sigma**2,
    "HalfNormal": lambda location, sigma: sigma**2,
}


def _distribution_variance(distribution: Variable, intervals: Intervals) -> Variable:
    """A mixture has the mean of its parts' variances, plus the variance of their means."""
    name = family(distribution)
    if name in MIXTURES and not distribution.owner.op.ndim_supp:
        weights, *parts = distribution.owner.inputs[1:]
        means, variances = (
            pt.stack([of(part, intervals) for part in parts], axis=-1)
            if parts[1:]
            else of(parts[0], intervals)
            for of in (distribution_mean, _distribution_variance)
        )
        mean = (weights * means).sum(-1, keepdims=True)
        variance = (weights * (variances + (means - mean) ** 2)).sum(-1)
    elif name in _VARIANCES:
        variance = _VARIANCES[name](*arguments(distribution))
    else:
        raise NoClosedFormError
    return pt.broadcast_to(variance, shape_of(distribution))


class RewardVariance:
    """`formula` is a graph of the parameters and the context, or None if none is known. It may be an upper bound."""

    def __init__(
        self, reward: Reward, parameters: Parameters, contexts: Contexts, outcomes: Outcomes
    ) -> None:
        self._mean = reward.expected.formula
        self._parameters = parameters
        self._inputs = [parameters.layout, contexts.layout]
        self._intervals = outcomes.intervals
        self._channels = {channel.value: channel for channel in outcomes.channels.values()}
        try:
            variance = self._of(reward.graph) * np.ones(len(outcomes.arms))
            self.formula = None if self._mean is None else Rebuilder()(variance)
        except NoClosedFormError:
            self.formula = None

    def _of(self, graph: Variable) -> Variable:
        """For independent X and Y, Var(X + Y) = Var X + Var Y, and Var(XY) = E X²·Var Y + Var X·(E Y)²."""
        channels = self._channels
        if not depends(graph, channels):
            return pt.constant(0.0)
        if graph in channels and involved(graph, channels) == {graph}:
            channel = channels[graph]
            return channel.gather([_distribution_variance(part, self._intervals) for part in channel.parts])
        name = op_name(graph)
        operands = graph.owner.inputs if name else []
        outcomes = [involved(each, channels) for each in operands]
        if sum(map(len, outcomes)) != len(set().union(*outcomes)):
            raise NoClosedFormError
        if name in (*VIEWS, "Identity", "Neg", "Cast"):
            Linearity(self._intervals)(graph, channels)  # It refuses a cast that rounds.
            return self._of(operands[0])
        if name in ("Add", "Sub"):
            return pt.add(*map(self._of, operands))
        if name == "TrueDiv" and not outcomes[1]:
            return self._of(operands[0]) / operands[1] ** 2
        if name != "Mul":
            raise NoClosedFormError
        mean = pt.constant(1.0)
        variance = pt.constant(0.0)
        for factor in operands:
            own_mean = Linearity(self._intervals)(factor, channels)
            variance = (variance + mean**2) * self._of(factor) + variance * own_mean**2
            mean = mean * own_mean
        return variance

    @cached_property
    def _program(self) -> Program:
        return Program(self._inputs, [self.formula])

    def __call__(self, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """With the axes (batch, arm)."""
        return self._program(theta, contexts)[0]

    @cached_property
    def order(self) -> float:
        """Under the prior, the mean and the standard deviation of a reward have every moment below this order."""
        return self._order_with(list(self._parameters.symbols))

    def _order_with(self, random: list[str]) -> float:
        """The other parameters count as known."""
        parameters = self._parameters
        priors = {
            symbol: parameters.priors[name] if name in random else pt.constant(1.0)
            for name, symbol in parameters.symbols.items()
        }
        tails = Tails(priors, self._intervals)
        return min(tails(self._mean).order, 2 * tails(self.formula).order)

    def heavy_priors(self, needed: float) -> str:
        """The parameters whose priors keep the `order` from being above `needed`, as far as that can be told."""
        used = self._parameters.used_by(self._mean, self.formula)
        alone = [name for name in used if self._order_with([name]) <= needed]
        return listed(alone or used)

"""Each arm's reward, and its expected value given the parameters."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable, equal_computations

from bayesband.core.labels import listed
from bayesband.errors import ModelError
from bayesband.graph.graphs import Rebuilder, depends, family, shape_of, unwrap
from bayesband.graph.missing import is_known
from bayesband.graph.program import Program
from bayesband.model.expectation import ExpectedReward
from bayesband.model.expectation.distributions import distribution_mean
from bayesband.model.reading.contexts import Contexts
from bayesband.model.reading.forms import find_variable
from bayesband.model.reading.outcomes import Outcomes
from bayesband.model.reading.parameters import Parameters


class Reward:
    """`graph` is the reward over the arms. `expected` gives its mean at any θ, in the user's own sign."""

    def __init__(
        self, model: Any, reward: Any, parameters: Parameters, contexts: Contexts, outcomes: Outcomes
    ) -> None:
        self._parameters = parameters
        self._contexts = contexts
        self._outcomes = outcomes
        self._inputs = [parameters.layout, contexts.layout]
        self.graph = self._outcome_itself() if reward is None else self._named(model, reward)
        self.name = _name_of(reward, outcomes)
        self.is_named = reward is not None
        self.is_outcome = self.graph is outcomes.symbols[0] and outcomes.entry.size == 1
        self.is_observable = not depends(self.graph, parameters.symbols.values())
        self.expected = ExpectedReward(self.graph, parameters, contexts, outcomes)

    def _outcome_itself(self) -> Variable:
        outcomes = self._outcomes
        [(name, channel), *others] = outcomes.channels.items()
        if others or channel.value.ndim > 1 or any(family(part) == "Categorical" for part in channel.parts):
            what = f"outcomes {listed(outcomes.channels)} need" if others else f'outcome "{name}" needs'
            raise ModelError(f"{what} reward=: the name of a Deterministic with each arm's reward")
        return channel.value

    def _named(self, model: Any, reward: Any) -> Variable:
        outcomes = self._outcomes
        arms = self._outcomes.arms.values
        by_arm = isinstance(reward, Mapping)
        if by_arm and set(reward) != set(arms):
            raise ModelError(f"reward= names the arms {listed(reward)}, but they are {listed(arms)}")
        variables = [
            find_variable(model, each, "reward")
            for each in ([reward[a] for a in arms] if by_arm else [reward])
        ]
        for variable in variables:
            if variable not in outcomes.counted and depends(variable, outcomes.counted):
                raise ModelError(
                    f'reward "{variable.name}" reads an observed Binomial, which sums up many pulls; '
                    "write the reward of one pull in terms of its probability"
                )
        try:
            graphs = [outcomes.one_round(variable) for variable in variables]
            shapes = {shape_of(graph) for graph in graphs}
        except (AssertionError, TypeError, ValueError):
            shapes = set()
        if not shapes or not shapes <= ({(), (1,)} if by_arm else {(len(arms),)}):
            wanted = (
                "a scalar for each arm"
                if by_arm
                else f"a vector with an entry for each of the {len(arms)} arms"
            )
            raise ModelError(f"reward {listed(variable.name for variable in variables)} must be {wanted}")
        graph = Rebuilder()(pt.stack([each.reshape(()) for each in graphs]) if by_arm else graphs[0])
        if self._is_the_outcome(variables, graph):
            return self._outcome_itself()
        if depends(graph, outcomes.symbols):
            self._refuse_mixing(graph, variables[0].name)
        return graph

    def _is_the_outcome(self, variables: list[Variable], graph: Variable) -> bool:
        """Whether the reward names the only outcome, or that outcome's mean."""
        [(name, channel), *others] = self._outcomes.channels.items()
        if others or channel.value.ndim > 1 or family(channel.parts[0]) == "Categorical":
            return False
        if variables == self._outcomes.variables[name]:
            return True
        if channel.distribution is None or family(channel.distribution) not in (
            "Bernoulli",
            "Normal",
            "Poisson",
        ):
            counted = channel.distribution is not None and self._outcomes.counted
            return bool(counted) and _same(channel.parts[0].owner.inputs[-1], graph)
        return _same(distribution_mean(channel.distribution, self._outcomes.intervals), graph)

    def _refuse_mixing(self, graph: Variable, name: str) -> None:
        outcomes = self._outcomes
        count = len(self._outcomes.arms)
        low, high, _ = outcomes.limits
        # Any two arms differ in some bit of their positions, so some row changes one and not the other.
        bits = np.arange(count) >> np.arange(count.bit_length())[:, None] & 1 == 1
        changed = np.vstack([np.zeros(count, bool), np.ones(count, bool), bits, ~bits])
        theta = np.full((1, self._parameters.size), 0.7)
        theta[:, self._parameters.positions(self._parameters.discrete)] = 0
        program = Program([*self._inputs, outcomes.layout], [graph])
        for step in (1, 7, 1000):
            first = np.clip(0, low, high)
            values = outcomes.spread(np.where(changed[:, :, None], np.clip(first + step, low, high), first))
            [rewards] = program(theta, self._contexts.probes()[:1], values)
            if not np.allclose(rewards, np.where(changed, rewards[1], rewards[0]), equal_nan=True):
                raise ModelError(
                    f'reward "{name}" mixes the arms: each entry may read only its own arm\'s outcomes'
                )

    @cached_property
    def _given_outcomes(self) -> Program:
        outcomes, graph = self._outcomes, self.graph
        if len(outcomes.channels) > 1:
            fill = outcomes.with_gaps_filled()
            graph = pt.switch(is_known(graph, outcomes.symbols, fill), fill(graph) * 1.0, np.nan)
        return Program([*self._inputs, outcomes.layout], [graph])

    def realised(self, theta: np.ndarray, contexts: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The rewards of outcomes that have the axes (batch, arm, entry). NaN if one needs an unseen outcome."""
        return self._given_outcomes(theta, contexts, self._outcomes.spread(values))[0]


def _name_of(reward: Any, outcomes: Outcomes) -> str:
    if reward is None:
        return next(iter(outcomes.channels))
    return reward if isinstance(reward, str) else "reward"


def _same(left: Variable, right: Variable) -> bool:
    return equal_computations([unwrap(left)], [unwrap(right)])

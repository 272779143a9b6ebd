"""A plan's model as kernels take it."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bayesband.core.actions import Actions
from bayesband.core.rows import Rows
from bayesband.model.bandit import problem_of
from bayesband.model.problem import Problem
from bayesband.model.properties import same_noise
from bayesband.numerics.stream import Stream
from bayesband.posteriors.conjugate.family import TrueArm
from bayesband.posteriors.conjugate.posterior import Conjugate
from bayesband.posteriors.engines import make_posterior
from bayesband.simulation.plan import Plan
from bayesband.simulation.streams import BLOCK
from bayesband.simulation.world import Round

MOST_CONTEXTS = 2000
"""So many of the contexts decide whether kernels can play a plan."""


class CompiledModel:
    """One conjugate `family` whose outcome is the reward, from the table in `state`."""

    def __init__(self, problem: Problem, truth: Problem, posterior: Conjugate) -> None:
        assert posterior.term is not None
        self.problem = problem
        self._truth = truth
        self.posterior = posterior
        self._term = posterior.term
        self.family = posterior.family
        self.state = posterior.states[0]
        self.sign = problem.sign
        self.positions = problem.conjugacy.blocks[0].positions
        self.design_at = functools.partial(problem.design_of_means, posterior.term)

    @classmethod
    def of(cls, plan: Plan) -> Self | None:
        """None unless the family can also draw the truth's outcomes."""
        problem = problem_of(plan.bandit)
        if plan.engine.posterior is not Conjugate or plan.pace.half_life:
            return None
        posterior = make_posterior(problem, plan.engine, Stream(0), plan.start.state)
        assert isinstance(posterior, Conjugate)
        truth = problem_of(plan.truth)
        if not (posterior.term and posterior.family.pull and same_noise(problem, truth)):
            return None
        if posterior.family.has_unknown_noise and not problem.actions.has_arms:
            return None
        return cls(problem, truth, posterior)

    def true_arms(self, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """The true means, signed by the learner's goal, and then any unknown noise; with the axes (row, which, arm)."""
        means = self._truth.means(theta, contexts) * (self._truth.sign * self.sign)
        return (
            np.stack([means, self.noise(theta, contexts)], 1)
            if self.family.has_unknown_noise
            else means[:, None]
        )

    def true_arms_of_runs(self, runs: range, thetas: np.ndarray) -> np.ndarray:
        """A matrix product's rounding depends on its shape, so each run keeps its place in a whole block."""
        blocks = np.pad(thetas, ((runs[0] % BLOCK, -runs.stop % BLOCK), (0, 0)), "edge")
        nothing = self.problem.contexts.nothing
        found = [self.true_arms(block, nothing) for block in np.split(blocks, len(blocks) // BLOCK)]
        return np.concatenate(found)[runs[0] % BLOCK :][: len(runs)]

    def noise(self, theta: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        return np.sqrt(self._truth.reward_variance(theta, contexts))

    def designs(self, contexts: np.ndarray) -> np.ndarray:
        """With the axes (context, arm, column)."""
        if not (contexts.size and self.problem.actions.has_arms):
            return np.array([self.design_at(context[None]) for context in contexts])
        count = len(self.problem.arms)
        arms = np.tile(np.arange(count), len(contexts))
        rows = Rows.once(arms, np.zeros((len(arms), 1)), contexts.repeat(count, axis=0))
        return self._term.row_design(rows, self.problem.rows).reshape(len(contexts), count, -1)

    def fresh_state(self) -> Any:
        return self.family.State(self.state.table.copy())

    def outcomes(self, stream: Stream) -> "PulledOutcomes":
        return PulledOutcomes(self, self.problem.actions, stream)


class PulledOutcomes:
    """For `play`: outcomes from the family's own kernel, one pull at a time, as the compiled loop draws them."""

    def __init__(self, model: CompiledModel, actions: Actions, stream: Stream) -> None:
        self._model = model
        self._actions = actions
        self._stream = stream
        self._noise = np.zeros((1, actions.items))

    def prepare(self, theta: np.ndarray, contexts: np.ndarray, count: int) -> None:
        if self._model.family.has_unknown_noise:
            self._noise = self._model.noise(theta, contexts)

    def of(self, action: Any, arms: Sequence[int] | np.ndarray, current: Round) -> list[tuple[float]]:
        design = self._model.design_at(current.context)
        if not self._actions.has_arms:
            mean = float(self._actions.reward(action, current.means))
            return [self._pull(mean, 0.0, self._actions.design_of(action, design)[0])]
        noise = self._noise[current.position % len(self._noise)]
        return [self._pull(current.means[arm], noise[arm], design[arm]) for arm in arms]

    def _pull(self, signed_mean: float, noise: float, row: np.ndarray) -> tuple[float]:
        pull: Any = self._model.family.pull
        return (pull(TrueArm(self._model.sign * signed_mean, noise), row, self._stream.state),)
